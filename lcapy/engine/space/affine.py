"""Parameters under linear constraints, whose M-step is one step of Newton's method."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import batched
from lcapy.engine.blocks.base import Sums
from lcapy.engine.model import Term
from lcapy.engine.space.base import Directions, Part, Restriction, Step, equations, solve

_LONGEST_STEP = 2.5  # predictors are standardised, so this is in units of the linear predictor


class AffinePart(Part):
    """The terms that share parameters: values = origin + basis . free."""

    def __init__(
        self, terms: dict[int, Term], size: int, restrictions: Sequence[Restriction]
    ) -> None:
        self.terms = terms
        self.positions = np.concatenate([term.positions.ravel() for term in terms.values()])
        self.variable_of = np.arange(len(self.positions))
        self.positive = np.concatenate(
            [np.tile(term.block.positive(), len(term.positions)) for term in terms.values()]
        )
        self.basis: Array | None = None
        if restrictions:
            column_of = np.zeros(size, int)
            column_of[self.positions] = self.variable_of
            matrix, values = equations(restrictions, column_of, len(self.positions))
            self.origin, _, self.basis = solve(matrix, values, [r.text for r in restrictions])

    def maximize(self, theta: Array, sums: Sequence[Sums], step: Step) -> Array:
        values = theta.take(self.positions, axis=1)
        pieces = [
            term.block.ascent(term.parameters(theta), sums[at]) for at, term in self.terms.items()
        ]
        ridge = 1e-10 * np.abs(sums[next(iter(self.terms))]["count"]).sum(axis=0) + 1e-100
        ridge += step.prior_count
        if self.basis is None:
            ((gradient, curvature),) = pieces
            change = _newton(gradient, curvature, ridge).swapaxes(0, 1)
            shape = change.shape
            change = _shorten(change, values.reshape(shape), self.positive[: shape[-1]])
            return values + change.reshape(values.shape)
        slope, bend, start = 0, 0, 0
        for gradient, curvature in pieces:
            sets, starts, size = gradient.shape
            basis = self.basis[start : start + sets * size]
            start += sets * size
            slope += gradient.swapaxes(0, 1).reshape(starts, -1) @ basis
            half = curvature.swapaxes(0, 1) @ basis.reshape(sets, size, basis.shape[1])
            bend += basis.T @ half.reshape(starts, sets * size, basis.shape[1])
        change = _newton(np.asarray(slope), np.asarray(bend), ridge) @ self.basis.T
        return values + _shorten(change, values, self.positive)

    def project(self, values: Array) -> Array:
        if self.basis is None:
            return values
        projected: Array = self.origin + values @ self.basis @ self.basis.T
        return projected

    def directions(self, values: Array, negligible: float) -> Directions:
        scale = np.where(self.positive, values, 1.0)
        if self.basis is None:
            return Directions(self.variable_of, self.variable_of, scale, np.zeros(len(scale), bool))
        # Orthonormal in relative changes of variances, whatever their size.
        basis = scale[:, None] * np.linalg.qr(self.basis / scale[:, None])[0]
        rows, columns = np.nonzero(np.abs(basis) > 1e-15 * scale[:, None])
        return Directions(rows, columns, basis[rows, columns], np.zeros(basis.shape[1], bool))


def _newton(gradient: Array, curvature: Array, ridge: Array) -> Array:
    each = np.arange(gradient.shape[-1])
    curvature[..., each, each] += 1e-6 * np.abs(curvature[..., each, each]) + ridge[:, None]
    return batched.solve(curvature, gradient[..., None])[..., 0]


def _shorten(change: Array, values: Array, positive: Array) -> Array:
    """Keep a step to a length that a quadratic can be trusted for, and variances positive."""
    excess = np.abs(change) / _LONGEST_STEP
    if positive.any():
        relative = change / values
        excess = np.where(positive, np.maximum(relative / 10, -relative / 0.9), excess)
    shortened: Array = change / excess.max(axis=-1, keepdims=True, initial=1.0)
    return shortened
