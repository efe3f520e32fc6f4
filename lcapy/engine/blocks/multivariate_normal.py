"""Gaussian responses with correlated errors, each with its own predictors and missing values."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from lcapy.arrays import Array
from lcapy.engine.blocks.base import (
    GeneralBlock,
    Kernel,
    Rows,
    Spread,
    Summarize,
    Sums,
    WeightedProducts,
    product,
)


class _Moments(NamedTuple):
    slopes: Array  # (..., J, terms)
    precision: Array  # (..., J, J)
    log_determinant: Array  # (..., 1)


class _Residuals(NamedTuple):
    log_density: Array  # (..., n)
    whitened: Array  # each row's own precision times its residuals, (..., J, n)
    # A row's precision is the full one less the outer product of its column in each of these.
    sweeps: list[tuple[Array, Array]]


class MultivariateNormal(GeneralBlock):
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
    """

    def __init__(
        self,
        values: Array,
        designs: Sequence[Array],
        design_of: Sequence[int],
        pairs: Array,
        scales: Array,
        floors: Array,
    ) -> None:
        self.values, self.design, self.floors = values, np.concatenate(designs), floors
        self.constants = np.log(2 * np.pi * scales**2)
        edges = np.cumsum([0, *map(len, designs)])
        self.terms = np.array([len(designs[design]) for design in design_of])
        self.response = np.repeat(np.arange(len(values)), self.terms)
        self.column = np.concatenate([np.arange(edges[d], edges[d + 1]) for d in design_of])
        self.left, self.right = np.hstack([np.tile(np.arange(len(values)), (2, 1)), pairs])
        self.half = np.where(self.left == self.right, 0.5, 1.0)
        self.size = len(self.response) + len(self.left)
        self.load = len(values)

    def take(self, rows: Rows) -> Self:
        part = copy.copy(self)
        part.values, part.design = self.values[:, rows], self.design[:, rows]
        return part

    def _root(self, theta: Array) -> Array:
        covariance = np.zeros((*theta.shape[:-1], len(self.values), len(self.values)))
        entries = theta[..., len(self.response) :]
        covariance[..., self.left, self.right] = covariance[..., self.right, self.left] = entries
        return _cholesky(covariance)

    def coefficients(self, theta: Array, dtype: DTypeLike) -> _Moments:
        slopes = np.zeros((*theta.shape[:-1], len(self.values), len(self.design)), dtype)
        slopes[..., self.response, self.column] = theta[..., : len(self.response)]
        root = self._root(theta)
        inverse = np.linalg.inv(root)
        log_determinant = 2 * np.log(np.diagonal(root, 0, -2, -1)).sum(axis=-1, keepdims=True)
        precision = inverse.swapaxes(-1, -2) @ inverse
        return _Moments(slopes, precision.astype(dtype), log_determinant.astype(dtype))

    def kernel(self, dtype: DTypeLike) -> Kernel:
        bound = _Bound(self, dtype)
        products = WeightedProducts(bound.design, bound.design)

        def evaluate(moments: _Moments) -> tuple[Array, Summarize]:
            log_density, whitened, sweeps = bound.residuals(moments)

            def summarize(weights: Array) -> Sums:
                weighted = whitened * weights[..., None, :]
                squares = weighted @ whitened.swapaxes(-1, -2)
                for rows, sweep in sweeps:
                    squares += (sweep * weights[..., None, rows]) @ sweep.swapaxes(-1, -2)
                return {
                    "count": weights.sum(axis=-1),
                    "slopes": product(weighted, bound.design.T),
                    "squares": squares,
                    "products": products(weights),
                }

            return log_density, summarize

        return Kernel(evaluate, 2 * bound.values.nbytes + bound.design.nbytes + products.nbytes)

    def ascent(self, theta: Array, sums: Sums) -> tuple[Array, Array]:
        """Scoring with the information that complete rows would have, which is EM's own step."""
        precision = self.coefficients(theta, float).precision
        count, split = sums["count"][..., None, None], len(self.response)
        spread = (sums["squares"] - count * precision)[..., self.left, self.right] * self.half
        gradient = np.concatenate([sums["slopes"][..., self.response, self.column], spread], -1)
        curvature = np.zeros((*theta.shape, self.size))
        curvature[..., :split, :split] = (
            precision[..., self.response[:, None], self.response]
            * sums["products"][..., self.column[:, None], self.column]
        )
        curvature[..., split:, split:] = count * self._paired(precision, precision)
        return gradient, curvature

    def _paired(self, one: Array, other: Array) -> Array:
        """Half the trace of one . dS . other . dS', for each two covariance parameters."""
        a, b, c, d = self.left[:, None], self.right[:, None], self.left, self.right
        total = one[..., a, c] * other[..., b, d] + one[..., a, d] * other[..., b, c]
        if one is not other:
            total += one[..., b, d] * other[..., a, c] + one[..., b, c] * other[..., a, d]
            total /= 2
        return total * np.outer(self.half, self.half)

    def scores(self, theta: Array) -> Array:
        moments = self.coefficients(theta, float)
        _, whitened, sweeps = _Bound(self, float).residuals(moments)
        spread = whitened[:, self.left] * whitened[:, self.right]
        spread -= moments.precision[:, self.left, self.right, None]
        for rows, sweep in sweeps:
            spread[..., rows] += sweep[:, self.left] * sweep[:, self.right]
        location = whitened[:, self.response] * self.design[self.column]
        return np.concatenate([location, spread * self.half[:, None]], axis=1)

    def hessian(self, theta: Array, weights: Array) -> Array:
        moments = self.coefficients(theta, float)
        _, whitened, sweeps = _Bound(self, float).residuals(moments)
        packed = np.packbits(np.isnan(self.values), axis=0).T.copy()
        _, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)
        hessian = np.zeros((len(theta), self.size, self.size))
        split, response, column = len(self.response), self.response[:, None], self.column[:, None]
        for rows in np.split(np.argsort(pattern), np.cumsum(np.bincount(pattern))[:-1]):
            precision = moments.precision.copy()
            for swept, sweep in sweeps:
                for own in np.flatnonzero(swept == rows[:1]):
                    precision -= sweep[:, :, None, own] * sweep[:, None, :, own]
            weight, design, errors = (
                weights[:, None, rows],
                self.design[:, rows],
                whitened[..., rows],
            )
            products = (weight * design) @ design.T
            cross = (weight * design) @ errors.swapaxes(1, 2)
            squares = (weight * errors) @ errors.swapaxes(1, 2)
            hessian[:, :split, :split] -= (
                precision[:, response, self.response] * products[:, column, self.column]
            )
            hessian[:, :split, split:] -= self.half * (
                precision[:, response, self.left] * cross[:, column, self.right]
                + precision[:, response, self.right] * cross[:, column, self.left]
            )
            excess = weight.sum(axis=-1, keepdims=True) * precision - 2 * squares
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
        precision = self.coefficients(theta, float).precision
        partners = np.bincount(np.concatenate([self.left, self.right])) - 2
        return Spread(1 / np.diagonal(precision, 0, -2, -1), self.floors, self.terms + partners)


class _Bound:
    """The block's arrays in one precision."""

    def __init__(self, block: MultivariateNormal, dtype: DTypeLike) -> None:
        missing = np.isnan(block.values)
        self.values = np.where(missing, 0.0, block.values).astype(dtype, order="C")
        self.design = np.ascontiguousarray(block.design, dtype)
        self.constant = (block.constants @ ~missing).astype(dtype)
        # For each depth t: the rows that lack over t responses, and the next one that they lack.
        lacking, order = missing.sum(axis=0), np.argsort(~missing, axis=0, kind="stable")
        by_depth = np.argsort(-lacking, kind="stable")
        self.depths = [
            (rows := by_depth[: np.count_nonzero(lacking > depth)], order[depth, rows])
            for depth in range(lacking.max(initial=0))
        ]

    def residuals(self, moments: _Moments) -> _Residuals:
        """Marginalise missing responses by sweeping them out of the precision, row by row."""
        errors = product(moments.slopes, self.design)
        np.subtract(self.values, errors, out=errors)
        whitened = moments.precision @ errors
        deviance = moments.log_determinant + self.constant
        sweeps: list[tuple[Array, Array]] = []
        for rows, lacked in self.depths:
            each = np.arange(len(rows))
            sweep = moments.precision.take(lacked, axis=-1)
            for _, earlier in sweeps:
                sweep -= earlier[..., : len(rows)] * earlier[..., None, lacked, each]
            pivot = sweep[..., lacked, each]
            sweep /= np.sqrt(pivot)[..., None, :]
            deviance[..., rows] += np.log(pivot)
            along = whitened[..., lacked, rows] / np.sqrt(pivot)
            whitened[..., rows] -= sweep * along[..., None, :]
            sweeps.append((rows, sweep))
        deviance += np.einsum("...jn,...jn->...n", errors, whitened)
        deviance *= -0.5
        return _Residuals(deviance, whitened, sweeps)


def _cholesky(matrices: Array) -> Array:
    """Lower Cholesky factors; NaN, not an error, for one that is not positive definite."""
    root = np.zeros_like(matrices)
    for j in range(matrices.shape[-1]):
        column = matrices[..., j:, j] - (root[..., j:, :j] @ root[..., j, :j, None])[..., 0]
        root[..., j:, j] = column / np.sqrt(column[..., :1])
    return root
