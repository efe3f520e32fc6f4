"""Gaussian responses with correlated errors, each with its own predictors and missing values."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from lcapy.arrays import Array
from lcapy.engine import batched
from lcapy.engine.blocks.base import (
    Block,
    GeneralBlock,
    Kernel,
    LinearBlock,
    Rows,
    Spread,
    Summarize,
    Sums,
    WeightedProducts,
    product,
)
from lcapy.engine.blocks.missing_patterns import MissingPatterns
from lcapy.engine.blocks.unstructured import covariance_step

_MANY_RESPONSES = 8  # from which a free covariance matrix has a quicker step of its own
_ELEMENTS = 1_000_000  # in the arrays for a batch of missing patterns


class Moments(NamedTuple):
    slopes: Array  # (..., J, terms)
    precision: Array  # (..., J, J)
    log_determinant: Array  # (..., 1)

    def residuals(self) -> Array:
        """The matrix that takes a row's responses and terms to its errors."""
        identity = np.eye(self.slopes.shape[-2], dtype=self.slopes.dtype)
        return np.concatenate([np.broadcast_to(identity, self.precision.shape), -self.slopes], -1)


class NormalEquations(Block):
    """Coefficients for each response in turn, then the variances, then the stated covariances.

    Parameters
    ----------
    values
        Standardised responses, NaN where missing, (J, n).
    designs, design_of
        The distinct design matrices, and which one each response uses.
    pairs
        The responses that covary, (2, pairs).
    scales, floors
        As for independent items.
    simultaneous
        Whether a response is among the predictors.
    """

    # Responses that correlate highly give an exact curvature a tiny eigenvalue, which more damping
    # would swamp. So `ascent` damps the sums of products alone.
    damping = 1e-15

    def __init__(
        self,
        values: Array,
        designs: Sequence[Array],
        design_of: Sequence[int],
        pairs: Array,
        scales: Array,
        floors: Array,
        simultaneous: bool = False,
    ) -> None:
        self.simultaneous = simultaneous
        self.values, self.design, self.floors = values, np.concatenate(designs), floors
        self.constants = np.log(2 * np.pi * scales**2)
        edges = np.cumsum([0, *map(len, designs)])
        self.terms = np.array([len(designs[design]) for design in design_of])
        self.response = np.repeat(np.arange(len(values)), self.terms)
        self.column = np.concatenate([np.arange(edges[d], edges[d + 1]) for d in design_of])
        self.left, self.right = np.hstack([np.tile(np.arange(len(values)), (2, 1)), pairs])
        self.half = np.where(self.left == self.right, 0.5, 1.0)
        self.size = len(self.response) + len(self.left)

    def take(self, rows: Rows) -> Self:
        part = copy.copy(self)
        part.values, part.design = self.values[:, rows], self.design[:, rows]
        return part

    def columns(self) -> list[Array]:
        return [*self.values, *self.design]

    def _root(self, theta: Array) -> Array:
        covariance = np.zeros((*theta.shape[:-1], len(self.values), len(self.values)))
        entries = theta[..., len(self.response) :]
        covariance[..., self.left, self.right] = covariance[..., self.right, self.left] = entries
        return batched.cholesky(covariance)

    def moments(self, theta: Array, dtype: DTypeLike = float) -> Moments:
        slopes = np.zeros((*theta.shape[:-1], len(self.values), len(self.design)), dtype)
        slopes[..., self.response, self.column] = theta[..., : len(self.response)]
        root = self._root(theta)
        inverse = batched.solve(root, np.broadcast_to(np.eye(len(self.values)), root.shape))
        log_determinant = 2 * np.log(np.diagonal(root, 0, -2, -1)).sum(axis=-1, keepdims=True)
        precision = inverse.swapaxes(-1, -2) @ inverse
        return Moments(slopes, precision.astype(dtype), log_determinant.astype(dtype))

    def ascent(self, theta: Array, sums: Sums) -> tuple[Array, Array]:
        """Scoring with the information that complete rows would have, which is EM's own step."""
        moments = self.moments(theta)
        sums, precision = self._error_sums(moments, sums), moments.precision
        count, split = sums["count"][..., None, None], len(self.response)
        spread = (sums["squares"] - count * precision)[..., self.left, self.right] * self.half
        curvature = np.zeros((*theta.shape, self.size))
        slopes, curvature[..., :split, :split] = self._slope_ascent(precision, sums)
        gradient = np.concatenate([slopes, spread], -1)
        alone = precision[None]
        curvature[..., split:, split:] = count * self._paired(alone, alone)
        if not self.simultaneous:
            return gradient, curvature
        # Where one response predicts another, slopes and covariances are far from orthogonal.
        cross = self._crossed(alone, sums["slopes"].swapaxes(-1, -2)[None])
        curvature[..., :split, split:] = cross
        curvature[..., split:, :split] = cross.swapaxes(-1, -2)
        definite = np.isfinite(batched.cholesky(curvature)[..., -1, -1])
        if not definite.all():  # the Gauss-Newton form always is
            safe = 2 * self._paired(alone, sums["squares"][None])
            curvature[~definite, split:, split:] = safe[~definite]
        return gradient, curvature

    def direct_step(self, theta: Array, sums: Sums, ridge: Array) -> tuple[Array, Array] | None:
        size = len(self.values)
        if self.simultaneous or size < _MANY_RESPONSES or len(self.left) < size * (size + 1) // 2:
            return None
        moments = self.moments(theta)
        sums, precision = self._error_sums(moments, sums), moments.precision
        gradient, curvature = self._slope_ascent(precision, sums)
        curvature += ridge[:, None, None] * np.eye(len(self.response))
        excess = sums["squares"] - sums["count"][..., None, None] * precision
        spread = covariance_step(precision, excess, sums["count"], ridge)
        slopes = batched.solve(curvature, gradient[..., None])[..., 0]
        change = np.concatenate([slopes, spread[..., self.left, self.right]], -1)
        pull = excess[..., self.left, self.right] * self.half
        return change, np.concatenate([gradient, pull], -1)

    def _error_sums(self, moments: Moments, sums: Sums) -> Sums:
        """The count, and the sums of products among whitened errors and terms."""
        return sums

    def _slope_ascent(self, precision: Array, sums: Sums) -> tuple[Array, Array]:
        products = sums["products"] * (1 + Block.damping * np.eye(len(self.design)))
        curvature = (
            precision[..., self.response[:, None], self.response]
            * products[..., self.column[:, None], self.column]
        )
        return sums["slopes"][..., self.response, self.column], curvature

    def _crossed(self, precision: Array, cross: Array) -> Array:
        """Minus the second derivatives in a slope and a covariance, from sums of term x error.

        Here and in `_paired`, the arguments' first axis holds missing patterns to add up over.
        """
        return self._folded(_outer(precision, cross, self.response, self.column))

    def _paired(self, one: Array, other: Array) -> Array:
        """Half the trace of one . dS . other . dS', for each two covariance parameters."""
        if one is other:
            return self.half[:, None] * self._folded(_outer(one, one, self.left, self.right))
        both = np.concatenate([one, other]), np.concatenate([other, one])
        return self.half[:, None] / 2 * self._folded(_outer(*both, self.left, self.right))

    def _folded(self, matrices: Array) -> Array:
        """From derivatives in the entries (..., J, J) to those in the covariance parameters."""
        size = len(self.values)
        flat = matrices.reshape(*matrices.shape[:-2], size**2)
        folded = flat.take(self.left * size + self.right, axis=-1)
        folded += flat.take(self.right * size + self.left, axis=-1)
        folded *= self.half
        return folded

    def _whitened(self, theta: Array) -> tuple[MissingPatterns, Array, Array]:
        """The patterns, their precisions (patterns, R, J, J), and whitened errors (R, J, n)."""
        moments, patterns = self.moments(theta), MissingPatterns(self.values)
        errors = np.nan_to_num(self.values) - moments.slopes @ self.design
        precisions = patterns.precisions(moments.precision)
        for precision, run in zip(precisions, patterns.runs, strict=True):
            rows = patterns.order[run]
            errors[..., rows] = precision @ errors.take(rows, axis=-1)
        return patterns, precisions, errors

    def scores(self, theta: Array) -> Array:
        patterns, precisions, whitened = self._whitened(theta)
        spread = whitened[:, self.left] * whitened[:, self.right]
        expected = np.moveaxis(precisions[..., self.left, self.right], 0, -1)
        spread -= expected.take(patterns.of_row, axis=-1)
        spread *= self.half[:, None]
        return np.concatenate([whitened[:, self.response] * self.design[self.column], spread], 1)

    def hessian(self, theta: Array, weights: Array) -> Array:
        hessian = np.zeros((len(theta), self.size, self.size))
        patterns, precisions, whitened = self._whitened(theta)
        split, size = len(self.response), len(self.values)
        design = np.broadcast_to(self.design, (len(theta), *self.design.shape))
        stacked = np.concatenate([whitened, design], axis=1).take(patterns.order, axis=-1)
        weights = weights.take(patterns.order, axis=-1)
        weighted = stacked * weights[:, None]
        most = max(_ELEMENTS // (theta.size * stacked.shape[1]), 1)
        for start in range(0, len(precisions), most):
            precision, runs = precisions[start : start + most], patterns.runs[start : start + most]
            sums = np.array([weighted[..., run] @ stacked[..., run].swapaxes(1, 2) for run in runs])
            counts = np.array([weights[:, run].sum(axis=-1) for run in runs])
            slopes = _outer(precision, sums[..., size:, size:], self.response, self.column)
            hessian[:, :split, :split] -= slopes[..., self.response, self.column]
            hessian[:, :split, split:] -= self._crossed(precision, sums[..., size:, :size])
            excess = counts[..., None, None] * precision - 2 * sums[..., :size, :size]
            hessian[:, split:, split:] += self._paired(precision, excess)
        hessian[:, split:, :split] = hessian[:, :split, split:].swapaxes(1, 2)
        return hessian.reshape(len(theta), -1)

    def positive(self) -> Array:
        return np.concatenate([np.zeros(len(self.response), bool), self.left == self.right])

    def locations(self) -> Array:
        first = np.diff(self.response, prepend=-1) > 0
        return np.concatenate([first, np.zeros(len(self.left), bool)])

    def spread(self, theta: Array) -> Spread:
        """Each response's variance given the others, which is zero if the errors are collinear."""
        precision = self.moments(theta).precision
        partners = np.bincount(np.concatenate([self.left, self.right])) - 2
        return Spread(1 / np.diagonal(precision, 0, -2, -1), self.floors, self.terms + partners)


class IncompleteNormal(NormalEquations, GeneralBlock):
    """The block when some responses are missing: each pattern of them has its own precision."""

    def coefficients(self, theta: Array, dtype: DTypeLike) -> Moments:
        return self.moments(theta, dtype)

    def kernel(self, dtype: DTypeLike) -> Kernel:
        patterns = MissingPatterns(self.values)
        order, restore = patterns.order, np.argsort(patterns.order)
        stacked = np.concatenate([np.nan_to_num(self.values), self.design])[:, order]
        stacked, size = stacked.astype(dtype, order="C"), len(self.values)
        design = stacked[size:]
        constants = (~patterns.missing @ self.constants).astype(dtype)
        products = WeightedProducts(design, design)

        def evaluate(moments: Moments) -> tuple[Array, Summarize]:
            covariances, log_pivots = patterns.conditionals(moments.precision)
            errors = product(moments.residuals(), stacked)
            whitened = moments.precision @ errors
            patterns.complete(errors, whitened, covariances)
            np.matmul(moments.precision, errors, out=whitened)
            deviance = log_pivots + moments.log_determinant + constants
            deviance = deviance.repeat(patterns.sizes, axis=-1)
            deviance += np.einsum("...jn,...jn->...n", errors, whitened)

            def summarize(weights: Array) -> Sums:
                weights = weights.take(order, axis=-1)
                weighted = np.multiply(whitened, weights[..., None, :], out=errors)
                counts = np.add.reduceat(weights, patterns.first, axis=-1)
                lost = moments.precision @ patterns.total(covariances, counts) @ moments.precision
                return {
                    "count": counts.sum(axis=-1),
                    "answered": counts @ ~patterns.missing,
                    "slopes": product(weighted, design.T),
                    "squares": weighted @ whitened.swapaxes(-1, -2) + lost,
                    "products": products(weights),
                }

            return -0.5 * deviance.take(restore, axis=-1), summarize

        return Kernel(evaluate, 2 * stacked.nbytes + products.nbytes)

    def measured(self, theta: Array, sums: Sums) -> Array:
        return sums["answered"]


class CompleteNormal(NormalEquations, LinearBlock):
    """The block when nothing is missing: it is linear in the products of responses and terms."""

    @property
    def _pairs(self) -> tuple[Array, ...]:
        return np.nonzero(np.tri(len(self.values) + len(self.design), dtype=bool))

    def statistics(self) -> Array:
        stacked, (first, second) = np.concatenate([self.values, self.design]), self._pairs
        return stacked[first] * stacked[second]

    def coefficients(self, theta: Array, dtype: DTypeLike) -> Array:
        moments, (first, second) = self.moments(theta), self._pairs
        residuals = moments.residuals()
        form = (residuals.swapaxes(-1, -2) @ moments.precision @ residuals)[..., first, second]
        constant = moments.log_determinant + self.constants.sum()
        return -0.5 * np.concatenate([constant, form * (1 + (first != second))], axis=-1)

    def _error_sums(self, moments: Moments, sums: Sums) -> Sums:
        (first, second), size = self._pairs, len(self.values)
        totals = np.empty((*sums["count"].shape, first[-1] + 1, first[-1] + 1))
        totals[..., first, second] = totals[..., second, first] = sums["totals"][..., 1:]
        whitening = moments.precision @ moments.residuals()
        cross = whitening @ totals
        return {
            "count": sums["count"],
            "slopes": cross[..., size:],
            "squares": cross @ whitening.swapaxes(-1, -2),
            "products": totals[..., size:, size:],
        }


def _outer(one: Array, other: Array, first: Array, second: Array) -> Array:
    """Outer products of rows `first` of `one` and `second` of `other`, summed over axis 0."""
    if len(one) == 1:
        return np.einsum("...j,...k->...jk", one[0].take(first, -2), other[0].take(second, -2))
    left, right = (
        np.moveaxis(one, 0, -1).take(first, -3),
        np.moveaxis(other, 0, -2).take(second, -3),
    )
    return np.asarray(left @ right)


def multivariate_normal(values: Array, *arguments: Any) -> NormalEquations:
    """The faster of the two blocks that suits `values`; arguments as for `NormalEquations`."""
    if np.isnan(values).any():
        block = IncompleteNormal(values, *arguments)
        block.load = max(len(values) // 2, 1)
        return block
    return CompleteNormal(values, *arguments)
