"""The patterns of missing values among Gaussian responses, and the precision of each."""

from __future__ import annotations

import numpy as np

from lcapy.arrays import Array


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
        lacking, lacked = self.missing.sum(axis=1), np.argsort(~self.missing, kind="stable")
        # For each depth, the next response that is lacked by the patterns that lack any more.
        self._depths = [lacked[lacking > depth, depth] for depth in range(lacking.max(initial=0))]

    def precisions(self, precision: Array) -> tuple[Array, Array]:
        """Each pattern's precision (patterns, ..., J, J), zero for what it lacks, by sweeping.

        Also what that adds to the log determinant of the covariance, (patterns, ...).
        """
        swept = np.repeat(precision[None], len(self.first), axis=0)
        log_pivots = np.zeros(swept.shape[:-2], swept.dtype)
        for lacked in self._depths:
            each = np.arange(len(lacked))
            column = swept[each, ..., lacked, :]
            pivot = column[each, ..., lacked]
            swept[: len(lacked)] -= column[..., None] * (column / pivot[..., None])[..., None, :]
            log_pivots[: len(lacked)] += np.log(pivot)
        return swept, log_pivots
