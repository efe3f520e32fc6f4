"""Probabilities that sum to one in sets, with ties and linear constraints."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.blocks.base import Sums
from lcapy.engine.layout import probability_positions
from lcapy.engine.matrices import Entries
from lcapy.engine.model import Term
from lcapy.engine.space.base import (
    Ascent,
    Directions,
    Part,
    Pool,
    Restriction,
    Step,
    changes,
    connect,
)
from lcapy.engine.space.restricted_simplex import RestrictedSimplex

_LEAST = 1e-20


class SimplexPart(Part):
    """Every probability of the model.

    Sets that are tied whole, or not at all, have a closed-form M-step, and come first among the
    variables. Newton's method moves along square roots, where a probability of zero is an
    ordinary maximum.
    """

    def __init__(
        self,
        terms: dict[int, Term],
        simplex: Array,
        leader: Array,
        restrictions: Sequence[Restriction],
    ) -> None:
        self.first_term = next(iter(terms))
        self.positions = probability_positions(list(terms.values()))
        sets = np.unique(simplex[self.positions], return_inverse=True)[1]
        local = np.zeros(len(simplex), int)
        local[self.positions] = np.arange(len(self.positions))
        leaders = local[leader[self.positions]]
        family = connect(sets.max() + 1, np.stack([sets, sets[leaders]]))[sets]
        own = leaders == np.arange(len(leaders))
        distinct_in_set = np.bincount(np.unique(sets * len(sets) + leaders) // len(sets))
        set_size = np.bincount(sets)[sets]
        uneven = (np.bincount(family, own)[family] != set_size) | (
            distinct_in_set[sets] != set_size
        )
        for restriction in restrictions:
            uneven[local[restriction.positions]] = True
        restricted = np.isin(family, family[uneven])
        key = (restricted * len(sets) + family) * len(sets) + leaders
        self.variable_of = np.unique(key, return_inverse=True)[1]
        self.pool = Pool(self.variable_of)
        self.split = int((own & ~restricted).sum())
        new = changes(family[self.pool.leaders[: self.split]])
        self.first, self.set_of = np.flatnonzero(new), np.cumsum(new) - 1
        summing = Entries(self.set_of, np.arange(self.split), np.ones(self.split))
        self._summing = summing.matrix(len(self.first), self.split)
        self.restricted = None
        if restricted.any():
            column_of = np.zeros(len(simplex), int)
            column_of[self.positions] = self.variable_of - self.split
            members = [self.positions[sets == each] for each in np.unique(sets[restricted])]
            self.restricted = RestrictedSimplex(members, restrictions, column_of)

    def _totals(self, values: Array) -> Array:
        return (self._summing @ values.T).take(self.set_of, axis=0).T

    def _fit(self, counts: Array, floor: float) -> Array:
        """The most likely probabilities for `counts` (S, positions)."""
        counts = np.maximum(self.pool(counts), 1e-100)
        plain = counts[:, : self.split]
        plain /= self._totals(plain)
        np.maximum(plain, floor, out=plain)
        if self.restricted:
            counts[:, self.split :] = self.restricted.fit(counts[:, self.split :], floor)
        return counts if self.pool.is_identity else counts.take(self.variable_of, axis=1)

    def maximize(self, theta: Array, sums: Sequence[Sums], step: Step) -> Array:
        counts = sums[self.first_term]["counts"]
        return self._fit(counts + step.prior_count if step.prior_count else counts, step.floor)

    def ascend(self, theta: Array, sums: Sequence[Sums], step: Step) -> Ascent:
        values = self.maximize(theta, sums, step)
        change = np.sqrt(values) - np.sqrt(theta[:, self.index])
        curvature = np.abs(sums[self.first_term]["counts"]) / (0.25 * values + 1e-300)
        return Ascent(values, change, curvature * change)

    def project(self, values: Array) -> Array:
        return self._fit(values, _LEAST)

    def move(self, values: Array, change: Array) -> Array:
        return self.project(values * (1 + change / (2 * np.maximum(values, 1e-300))) ** 2)

    def bend(self, values: Array, gradient: Array) -> Array:
        values, excess = values[self.pool.leaders], self.pool(gradient).copy()
        excess[: self.split] -= self._totals((values * excess)[: self.split])
        if self.restricted:
            rest = slice(self.split, None)
            excess[rest] = self.restricted.excess(values[rest], excess[rest])
        bend = np.zeros(len(self.positions))
        bend[self.pool.leaders] = np.where(values > 0, excess / (2 * values), 0.0)
        return bend

    def directions(self, values: Array, negligible: float) -> Directions:
        values = values[self.pool.leaders]
        # Each probability trades with the largest of its set.
        largest = np.lexsort((-values[: self.split], self.set_of))[self.first]
        moved = np.delete(np.arange(self.split), largest)
        root, columns = np.sqrt(values[moved]), np.arange(len(moved))
        found = Directions(
            np.concatenate([moved, largest[self.set_of[moved]]]),
            np.concatenate([columns, columns]),
            np.concatenate([root, -root]),
            values[moved] < negligible,
        )
        if not self.restricted:
            return found
        basis, boundary = self.restricted.directions(values[self.split :], negligible)
        rows, columns = np.nonzero(basis)
        more = rows + self.split, columns + len(moved), basis[rows, columns], boundary
        return Directions(*map(np.concatenate, zip(found, more, strict=True)))
