"""Designs that are mixtures of mostly zero rows, as a factor's decorrelated dummies are.

The sums of products that an M-step needs then cost a few entries a row, and not terms squared.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array
from lcapy.engine.blocks.base import Rows

LEAST_TERMS = 20  # under which dense products are as quick
_MOST_FILLED = 1 / 6  # the share of the terms that any one row may have
_WORST_CONDITION = 1e4  # mixing multiplies the sums' rounding by the square of this


class SparseDesign(NamedTuple):
    """design = mixing . base, where each column of the base has `values` at `places`, (few, n)."""

    mixing: Array
    places: Array
    values: Array

    def take(self, rows: Rows) -> SparseDesign:
        return SparseDesign(self.mixing, self.places[:, rows], self.values[:, rows])

    def products(self, other: SparseDesign) -> Callable[[Array], Array]:
        """From weights (..., n) to the weighted sums of the two bases' products, (..., a, b)."""
        a, b, rows = self.mixing.shape[1], other.mixing.shape[1], self.values.shape[1]
        places = (self.places[:, None] * b + other.places).transpose(2, 0, 1).ravel()
        values = (self.values[:, None] * other.values).transpose(2, 0, 1).ravel()
        ends = len(self.values) * len(other.values) * np.arange(rows + 1, dtype=np.int32)
        pairs = sparse.csc_array((values, places, ends), shape=(a * b, rows))

        def total(weights: Array) -> Array:
            flat = weights.reshape(np.prod(weights.shape[:-1], dtype=int), rows)
            sums = pairs @ np.ascontiguousarray(flat.T, float)
            return np.asarray(sums.T.reshape(*weights.shape[:-1], a, b))

        return total

    def mixed(self, sums: Array, other: SparseDesign) -> Array:
        """Sums of the bases' `products` as those of the designs'."""
        return np.asarray(self.mixing @ np.ascontiguousarray(sums) @ other.mixing.T)

    @property
    def pair_bytes(self) -> int:
        """What its `products` with itself hold."""
        return 12 * len(self.values) * self.values.size


def indicators(chosen: Array, size: int) -> SparseDesign | None:
    """The design that has a one in row `chosen` of each column, if it is large enough to gain."""
    if size < LEAST_TERMS:
        return None
    return SparseDesign(np.eye(size), chosen[None].astype(np.int32), np.ones((1, len(chosen))))


def sparse_design(raw: Array, transform: Array) -> SparseDesign | None:
    """The design `transform` . `raw`, if most of `raw` is zeros and that is safe to use."""
    mostly_zero = 2 * np.count_nonzero(raw, axis=1) < raw.shape[1]
    if np.count_nonzero(~mostly_zero) > _MOST_FILLED * len(raw):
        return None
    # The full rows stay decorrelated, since a year or its square would swamp the rest.
    unmixing = np.where(mostly_zero[:, None], np.linalg.inv(transform), np.eye(len(raw)))
    if not np.linalg.cond(unmixing / np.linalg.norm(unmixing, axis=1)[:, None]) < _WORST_CONDITION:
        return None
    base = raw.copy()
    base[~mostly_zero] = transform[~mostly_zero] @ raw
    column, place = np.nonzero(base.T)
    depth = np.arange(len(column)) - np.searchsorted(column, column)
    shape = depth.max(initial=0) + 1, raw.shape[1]
    if shape[0] > _MOST_FILLED * len(raw):
        return None
    places, values = np.zeros(shape, np.int32), np.zeros(shape)
    places[depth, column], values[depth, column] = place, base[place, column]
    return SparseDesign(np.linalg.inv(unmixing), places, values)
