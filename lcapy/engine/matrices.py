"""Matrices that are mostly zeros, and indices that are often in order, in their fastest forms."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array

# An array or a sparse array. Use only what they share, such as `@`, `.T` and taking rows.
Matrix = Any
_DENSE_UP_TO = 8_000  # elements; a sparse product's overhead is that of thousands of them
_FEW_ROWS = 40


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
    """The dense form of a matrix that is small, or too full for sparse products to be quicker."""
    size = matrix.shape[0] * matrix.shape[1]
    return dense(matrix) if size <= _DENSE_UP_TO or 10 * matrix.size > size else matrix


def rows_in_use(matrix: Array) -> slice | Array:
    """The rows that are not all zero; or every row, if leaving the others out would save little."""
    if len(matrix) < _FEW_ROWS or 2 * np.count_nonzero(matrix[:, :8].any(axis=1)) > len(matrix):
        return slice(None)
    used = np.flatnonzero(matrix.any(axis=1))
    return used if 3 * len(used) < 2 * len(matrix) else slice(None)


def gram(matrix: Array) -> Array:
    """The matrix times its transpose."""
    used = rows_in_use(matrix)
    if isinstance(used, slice):
        return np.asarray(np.dot(matrix, matrix.T))
    found, own = np.zeros((len(matrix), len(matrix))), matrix[used]
    found[np.ix_(used, used)] = np.dot(own, own.T)
    return found


def index(indices: Array) -> slice | Array:
    """A slice if the indices are consecutive, since that selects without a copy."""
    if len(indices) and (indices[1:] - indices[:-1] == 1).all():
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices
