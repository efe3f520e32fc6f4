"""Parameters under linear constraints, whose M-step is one step of Newton's method."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import linalg, sparse

from lcapy.arrays import Array
from lcapy.engine import batched
from lcapy.engine.blocks.base import Sums
from lcapy.engine.model import Term
from lcapy.engine.space import gaps
from lcapy.engine.space.base import (
    Ascent,
    Directions,
    Part,
    Restriction,
    Step,
    by_system,
    equations,
    solve,
)

_LONGEST_STEP = 2.5  # predictors are standardised, so this is in units of the linear predictor
_LARGE_BASIS = 10_000  # entries, from which products with a dense one take most of an M-step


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
        self.damping = min(term.block.damping for term in terms.values())
        self.basis: Array | None = None
        self._gathering: sparse.csr_array | None = None
        if restrictions:
            column_of = np.zeros(size, int)
            column_of[self.positions] = self.variable_of
            matrix, values = equations(restrictions, column_of, len(self.positions))
            self.origin, _, self.basis = solve(matrix, values, [r.text for r in restrictions])
            if self.basis.size > _LARGE_BASIS:
                self.basis = _sparsest(matrix, self.basis)
                self._gathering = _gathering(self.basis, terms.values())
        # Each row of `gaps` takes the difference of two neighbouring cutpoints.
        self.gaps = linalg.block_diag(
            *(_differences(term) for term in terms.values() for _ in term.positions)
        )
        self.free_gaps = self.gaps if self.basis is None else self.gaps @ self.basis
        movable = np.abs(self.free_gaps).sum(axis=1) > 1e-9
        self.gaps, self.free_gaps = self.gaps[movable], self.free_gaps[movable]

    def maximize(self, theta: Array, sums: Sequence[Sums], step: Step) -> Array:
        return self.ascend(theta, sums, step).values

    def ascend(self, theta: Array, sums: Sequence[Sums], step: Step) -> Ascent:
        values = theta.take(self.positions, axis=1)
        ridge = 1e-10 * np.abs(sums[next(iter(self.terms))]["count"]).sum(axis=0) + 1e-100
        ridge += step.prior_count
        if self.basis is None:
            ((at, term),) = self.terms.items()
            found = self._free_step(term, term.parameters(theta), sums[at], ridge, step)
            change, slope = (own.swapaxes(0, 1) for own in found)
            shape = change.shape
            change = _shorten(change, values.reshape(shape), self.positive[: shape[-1]])
            change = change.reshape(values.shape)
            return Ascent(values + change, change, slope.reshape(values.shape))
        pieces = [
            _ascent(term, term.parameters(theta), sums[at], step) for at, term in self.terms.items()
        ]
        slope = np.hstack([own.swapaxes(0, 1).reshape(len(theta), -1) for own, _ in pieces])
        bend = self._reduced([own for _, own in pieces], self.basis)
        widths = values @ self.gaps.T
        change = self._newton(slope @ self.basis, bend, ridge, self.free_gaps, widths)
        change = _shorten(change @ self.basis.T, values, self.positive)
        return Ascent(values + change, change, slope)

    def _free_step(
        self, term: Term, own: Array, sums: Sums, ridge: Array, step: Step
    ) -> tuple[Array, Array]:
        """The step and the gradient for a term's sets (R, S, P), when nothing constrains them."""
        if (found := term.block.direct_step(own, sums, ridge)) is not None:
            return found
        rows = self.gaps[: len(self.gaps) // len(own), : own.shape[-1]]
        gradient, curvature = _ascent(term, own, sums, step)
        return self._newton(gradient, curvature, ridge, rows, own @ rows.T), gradient

    def _reduced(self, curvatures: Sequence[Array], basis: Array) -> Array:
        """The terms' curvatures (R, S, P, P), as one (S, free, free)."""
        starts, free = curvatures[0].shape[1], basis.shape[1]
        if self._gathering is not None:
            entries = np.hstack([own.swapaxes(0, 1).reshape(starts, -1) for own in curvatures])
            return np.array([self._gathering @ own for own in entries]).reshape(starts, free, free)
        bend, start = np.zeros((starts, free, free)), 0
        for curvature in curvatures:
            sets, _, size, _ = curvature.shape
            own = basis[start : start + sets * size]
            start += sets * size
            half = curvature.swapaxes(0, 1) @ own.reshape(sets, size, free)
            bend += own.T @ half.reshape(starts, sets * size, free)
        return bend

    def _newton(
        self, gradient: Array, curvature: Array, ridge: Array, rows: Array, widths: Array
    ) -> Array:
        """Newton's step, kept from shutting the gaps `rows`, which are now `widths` wide."""
        each = np.arange(gradient.shape[-1])
        curvature[..., each, each] += (
            self.damping * np.abs(curvature[..., each, each]) + ridge[:, None]
        )
        change = batched.solve(curvature, gradient[..., None])[..., 0]
        if not len(rows):
            return change
        least = np.maximum(0.1 * widths, gaps.NARROW) - widths
        if not (change @ rows.T < least).any():
            return change
        yielding = batched.solve(curvature, np.broadcast_to(rows.T, (*gradient.shape, len(rows))))
        return gaps.widened(change, rows, least, yielding)

    def ordered(self, values: Array, least: float) -> Array:
        """The nearest values (S, positions) whose cutpoints are `least` apart."""
        if not len(self.gaps):
            return values
        still = np.zeros((len(values), self.free_gaps.shape[1]))
        lacking = least - values @ self.gaps.T
        change = gaps.widened(still, self.free_gaps, lacking, self.free_gaps.T)
        return values + (change if self.basis is None else change @ self.basis.T)

    def move(self, values: Array, change: Array) -> Array:
        return self.ordered(values + change, gaps.SHUT)

    def resistance(self, values: Array, gradient: Array) -> Array:
        """Rows (gaps, positions) whose outer products stop Newton's step where cutpoints meet."""
        free = gradient if self.basis is None else gradient @ self.basis
        curvature = gaps.resistance(self.free_gaps, self.gaps @ values, free)
        return np.asarray(np.sqrt(curvature)[:, None] * self.gaps)

    def project(self, values: Array) -> Array:
        if self.basis is None:
            return values
        projected: Array = self.origin + values @ self.basis @ self.basis.T
        return projected

    def directions(self, values: Array, negligible: float) -> Directions:
        scale = np.where(self.positive, values, 1.0)
        if self.basis is None and not len(self.gaps):
            return Directions(self.variable_of, self.variable_of, scale, np.zeros(len(scale), bool))
        # Orthonormal in relative changes of variances, whatever their size.
        basis = np.diag(scale)
        if self.basis is not None:
            basis = scale[:, None] * np.linalg.qr(self.basis / scale[:, None])[0]
        basis, boundary = gaps.separated(basis, self.gaps, self.gaps @ values)
        rows, columns = np.nonzero(np.abs(basis) > 1e-15 * scale[:, None])
        return Directions(rows, columns, basis[rows, columns], boundary)


def _ascent(term: Term, own: Array, sums: Sums, step: Step) -> tuple[Array, Array]:
    """The gradient and curvature for a term's sets (R, S, P), with the step's penalty."""
    gradient, curvature = term.block.ascent(own, sums)
    if step.penalty:
        centre, precision = (values[term.positions][:, None] for values in step.penalty)
        gradient = gradient - precision * (own - centre)
        curvature = curvature + precision[..., None] * np.eye(own.shape[-1])
    return gradient, curvature


def _sparsest(stated: Array, basis: Array) -> Array:
    """An orthonormal basis of the same directions, each of which stays within one system."""
    found, width = np.zeros(basis.shape), 0
    for variables, own in by_system(stated, basis.T):
        found[variables, width : width + len(own)] = own.T
        width += len(own)
    return found


def _gathering(basis: Array, terms: Iterable[Term]) -> sparse.csr_array | None:
    """The map from curvatures' entries to those in `basis`, if it is sparse, as under ties."""
    sizes = [len(own) for term in terms for own in term.positions]
    by_set = [sparse.csr_array(own.T) for own in np.split(basis, np.cumsum(sizes)[:-1])]
    if sum(own.nnz**2 for own in by_set) > 4 * sum(size**2 for size in sizes):
        return None
    # Joined as coordinates, since a piece by rows would have a pointer for each of free squared.
    pieces = [sparse.kron(own, own, format="coo") for own in by_set]
    return sparse.csr_array(sparse.hstack(pieces, format="coo"))


def _differences(term: Term) -> Array:
    return np.diff(np.eye(term.positions.shape[1])[term.block.rising()], axis=0)


def _shorten(change: Array, values: Array, positive: Array) -> Array:
    """Keep a step to a length that a quadratic can be trusted for, and variances positive."""
    excess = np.abs(change) / _LONGEST_STEP
    if positive.any():
        relative = change / values
        excess = np.where(positive, np.maximum(relative / 10, -relative / 0.9), excess)
    shortened: Array = change / excess.max(axis=-1, keepdims=True, initial=1.0)
    return shortened
