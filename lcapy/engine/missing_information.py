"""The information lost by not seeing classes: the posterior covariance of complete-data scores."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import threads
from lcapy.engine.blocks.base import Rows, product
from lcapy.engine.blocks.probabilities import Probabilities, reciprocal
from lcapy.engine.crosstabs import Crosstabs
from lcapy.engine.matrices import Matrix, gram
from lcapy.engine.model import Model

TABLE_ROWS = 8_000  # in a chunk that is cross-tabulated
_MOST_TABLE_ELEMENTS = 4_000_000
_ADDITION = 15  # multiplications within a matrix product that cost as much as one scattered


class _Cell(NamedTuple):
    states: list[tuple[int, int]]  # each term that has a state in this cell, and that state
    items_state: int  # that of the tabulated items
    directions: Array  # those in which its density changes
    projection: Matrix  # from its terms' stacked scores to those directions
    runs: list[tuple[Rows, Rows]]  # the same directions in pieces: as its own, and among all


class MissingInformation:
    """Adds up the covariance over chunks of units, in the directions `basis`.

    Where it is quicker, the scores of one term of discrete items are never formed. They are
    indicators over probabilities, so their covariance follows from two-way tables of the items,
    weighted by the product of each two classes' posteriors. `items` is that term's index.
    """

    def __init__(self, model: Model, basis: Matrix) -> None:
        self.model, self.basis = model, basis
        self.items, self.crosstabs = _worth_tabulating(model, basis.shape[1])
        self.others = {at: term for at, term in enumerate(model.terms) if at != self.items}
        self.used = np.arange(basis.shape[1])  # the directions that the other terms change in
        if self.items is not None:
            positions = [np.zeros(0, int), *(term.positions for term in self.others.values())]
            self.used = _columns_in_use(basis[np.concatenate(positions, axis=None)])
            basis = basis[:, self.used]
        self.width = basis.shape[1]
        self.cells = [self._cell(classes, basis) for classes in np.ndindex(model.shape)]

    def _cell(self, classes: tuple[int, ...], basis: Matrix) -> _Cell:
        states, positions, items_state = [], [np.zeros(0, int)], 0
        for at, term in enumerate(self.model.terms):
            joint = 0
            for axis in term.scope:
                joint = joint * self.model.shape[axis] + classes[axis]
            for state in (term.states == joint).nonzero()[0].tolist():
                if at == self.items:
                    items_state = state
                else:
                    states.append((at, state))
                    positions.append(term.positions[state // term.block.width])
        rows = basis[np.concatenate(positions)]
        directions = _columns_in_use(rows)
        return _Cell(states, items_state, directions, rows[:, directions].T, _runs(directions))

    def totals(self, chunk: Model, posterior: Array, scores: dict[int, Array]) -> threads.Totals:
        """One chunk's sums, from its posteriors (cells, n) and the other terms' scores."""
        found: threads.Totals = {}
        roots, root_weights = np.sqrt(posterior), np.sqrt(chunk.weights)
        states = 1 if self.items is None else len(chunk.terms[self.items].states)
        means = np.zeros((states, self.width, chunk.units))
        for index, (cell, root) in enumerate(zip(self.cells, roots, strict=True)):
            stacked = [scores[at][state] for at, state in cell.states]
            own = cell.projection @ np.concatenate([np.zeros((0, chunk.units)), *stacked])
            own *= root * root_weights
            found["cell", index] = gram(own)
            own *= root
            for source, target in cell.runs:
                means[cell.items_state, target] += own[source]
        mean = means[0] if states == 1 else means.sum(axis=0)
        found["mean"] = gram(mean)
        if self.items is not None and self.crosstabs:
            term = chunk.terms[self.items]
            assert isinstance(term.block, Probabilities)
            shares = chunk.marginal(posterior, term.scope)[term.states]
            means -= shares[:, None] * mean
            means *= root_weights
            block, levels = term.block.answered()
            found["cross"] = np.zeros((states, self.width, term.block.size))
            found["cross"][..., levels] = product(means, block.indicators().T)
            first, second = np.triu_indices(states, 1)
            pairs = shares[first] * (shares * chunk.weights)[second]
            crosstabs = self.crosstabs if block is term.block else Crosstabs(block)
            found["tables"] = tables = crosstabs(block.codes, np.ascontiguousarray(pairs.T))
            if block is not term.block:
                found["tables"] = np.zeros((term.block.size, term.block.size, len(pairs)))
                found["tables"][np.ix_(levels, levels)] = tables
        return found

    def subtract(self, information: Array, found: threads.Totals, theta: Array) -> None:
        """Take what the sums of all chunks' `totals` come to from `information`, in place."""
        others = information if self.items is None else np.zeros((self.width, self.width))
        others += found["mean"]
        for index, cell in enumerate(self.cells):
            others[cell.directions[:, None], cell.directions] -= found["cell", index]
        if self.items is None:
            return
        information[np.ix_(self.used, self.used)] += others
        positions = self.model.terms[self.items].positions
        states, size = positions.shape
        covariance = np.zeros((states, size, states, size))
        for at, (one, other) in enumerate(zip(*np.triu_indices(states, 1), strict=True)):
            table = found["tables"][..., at].copy()
            covariance[one, :, other] = covariance[other, :, one] = -table
            covariance[one, :, one] += table
            covariance[other, :, other] += table
        positions = positions.ravel()
        slopes = (self.basis[positions] * reciprocal(theta[positions])[:, None]).T
        information -= slopes @ (slopes @ covariance.reshape(len(positions), -1)).T
        cross = slopes @ found["cross"].swapaxes(1, 2).reshape(len(positions), self.width)
        information[:, self.used] -= cross
        information[self.used] -= cross.T


def _worth_tabulating(model: Model, directions: int) -> tuple[int | None, Crosstabs | None]:
    """The largest term, if it holds discrete items whose tables are quicker than their scores."""
    at = max(range(len(model.terms)), key=lambda at: model.terms[at].positions.size)
    term, rows = model.terms[at], min(model.units // 2, TABLE_ROWS)
    states, size = term.positions.shape
    everywhere = term.owner is None and 1 < states == math.prod(model.scope_shape(term.scope))
    if not (isinstance(term.block, Probabilities) and everywhere and rows >= TABLE_ROWS // 8):
        return None, None
    crosstabs, pairs = Crosstabs(term.block), math.comb(states, 2)
    others = min(sum(own.positions.size for own in model.terms) - states * size, directions)
    cost = _ADDITION * pairs * crosstabs.additions(rows) + 2 * states * size * others + others**2
    worth = cost < directions**2 and pairs * size**2 < _MOST_TABLE_ELEMENTS
    return (at, crosstabs) if worth else (None, None)


def _columns_in_use(rows: Matrix) -> Array:
    return np.asarray(abs(rows).sum(axis=0)).nonzero()[0]


def _runs(indices: Array) -> list[tuple[Rows, Rows]]:
    """Slices where the indices form a few long runs, since those are added to in place."""
    edges = [0, *((indices[1:] - indices[:-1] > 1).nonzero()[0] + 1).tolist(), len(indices)]
    if len(edges) > 2 + len(indices) // 4 or not len(indices):
        return [(slice(None), indices)]
    return [(slice(a, b), slice(indices[a], indices[b - 1] + 1)) for a, b in pairwise(edges)]
