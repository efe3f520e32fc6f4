"""Discrete responses without predictors, parameterised by their probabilities."""

from __future__ import annotations

import copy
from typing import Self

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.blocks.base import Block, Rows
from lcapy.engine.matrices import Entries


class Probabilities(Block):
    """Items with one probability for each level, so that constraints on them are linear.

    A class prior without predictors is an item with one level, whose probabilities sum to one
    across states.

    The log density is [1, `statistics`] times `expansion` times the log probabilities. All such
    blocks share their sums: the expected "counts" (S, probabilities), in the vector's order.

    Parameters
    ----------
    codes
        Levels from 0, with -1 for missing, (items, n).
    sizes
        The number of levels of each item.
    """

    def __init__(self, codes: Array, sizes: Array) -> None:
        self.codes = codes
        self.size = int(sizes.sum())
        first = np.cumsum(sizes) - sizes
        self.item = np.repeat(np.arange(len(sizes)), sizes)
        self.level = (np.arange(self.size) - first[self.item]).astype(codes.dtype)
        # With nothing missing, an item's first indicator is one minus the others.
        self.incomplete = codes.min(axis=1, initial=0) < 0
        complete = ~self.incomplete
        self.kept = np.flatnonzero((self.level > 0) | ~complete[self.item])
        implied = np.flatnonzero(complete[self.item[self.kept]])
        rows = np.concatenate([first[complete], self.kept, first[self.item[self.kept[implied]]]])
        columns = np.concatenate(
            [np.zeros(complete.sum(), int), 1 + np.arange(len(self.kept)), 1 + implied]
        )
        values = np.where(np.arange(len(rows)) < len(rows) - len(implied), 1.0, -1.0)
        self.expansion = Entries(columns, rows, values)

    def take(self, rows: Rows) -> Self:
        part = copy.copy(self)
        part.codes = self.codes[:, rows]
        return part

    def answered(self) -> tuple[Probabilities, Array]:
        """The items that any row answers, which in one group are few, and their levels' places."""
        items = self.codes.max(axis=1, initial=-1) >= 0
        if items.all() or not items.any():
            return self, np.arange(self.size)
        block = Probabilities(self.codes[items], np.bincount(self.item)[items])
        return block, np.flatnonzero(items[self.item])

    def _indicators(self, levels: Rows) -> Array:
        return self.codes[self.item[levels]] == self.level[levels, None]

    def statistics(self) -> Array:
        """Indicators of the levels that the others do not imply, (D, n)."""
        return self._indicators(self.kept)

    def indicators(self) -> Array:
        """Those of every level, (P, n)."""
        return self._indicators(slice(None)).astype(float)

    def scores(self, theta: Array) -> Array:
        return self.indicators() * reciprocal(theta)[:, :, None]

    def hessian(self, theta: Array, weights: Array) -> Array:
        return -(weights @ self.indicators().T) * reciprocal(theta) ** 2

    def hessian_entries(self) -> tuple[Array, Array]:
        return np.arange(self.size), np.arange(self.size)


def reciprocal(theta: Array) -> Array:
    """1 / theta, and zero at a structural zero, which no direction of search moves."""
    return np.divide(1.0, theta, out=np.zeros_like(theta), where=theta > 0)
