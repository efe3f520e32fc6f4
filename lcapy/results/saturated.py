"""The saturated model of a cross-table, estimated by EM when some answers are missing."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array

_MOST_ENTRIES = 300_000
_FEW_ENTRIES = 5_000  # under which a step's time is NumPy's overhead
_MOST_STEPS, _RUN = 20_000, 10
_NOT_BY_CHANCE = 10  # cases with one incomplete pattern, which no complete case matches


class Saturated(NamedTuple):
    logs: Array  # the log probability of each pattern
    cells: Array  # the levels of each cell that has any probability, (items, cells)
    counts: Array  # its estimated count
    has_gaps: bool = False  # whether part of the table is never seen, as after a skipped question


def saturate(
    codes: Array,
    weights: Array,
    shape: tuple[int, ...],
    model: Callable[[Array], Array] | None = None,
) -> Saturated | None:
    """For distinct patterns (items, patterns) with -1 for missing; None if that is too large.

    Cells that the data cannot tell apart share their count equally, or else in proportion to the
    probabilities whose logs `model` gives for them.
    """
    total = weights.sum()
    if codes.min() >= 0:
        return Saturated(np.log(weights / total), codes, weights)
    sizes = np.where(codes < 0, np.array(shape, float)[:, None], 1)
    if math.prod(shape) >= 2**62 or sizes.prod(axis=0).sum() > _MOST_ENTRIES:
        return None
    pattern, cell = np.arange(codes.shape[1]), np.zeros(codes.shape[1], np.int64)
    for item, levels in zip(codes, shape, strict=True):
        own = item[pattern]
        copies = np.where(own < 0, levels, 1)
        level = np.arange(copies.sum()) - np.repeat(
            np.cumsum(copies) - copies - np.maximum(own, 0), copies
        )
        pattern, cell = np.repeat(pattern, copies), np.repeat(cell, copies) * levels + level
    distinct, column = np.unique(cell, return_inverse=True)
    allows = sparse.csr_array((np.ones(len(cell)), (pattern, column)))
    cells = np.array(np.unravel_index(distinct, shape), np.int8)
    start = np.ones(len(distinct)) if model is None else np.exp(model(cells)) + 1e-12
    counts = _maximize(allows, weights, start)
    complete = (codes >= 0).all(axis=0)
    unmatched = allows @ (allows.T @ complete) == 0
    has_gaps = not complete.any() or weights[unmatched].max(initial=0) >= _NOT_BY_CHANCE
    return Saturated(np.log(allows @ counts / total), cells, counts, bool(has_gaps))


def _maximize(allows: sparse.csr_array, weights: Array, start: Array) -> Array:
    """EM. Most cells of a large table soon settle, so long runs of steps move only the rest."""
    spread, total = allows.T.tocsr(), weights.sum()
    least = 1e-4 / total  # of growth, which bounds what the log likelihood can yet gain
    counts, steps = total * start / start.sum(), 0
    while True:
        counts, growth, taken = _climb(allows, spread, weights, 0.0, counts, least, _RUN)
        steps += taken
        if steps >= _MOST_STEPS or not growth.max() - 1 >= least:
            return counts
        moving = np.flatnonzero((np.abs(growth - 1) * counts > 1e-12) | (growth - 1 >= least))
        if allows.nnz < _FEW_ENTRIES or 2 * len(moving) > len(counts):
            continue
        patterns = np.unique(spread[moving].indices)
        part, settled = spread[moving][:, patterns], counts.copy()
        settled[moving] = 0
        held, most = (allows @ settled)[patterns], min(steps // 2, _MOST_STEPS - steps)
        counts[moving], _, taken = _climb(
            part.T.tocsr(), part, weights[patterns], held, counts[moving], least, most
        )
        steps += taken


def _climb(
    allows: sparse.csr_array,
    spread: sparse.csr_array,
    weights: Array,
    held: Array | float,
    counts: Array,
    least: float,
    most: int,
) -> tuple[Array, Array, int]:
    """The counts, their last growth and the steps taken. Other cells add `held` to the patterns."""
    taken = 0
    while True:
        growth = spread @ (weights / (allows @ counts + held))
        counts, taken = np.maximum(counts * growth, 1e-100), taken + 1
        if taken >= most or growth.max() - 1 < least:
            return counts, growth, taken
