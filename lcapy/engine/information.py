"""Scores, and the observed information by Louis's identity."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array
from lcapy.engine import threads
from lcapy.engine.blocks.base import Rows
from lcapy.engine.expectation import Workspace, normalize
from lcapy.engine.model import Model

_CHUNK_ELEMENTS = 400_000


class Information(NamedTuple):
    """Derivatives of the log likelihood; the matrices are in the directions that were asked for."""

    llf: float
    gradient: Array  # in the whole parameter vector
    complete: sparse.csr_array  # the information if classes were observed
    observed: Array


class _Piece:
    """Posteriors and each term's scores, for one chunk of units."""

    def __init__(self, model: Model, joint: Array, theta: Array) -> None:
        self.model = model
        if model.assigned is None:
            self.llf, self.posterior = normalize(joint)
        else:
            self.llf, self.posterior = (model.assigned * joint).sum(axis=0), model.assigned
        self.marginals = [model.marginal(self.posterior, t.scope)[t.states] for t in model.terms]
        self.scores = [
            term.to_units(term.block.scores(theta[term.positions]), model.units)
            for term in model.terms
        ]

    def unit_scores(self, size: int) -> Array:
        """Each unit's score in the whole parameter vector, (size, n)."""
        found = np.zeros((size, self.model.units))
        for term, scores, marginal in zip(
            self.model.terms, self.scores, self.marginals, strict=True
        ):
            sets, width = len(term.positions), term.block.width
            weights = marginal.reshape(sets, width, self.model.units)
            by_set = scores.reshape(sets, width, *scores.shape[1:])
            if width == 1:
                found[term.positions] = scores * weights
            else:
                found[term.positions] = np.einsum("rkpn,rkn->rpn", by_set, weights)
        return found


class _Cell(NamedTuple):
    states: list[tuple[int, int]]  # each term that has a state in this cell, and that state
    directions: Array  # those in which its density changes
    projection: sparse.csr_array  # from its terms' stacked scores to those directions
    runs: list[tuple[Rows, Rows]]  # the same directions in pieces: as its own, and among all


def _cells(model: Model, basis: sparse.csr_array) -> list[_Cell]:
    cells = []
    for classes in np.ndindex(model.shape):
        states, positions = [], []
        for at, term in enumerate(model.terms):
            joint = 0
            for axis in term.scope:
                joint = joint * model.shape[axis] + classes[axis]
            for state in np.flatnonzero(term.states == joint):
                states.append((at, int(state)))
                positions.append(term.positions[state // term.block.width])
        rows = basis[np.concatenate(positions)]
        directions, columns = np.unique(rows.indices, return_inverse=True)
        shape = len(directions), rows.shape[0]
        projection = sparse.csc_array((rows.data, columns, rows.indptr), shape=shape)
        cells.append(_Cell(states, directions, projection, _runs(directions)))
    return cells


def _runs(indices: Array) -> list[tuple[Rows, Rows]]:
    """Slices where the indices form a few long runs, since those are added to in place."""
    edges = [0, *(np.flatnonzero(np.diff(indices) > 1) + 1).tolist(), len(indices)]
    if len(edges) > 2 + len(indices) // 4 or not len(indices):
        return [(slice(None), indices)]
    return [(slice(a, b), slice(indices[a], indices[b - 1] + 1)) for a, b in pairwise(edges)]


def _slices(model: Model) -> list[slice]:
    elements = model.cells + sum(
        term.positions.size
        * term.block.width
        * (1 if term.owner is None else max(len(term.owner) / model.units, 1))
        for term in model.terms
    )
    return threads.slices(model.units, max(int(_CHUNK_ELEMENTS / elements), 1_000))


def information(model: Model, theta: Array, basis: sparse.csr_array) -> Information:
    """The complete-data information, less the posterior covariance of the complete-data scores.

    `basis` (parameters, directions) spans the directions in which the parameters can move.
    See Louis (1982), JRSS B 44, 226-233.
    """
    hidden = model.assigned is None and model.cells > 1
    cells = _cells(model, basis) if hidden else []
    densities = Workspace(model).joint(theta)

    def work(units: slice) -> threads.Totals:
        piece = _Piece(*densities(units), theta)
        weights = piece.model.weights
        gradient = np.zeros(len(theta))
        found: threads.Totals = {"llf": piece.llf @ weights, "gradient": gradient}
        for at, term in enumerate(piece.model.terms):
            marginal = piece.marginals[at] * weights
            by_state = (piece.scores[at] @ marginal[..., None])[..., 0]
            shape = len(term.positions), term.block.width, term.block.size
            gradient[term.positions] = by_state.reshape(shape).sum(axis=1)
            found[at] = term.block.hessian(theta[term.positions], term.to_rows(marginal))
        if not hidden:
            return found
        mean = np.zeros((basis.shape[1], len(weights)))
        for index, cell in enumerate(cells):
            stacked = np.concatenate([piece.scores[at][state] for at, state in cell.states])
            own = cell.projection @ stacked
            root = np.sqrt(piece.posterior[index])
            own *= root * np.sqrt(weights)
            found["cell", index] = np.dot(own, own.T)
            own *= root
            for source, target in cell.runs:
                mean[target] += own[source]
        found["mean"] = np.dot(mean, mean.T)
        return found

    lanes = threads.LANES if basis.shape[1] < 400 else 2
    found = threads.total(work, _slices(model), lanes)
    rows, columns = (
        np.concatenate(
            [t.positions[:, t.block.hessian_entries()[side]].ravel() for t in model.terms]
        )
        for side in (0, 1)
    )
    values = -np.concatenate([found[at].ravel() for at in range(len(model.terms))])
    whole = sparse.csr_array((values, (rows, columns)), shape=(len(theta), len(theta)))
    complete = (basis.T @ (whole @ basis)).tocsr()
    observed = complete.toarray()
    if hidden:
        observed += found["mean"]
    for index, cell in enumerate(cells):
        observed[cell.directions[:, None], cell.directions] -= found["cell", index]
    return Information(float(found["llf"]), found["gradient"], complete, observed)


def unit_scores(
    model: Model, theta: Array, basis: sparse.csr_array
) -> Iterator[tuple[slice, Array]]:
    """Runs of units, each with its unweighted scores in the directions `basis`, (directions, n)."""
    transposed = basis.T.tocsr()
    with np.errstate(all="ignore"):
        densities = Workspace(model).joint(theta)
    for units in _slices(model):
        with np.errstate(all="ignore"):
            scores = transposed @ _Piece(*densities(units), theta).unit_scores(len(theta))
        yield units, scores
