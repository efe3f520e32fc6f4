"""Matrices that are mostly zeros, and indices that are often in order, in their fastest forms."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array

# An array or a sparse array. Use only what they share, such as `@`, `.T` and taking rows.
Matrix = Any
_DENSE_UP_TO = 8_000  # elements; a sparse product's overhead is that of thousands of them


class Entries(NamedTuple):
    """Values at rows and columns. Those at the same place add."""

    rows: Array
    columns: Array
    values: Array

    def matrix(self, height: int, width: int) -> Matrix:
        if height * width > _DENSE_UP_TO:
            return sparse.csr_array((self.values, (self.rows, self.columns)), (height, width))
        flat = np.bincount(self.rows * width + self.columns, self.values, height * width)
        return flat.reshape(height, width).astype(float, copy=False)


def gathered(parts: list[Entries]) -> Entries:
    nothing = Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    return Entries(*(np.concatenate(own, axis=None) for own in zip(nothing, *parts, strict=True)))


def dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray(order="C")


def compact(matrix: Matrix) -> Matrix:
    return dense(matrix) if matrix.shape[0] * matrix.shape[1] <= _DENSE_UP_TO else matrix


def index(indices: Array) -> slice | Array:
    """A slice if the indices are consecutive, since that selects without a copy."""
    if len(indices) and (indices[1:] - indices[:-1] == 1).all():
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices
