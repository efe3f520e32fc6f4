"""Tells a variance that is collapsing from one that is merely small."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.blocks.base import Spread, Sums
from lcapy.engine.expectation import Workspace
from lcapy.engine.model import Model

# A class of a handful of rows this much tighter than the others is fitting a coincidence.
_TIGHT = 0.01


def smallest_variance(model: Model, theta: Array) -> float | None:
    """The least in a batch (S, parameters), or None if the model has none that could collapse."""
    spreads = (term.block.spread(term.parameters(theta)) for term in model.terms)
    least = [np.fmin.reduce(own.values, None, initial=np.inf) for own in spreads if own]
    return min(least, default=None)


def is_collapsed(workspace: Workspace, theta: Array) -> bool:
    """The verdict on one vector, which takes a pass over the data."""
    model, batch = workspace.model, theta[None]
    if smallest_variance(model, batch) is None:
        return False
    return bool(collapsed(model, batch, workspace.expect(batch).sums)[0][0])


def collapsed(model: Model, theta: Array, sums: Sequence[Sums]) -> tuple[Array, Array]:
    """For a batch (S, parameters): whether a class has collapsed, and the smallest variance.

    It has if its variance is below what the data's resolution can support, or if it is far
    tighter than the rest while holding few more rows than its mean has parameters.
    """
    found, smallest = np.zeros(len(theta), bool), np.full(len(theta), np.inf)
    subjects: dict[Hashable, list[tuple[Spread, Array, Array]]] = {}
    for at, (term, own) in enumerate(zip(model.terms, sums, strict=True)):
        if (spread := term.block.spread(term.parameters(theta))) is not None:
            values = np.fmax(spread.values, 0)  # NaN where a covariance is no longer definite
            count = np.abs(own["count"])[..., None]
            subjects.setdefault(term.subject or at, []).append((spread, values, count))
    for alike in subjects.values():
        usual = sum((values * count).sum(axis=0) for _, values, count in alike)
        usual /= sum(count.sum(axis=0) for *_, count in alike)
        for spread, values, count in alike:
            few = count < 5 + 3 * spread.location_parameters
            bad = (spread.values < spread.floors) | (few & (values <= _TIGHT * usual))
            found |= bad.any(axis=(0, 2))
            smallest = np.fmin(smallest, spread.values.min(axis=(0, 2)))
    return found, smallest
