"""The saturated model of a cross-table, estimated by EM when some answers are missing."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array

_MOST_ENTRIES = 300_000


class Saturated(NamedTuple):
    llf: float
    cells: Array  # the levels of each cell that has any probability, (items, cells)
    counts: Array  # its estimated count


def saturate(codes: Array, weights: Array, shape: tuple[int, ...]) -> Saturated | None:
    """For distinct patterns (items, patterns) with -1 for missing; None if that is too large."""
    total = weights.sum()
    if codes.min() >= 0:
        return Saturated(float(weights @ np.log(weights / total)), codes, weights)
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
    counts = _maximize(allows, weights)
    llf = float(weights @ np.log(allows @ counts / total))
    return Saturated(llf, np.array(np.unravel_index(distinct, shape), np.int8), counts)


def _maximize(allows: sparse.csr_array, weights: Array) -> Array:
    spread, total = allows.T.tocsr(), weights.sum()
    counts = np.full(allows.shape[1], total / allows.shape[1])
    for _ in range(20_000):
        growth = spread @ (weights / (allows @ counts))
        counts = np.maximum(counts * growth, 1e-100)
        if total * (growth.max() - 1) < 1e-4:  # this bounds what the log likelihood can yet gain
            break
    return counts
