"""Scores, and the observed information by Louis's identity."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import matrices, threads
from lcapy.engine.expectation import Workspace, normalize
from lcapy.engine.matrices import Matrix
from lcapy.engine.missing_information import TABLE_ROWS, MissingInformation
from lcapy.engine.model import Model

_CHUNK_ELEMENTS = 400_000


class Information(NamedTuple):
    """Derivatives of the log likelihood; the matrices are in the directions that were asked for."""

    llf: float
    gradient: Array  # in the whole parameter vector
    complete: Matrix  # the information if classes were observed
    observed: Array


class _Piece:
    """Posteriors and each term's scores, for one chunk of units; but none for term `items`."""

    def __init__(self, model: Model, joint: Array, theta: Array, items: int | None = None) -> None:
        self.model = model
        if model.assigned is None:
            self.llf, self.posterior = normalize(joint)
        else:
            self.llf, self.posterior = (model.assigned * joint).sum(axis=0), model.assigned
        self.marginals = [model.marginal(self.posterior, t.scope)[t.states] for t in model.terms]
        self.scores = {
            at: term.to_units(term.block.scores(theta[term.positions]), model.units)
            for at, term in enumerate(model.terms)
            if at != items
        }

    def unit_scores(self, size: int) -> Array:
        """Each unit's score in the whole parameter vector, (size, n)."""
        found = np.zeros((size, self.model.units))
        for term, scores, marginal in zip(
            self.model.terms, self.scores.values(), self.marginals, strict=True
        ):
            sets, width = len(term.positions), term.block.width
            weights = marginal.reshape(sets, width, self.model.units)
            by_set = scores.reshape(sets, width, *scores.shape[1:])
            if width == 1:
                found[term.positions] = scores * weights
            else:
                found[term.positions] = np.einsum("rkpn,rkn->rpn", by_set, weights)
        return found


def _slices(model: Model, items: int | None = None) -> list[slice]:
    elements = model.cells + sum(
        term.positions.size
        * term.block.width
        * (1 if term.owner is None else max(len(term.owner) / model.units, 1))
        for at, term in enumerate(model.terms)
        if at != items
    )
    most = max(int(_CHUNK_ELEMENTS / elements), 1_000)
    if items is not None:
        most = min(max(most, TABLE_ROWS // 2), TABLE_ROWS, (model.units + 1) // 2)
    return threads.slices(model.units, most)


def information(model: Model, theta: Array, basis: Matrix) -> Information:
    """The complete-data information, less the posterior covariance of the complete-data scores.

    `basis` (parameters, directions) spans the directions in which the parameters can move.
    See Louis (1982), JRSS B 44, 226-233.
    """
    basis, hidden = matrices.compact(basis), model.assigned is None and model.cells > 1
    missing = MissingInformation(model, basis) if hidden else None
    items = missing.items if missing else None
    densities = Workspace(model).joint(theta)

    def work(units: slice) -> threads.Totals:
        piece = _Piece(*densities(units), theta, items)
        weights = piece.model.weights
        gradient = np.zeros(len(theta))
        found: threads.Totals = {"llf": piece.llf @ weights, "gradient": gradient}
        for at, term in enumerate(piece.model.terms):
            marginal = piece.marginals[at] * weights
            own = theta[term.positions]
            found[at] = term.block.hessian(own, term.to_rows(marginal))
            if at == items:  # for probabilities these are count / p, and -count / p squared
                gradient[term.positions] = -found[at] * own
                continue
            by_state = (piece.scores[at] @ marginal[..., None])[..., 0]
            shape = len(term.positions), term.block.width, term.block.size
            gradient[term.positions] = by_state.reshape(shape).sum(axis=1)
        return found | (
            missing.totals(piece.model, piece.posterior, piece.scores) if missing else {}
        )

    lanes = threads.LANES if basis.shape[1] < 400 else 2
    found = threads.total(work, _slices(model, items), lanes)
    entries = []
    for at, term in enumerate(model.terms):
        rows, columns = (term.positions[:, side] for side in term.block.hessian_entries())
        entries.append(matrices.Entries(rows, columns, -found[at]))
    whole = matrices.gathered(entries).matrix(len(theta), len(theta))
    complete = basis.T @ (whole @ basis)
    observed = matrices.dense(complete.copy())
    if missing:
        missing.subtract(observed, found, theta)
    return Information(float(found["llf"]), found["gradient"], complete, observed)


def unit_scores(model: Model, theta: Array, basis: Matrix) -> Iterator[tuple[slice, Array]]:
    """Runs of units, each with its unweighted scores in the directions `basis`, (directions, n)."""
    transposed = matrices.compact(basis).T
    with np.errstate(all="ignore"):
        densities = Workspace(model).joint(theta)
    for units in _slices(model):
        with np.errstate(all="ignore"):
            scores = transposed @ _Piece(*densities(units), theta).unit_scores(len(theta))
        yield units, scores
