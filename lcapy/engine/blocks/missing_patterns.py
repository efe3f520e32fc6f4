"""The patterns of missing values among Gaussian responses, and the precision of each."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lcapy.arrays import Array

_COMMON = 20  # rows of a pattern, from which a matrix product of its own is quicker


class _Tier(NamedTuple):
    """The patterns that lack the same number m of responses, which are worked on together."""

    patterns: slice
    lacked: Array  # (m, patterns)
    entries: Array  # of each two of those in a flattened (J, J), (m, m, patterns)
    cells: Array  # of the missing values in a flattened (J, rows in order), (m, rows)


class MissingPatterns:
    """Groups the rows of `values` (J, n): `order[run]` are one pattern's, for each of `runs`.

    Patterns that lack the most come first.
    """

    def __init__(self, values: Array) -> None:
        missing = np.isnan(values)
        self.order = np.lexsort([*np.packbits(missing, axis=0), -missing.sum(axis=0)])
        ordered = missing[:, self.order]
        changed = np.ones(len(self.order), bool)
        changed[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
        self.first = np.flatnonzero(changed)
        self.sizes = np.diff(self.first, append=len(self.order))
        self.runs = [slice(at, at + size) for at, size in zip(self.first, self.sizes, strict=True)]
        self.missing = ordered[:, self.first].T
        self._lacking = self.missing.sum(axis=1)
        self._lacked = np.argsort(~self.missing, kind="stable")

    @property
    def of_row(self) -> Array:
        """Each row's pattern."""
        found = np.empty(len(self.order), int)
        found[self.order] = np.arange(len(self.sizes)).repeat(self.sizes)
        return found

    def precisions(self, precision: Array) -> Array:
        """Each pattern's precision (patterns, ..., J, J), zero for what it lacks, by sweeping."""
        swept = np.repeat(precision[None], len(self.first), axis=0)
        for depth in range(self._lacking.max(initial=0)):
            lacked = self._lacked[self._lacking > depth, depth]
            each = np.arange(len(lacked))
            column = swept[each, ..., lacked, :]
            pivot = column[each, ..., lacked]
            swept[: len(lacked)] -= column[..., None] * (column / pivot[..., None])[..., None, :]
        return swept

    @cached_property
    def _tiers(self) -> list[_Tier]:
        tiers, size = [], self.missing.shape[1]
        for count in np.unique(self._lacking[self._lacking > 0]):
            first, last = np.flatnonzero(self._lacking == count)[[0, -1]]
            own = slice(first, last + 1)
            lacked = self._lacked[own, :count].T
            rows = np.arange(self.runs[first].start, self.runs[last].stop)
            cells = lacked.repeat(self.sizes[own], axis=1) * len(self.order) + rows
            tiers.append(_Tier(own, lacked, lacked[:, None] * size + lacked, cells))
        return tiers

    def conditionals(self, precision: Array) -> tuple[list[Array], Array]:
        """The covariances of what patterns lack, given the rest: (..., m, m, patterns) by tier.

        Also what lacking it adds to the log determinant of the covariance, (..., patterns).
        """
        flat = precision.reshape(*precision.shape[:-2], -1)
        log_pivots = np.zeros((*flat.shape[:-1], len(self.first)), flat.dtype)
        covariances = []
        for tier in self._tiers:
            swept = flat.take(tier.entries, axis=-1)
            for at in range(len(tier.lacked)):
                column = swept[..., at, :, :].copy()
                pivot = column[..., at, :]
                scaled = column / pivot[..., None, :]
                swept -= column[..., None, :] * scaled[..., None, :, :]
                scaled[..., at, :] = -1 / pivot
                swept[..., at, :, :] = swept[..., at, :] = scaled
                log_pivots[..., tier.patterns] += np.log(pivot)
            covariances.append(np.negative(swept, out=swept))
        return covariances, log_pivots

    def complete(self, errors: Array, whitened: Array, covariances: list[Array]) -> None:
        """Put their expectations in place of the missing `errors` (..., J, rows in `order`).

        `whitened` is the precision times the errors, whatever stands for the missing ones.
        """
        flat, pulls = (own.reshape(*own.shape[:-2], -1) for own in (errors, whitened))
        for tier, covariance in zip(self._tiers, covariances, strict=True):
            sizes = self.sizes[tier.patterns]
            if sizes.mean() < _COMMON:
                by_row, pull = covariance.repeat(sizes, axis=-1), pulls.take(tier.cells, axis=-1)
                flat[..., tier.cells] -= np.einsum("...ijn,...jn->...in", by_row, pull)
                continue
            each = np.ascontiguousarray(np.moveaxis(covariance, -1, 0))
            for own, lacked, run in zip(each, tier.lacked.T, self.runs[tier.patterns], strict=True):
                errors[..., lacked, run] -= own @ whitened[..., lacked, run]

    def total(self, covariances: list[Array], counts: Array) -> Array:
        """The sum (..., J, J) of the `conditionals`, weighted by `counts` (..., patterns)."""
        outer, size = counts.shape[:-1], self.missing.shape[1]
        starts = size**2 * np.arange(math.prod(outer))[:, None]
        total = np.zeros(starts.size * size**2)
        for tier, covariance in zip(self._tiers, covariances, strict=True):
            weighted = covariance * counts[..., None, None, tier.patterns]
            total += np.bincount(
                (starts + tier.entries.ravel()).ravel(), weighted.ravel(), len(total)
            )
        return total.reshape(*outer, size, size)
