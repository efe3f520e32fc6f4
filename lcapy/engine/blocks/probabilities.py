"""Discrete responses without predictors, parameterised by their probabilities."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from lcapy.arrays import Array
from lcapy.engine.blocks.base import LinearBlock, Rows, Sums

_DENSE_UP_TO = 160


class Probabilities(LinearBlock):
    """Items with one probability for each level, so that constraints on them are linear.

    A class prior without predictors is an item with one level, whose probabilities sum to one
    across states.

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
        complete = codes.min(axis=1, initial=0) >= 0
        self.kept = np.flatnonzero((self.level > 0) | ~complete[self.item])
        implied = np.flatnonzero(complete[self.item[self.kept]])
        rows = np.concatenate([first[complete], self.kept, first[self.item[self.kept[implied]]]])
        columns = np.concatenate(
            [np.zeros(complete.sum(), int), 1 + np.arange(len(self.kept)), 1 + implied]
        )
        values = np.where(np.arange(len(rows)) < len(rows) - len(implied), 1.0, -1.0)
        shape = self.size, 1 + len(self.kept)
        self.expansion: Any
        if self.size <= _DENSE_UP_TO:
            self.expansion = np.zeros(shape)
            self.expansion[rows, columns] = values
        else:
            self.expansion = sparse.csr_array((values, (rows, columns)), shape=shape)

    def take(self, rows: Rows) -> Self:
        part = copy.copy(self)
        part.codes = self.codes[:, rows]
        return part

    def _indicators(self, levels: Rows) -> Array:
        return self.codes[self.item[levels]] == self.level[levels, None]

    def statistics(self) -> Array:
        return self._indicators(self.kept)

    def coefficients(self, theta: Array, dtype: DTypeLike) -> Array:
        logs = np.log(np.maximum(theta, 1e-30 if dtype == np.float32 else 1e-300))
        return (logs.reshape(-1, self.size) @ self.expansion).reshape(*theta.shape[:2], -1)

    def counts(self, sums: Sums) -> Array:
        """Expected counts of every level, (R, S, P)."""
        totals = sums["totals"]
        counts = totals.reshape(-1, totals.shape[-1]) @ self.expansion.T
        return counts.reshape(*totals.shape[:2], -1)

    def scores(self, theta: Array) -> Array:
        return self._indicators(slice(None)).astype(float) * _reciprocal(theta)[:, :, None]

    def hessian(self, theta: Array, weights: Array) -> Array:
        return -(weights @ self._indicators(slice(None)).T.astype(float)) * _reciprocal(theta) ** 2

    def hessian_entries(self) -> tuple[Array, Array]:
        return np.arange(self.size), np.arange(self.size)


def _reciprocal(theta: Array) -> Array:
    """1 / theta, and zero at a structural zero, which no direction of search moves."""
    return np.divide(1.0, theta, out=np.zeros_like(theta), where=theta > 0)
