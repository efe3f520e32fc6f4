"""Every two-way table of many discrete items, under many sets of weights at once.

A few items at a time are read as one with more levels. A row then adds its weights to one cell for
each pair of those bundles, where a product of indicators would touch every pair of levels.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from lcapy.arrays import Array
from lcapy.engine.blocks.probabilities import Probabilities

_MOST_CELLS = 36  # in a bundle, so that the table of two stays in cache


class Crosstabs:
    """The bundles of a block's items."""

    def __init__(self, block: Probabilities) -> None:
        self.shift = block.incomplete.astype(np.int8)[:, None]  # missing is a level of its own
        radices = (np.bincount(block.item) + block.incomplete).tolist()
        self.places: list[tuple[int, int]] = []  # each item's bundle, and its stride there
        bundle, cells, self.cells = 0, 1, 1
        for radix in radices:
            if cells > 1 and cells * radix > _MOST_CELLS:
                bundle, cells = bundle + 1, 1
            self.places.append((bundle, cells))
            cells *= radix
            self.cells = max(self.cells, cells)
        self.bundles = bundle + 1
        self.bundle_of, stride = np.array(self.places)[block.item].T
        shown = np.arange(self.cells) // stride[:, None] % np.array(radices)[block.item, None]
        # For each level, the cells of its bundle that show it, (P, cells).
        self.showing = (shown - self.shift[block.item] == block.level[:, None]).astype(float)

    def additions(self, rows: int) -> float:
        """About how many it takes for each set of weights and each of `rows` rows."""
        return math.comb(self.bundles + 1, 2) * (1 + 3 * self.cells**2 / rows)

    def __call__(self, codes: Array, weights: Array) -> Array:
        """For codes (items, n) and weights (n, W), the sums (P, P, W) for every two levels."""
        rows, sets = weights.shape
        cell = np.zeros((self.bundles, rows), np.int32)
        for own, (bundle, stride) in zip(codes + self.shift, self.places, strict=True):
            cell[bundle] += own * np.int32(stride)
        first = np.searchsorted(self.bundle_of, np.arange(self.bundles + 1))
        levels = [slice(*first[at : at + 2]) for at in range(self.bundles)]
        square, ones = self.cells**2, np.ones(cell.size)
        tables = np.empty((len(self.showing), len(self.showing), sets))
        for one, mine in enumerate(levels):
            others = self.bundles - one
            joint = cell[one:] + self.cells * cell[one]
            joint += square * np.arange(others, dtype=np.int32)[:, None]
            starts = np.arange(0, joint.size + 1, others, dtype=np.int32)
            falls_in = sparse.csc_array(
                (ones[: joint.size], joint.T.ravel(), starts), (others * square, rows)
            )
            halfway = self.showing[mine] @ (falls_in @ weights).reshape(others, self.cells, -1)
            for half, theirs in zip(halfway, levels[one:], strict=True):
                table = self.showing[theirs] @ half.reshape(-1, self.cells, sets)
                tables[mine, theirs], tables[theirs, mine] = table, table.swapaxes(0, 1)
        return tables
