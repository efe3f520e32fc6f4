"""Samples of a model's units, which keep the few that could change the best maximum."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lcapy.engine.model import Model

_ORDINARY = 10  # a squared standard score


def subsample(model: Model, size: int, like: Model | None = None) -> Model:
    """A systematic sample of at most `size` units, weighted to stand for all.

    Units are drawn in proportion to their weights; outliers and rare levels of a predictor more
    often, up to certainty, though they never take more than a third of the sample. `like` is
    another model of the same units, whose sample to take.
    """
    if model.units <= size:
        return model
    odds, total = model.weights, model.weights.sum()
    if (extremity := (like or model).extremity) is not None:
        extra = np.clip(odds * (extremity / _ORDINARY - 1), 0, 1.5 * total / size)
        odds = odds + extra * (total / max(2 * extra.sum(), total))
    edges = np.cumsum(odds)
    stride = edges[-1] / size
    units = np.unique(np.searchsorted(edges, (np.arange(size) + 0.5) * stride))
    weights = model.weights[units] * np.maximum(stride / odds[units], 1)
    return replace(model.take(units), weights=weights * (total / weights.sum()))
