"""Samples of a model's units, which keep the few that could change the best maximum."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import threads
from lcapy.engine.expectation import Workspace, normalize
from lcapy.engine.model import Model

_ORDINARY = 10  # a squared standard score


def subsample(model: Model, size: int, extremity: Array | None, offset: float = 0.5) -> Model:
    """A systematic sample of at most `size` units, weighted to stand for all.

    Units are drawn in proportion to their weights. Those of high `extremity` are drawn more often,
    up to certainty, though they never take more than a third of the sample. Each `offset`,
    between 0 and 1, gives another sample.
    """
    if model.units <= size:
        return model
    odds, total = model.weights, model.weights.sum()
    if extremity is not None:
        ordinary = max(_ORDINARY, 2 * np.median(extremity[:: 1 + model.units // 2_000]))
        extra = np.clip(odds * (extremity / ordinary - 1), 0, 1.5 * total / size)
        odds = odds + extra * (total / max(2 * extra.sum(), total))
    edges = np.cumsum(odds)
    stride = edges[-1] / size
    units = np.unique(np.searchsorted(edges, (np.arange(size) + offset) * stride))
    weights = model.weights[units] * np.maximum(stride / odds[units], 1)
    return replace(model.take(units), weights=weights * (total / weights.sum()))


def misfit(model: Model, theta: Array, count: int) -> Array:
    """The model's extremity, but highest for the `count` units that `theta` fits worst."""
    densities = Workspace(model).joint(theta)
    llf = [normalize(densities(units)[1])[0] for units in threads.slices(model.units, 8_192)]
    found = np.zeros(model.units) if model.extremity is None else model.extremity.copy()
    found[np.argpartition(np.concatenate(llf), count)[:count]] = 1e12
    return found
