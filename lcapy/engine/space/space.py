"""The whole parameter vector, divided into the parts that are maximised together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array
from lcapy.engine.blocks.base import Sums
from lcapy.engine.blocks.normal_items import NormalItems
from lcapy.engine.blocks.probabilities import Probabilities
from lcapy.engine.matrices import Matrix
from lcapy.engine.model import Term
from lcapy.engine.space import gaps
from lcapy.engine.space.affine import AffinePart
from lcapy.engine.space.base import Ascent, Part, Restriction, Step, connect
from lcapy.engine.space.moments import MomentsPart
from lcapy.engine.space.simplex import SimplexPart


class Tangent(NamedTuple):
    """Local coordinates at a point: one column of `basis` for each free parameter."""

    basis: sparse.csr_array  # (parameters, free)
    boundary: Array  # directions that would lift a probability off zero
    oblique: list[slice]  # runs of directions among which a boundary need not follow an axis


class Constraints(NamedTuple):
    """All that is required of the parameter vector."""

    simplex: Array  # for each parameter, the set of probabilities that it sums to one with, or -1
    ties: Array  # pairs of equal parameters, (2, m)
    restrictions: tuple[Restriction, ...] = ()


class Space:
    """The values that the parameter vector may take, and the steps that stay among them."""

    def __init__(self, terms: Sequence[Term], constraints: Constraints) -> None:
        simplex, ties, restrictions = constraints
        self.size, self.simplex = len(simplex), simplex
        leader = connect(self.size, ties)
        self.parts: list[Part] = []
        discrete = {at: t for at, t in enumerate(terms) if isinstance(t.block, Probabilities)}
        if discrete:
            own = [r for r in restrictions if simplex[r.positions[0]] >= 0]
            self.parts.append(SimplexPart(discrete, simplex, leader, own))
        self.roots = simplex >= 0  # where EM's path is straighter in square roots
        self.unbounded = np.zeros(self.size, bool)
        term_of = np.full(self.size, -1)
        for at, term in enumerate(terms):
            if isinstance(term.block, NormalItems):
                self.parts.append(MomentsPart(at, term, leader))
                self.roots[term.positions[:, 1::2]] = True
            elif at not in discrete:
                term_of[term.positions] = at
                self.unbounded[term.positions] = term.block.unbounded()
        self.deviations = np.flatnonzero(self.roots & (simplex < 0))  # as roots of variances
        self._all_roots = bool(self.roots.all())
        self._add_affine_parts(terms, term_of, leader, restrictions)
        # The only part, if its order is the vector's.
        in_order = len(self.parts) == 1 and isinstance(self.parts[0].index, slice)
        self._whole = self.parts[0] if in_order else None
        self.with_cuts = [p for p in self.parts if isinstance(p, AffinePart) and len(p.gaps)]
        self.shares_variances = bool((simplex[ties] < 0).any())

    def _add_affine_parts(
        self,
        terms: Sequence[Term],
        term_of: Array,
        leader: Array,
        restrictions: Sequence[Restriction],
    ) -> None:
        tied = np.flatnonzero((leader != np.arange(self.size)) & (term_of >= 0))
        rows = [Restriction(np.array([at, leader[at]]), np.array([1.0, -1]), 0, "") for at in tied]
        rows += [r for r in restrictions if term_of[r.positions[0]] >= 0]
        links = [(term_of[r.positions[0]], at) for r in rows for at in set(term_of[r.positions])]
        group = connect(len(terms), np.array(links, int).reshape(-1, 2).T)
        for first in np.unique(group[term_of[term_of >= 0]]):
            members = {at: term for at, term in enumerate(terms) if group[at] == first}
            own = [r for r in rows if group[term_of[r.positions[0]]] == first]
            self.parts.append(AffinePart(members, self.size, own))

    def maximize(self, theta: Array, sums: Sequence[Sums], step: Step) -> Array:
        """The M-step, for a batch (S, parameters)."""
        return self._joined([part.maximize(theta, sums, step) for part in self.parts], len(theta))

    def ascend(self, theta: Array, sums: Sequence[Sums], step: Step) -> Ascent:
        """The M-step, with what an accelerator needs."""
        if self._whole:
            return self._whole.ascend(theta, sums, step)
        found = [part.ascend(theta, sums, step) for part in self.parts]
        return Ascent(*(self._joined(own, len(theta)) for own in zip(*found, strict=True)))

    def project(self, theta: Array) -> Array:
        """A batch of nearby vectors that meet the constraints."""
        return self._joined([part.project(theta[:, part.index]) for part in self.parts], len(theta))

    def _joined(self, values: Sequence[Array], starts: int) -> Array:
        if self._whole:
            return values[0]
        theta = np.empty((starts, self.size))
        for part, own in zip(self.parts, values, strict=True):
            theta[:, part.index] = own
        return theta

    def straighten(self, theta: Array) -> Array:
        """Coordinates in which to extrapolate."""
        if self._all_roots:
            return np.sqrt(theta)
        return np.where(self.roots, np.sqrt(np.abs(theta)), theta)

    def restore(self, straight: Array) -> Array:
        """Parameters from extrapolated coordinates, which keep ties and linear constraints."""
        theta = straight * straight
        if isinstance(self._whole, SimplexPart):
            return self._whole.project(theta)
        if not self._all_roots:
            theta = np.where(self.roots, theta, straight)
        first = self.parts[0] if self.parts else None
        if isinstance(first, SimplexPart):
            theta[:, first.index] = first.project(theta[:, first.index])
        for part in self.with_cuts:
            theta[:, part.positions] = part.ordered(theta[:, part.positions], gaps.NARROW)
        return theta

    def tangent(self, theta: Array, negligible: float = 0.0) -> Tangent:
        variable_of = np.zeros(self.size, int)
        rows, columns, values = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
        boundary, oblique = [np.zeros(0, bool)], []
        variables = free = 0
        for part in self.parts:
            found = part.directions(theta[part.positions], negligible)
            variable_of[part.positions] = variables + part.variable_of
            rows.append(variables + found.rows)
            columns.append(free + found.columns)
            values.append(found.values)
            boundary.append(found.boundary)
            if isinstance(part, AffinePart):
                oblique.append(slice(free + found.boundary.sum(), free + len(found.boundary)))
            variables += part.variable_of.max() + 1
            free += len(found.boundary)
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        basis = sparse.csr_array(entries, shape=(variables, free))[variable_of]
        return Tangent(basis, np.concatenate(boundary), oblique)

    def move(self, theta: Array, changes: Array) -> Array:
        """The batch of vectors that tangent `changes` (S, parameters) lead to from `theta`."""
        moved = [part.move(theta[part.index], changes[:, part.index]) for part in self.parts]
        return self._joined(moved, len(changes))

    def resistance(self, theta: Array, gradient: Array, basis: Matrix) -> Array:
        """Rows (gaps, free) whose outer products stop Newton's step where cutpoints meet."""
        rows = [
            part.resistance(theta[part.positions], gradient[part.positions]) @ basis[part.positions]
            for part in self.with_cuts
        ]
        return np.vstack(rows)

    def bend(self, theta: Array, gradient: Array) -> Array:
        """The diagonal that `move`'s curved path adds to the Hessian."""
        bend = np.zeros(self.size)
        for part in self.parts:
            bend[part.positions] = part.bend(theta[part.positions], gradient[part.positions])
        return bend
