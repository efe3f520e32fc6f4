"""Merges identical rows, and puts the rest in an order that does not depend on the input's."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from lcapy.arrays import Array


def collapse(columns: Iterable[Array], rows: int) -> tuple[Array, Array]:
    """One row of each pattern, in sorted order, and each row's pattern.

    Only ranks are used, so the order does not change with a column's units either.
    """
    key, span = np.zeros(rows, np.int8), 1
    for column in columns:
        if column.dtype.kind == "f":
            ordered = np.sort(column)
            if ordered[0] == ordered[-1]:
                continue
            if (ordered[1:] > ordered[:-1]).all():
                return _numbered(column)
            column = _numbered(np.where(np.isnan(column), np.inf, column))[1]
        low = int(column.min())
        radix = int(column.max()) - low + 1
        if span * radix >= 2**62:
            first, key = _numbered(key)
            span = len(first)
            if span == rows:
                return first, key
        largest = min(span * radix + abs(low), 2**62)
        key = key.astype(np.min_scalar_type(-largest - 1), copy=False)  # narrow sums are faster
        key *= radix
        key += column
        if low:
            key -= low
        span *= radix
    return _numbered(key)


def _numbered(values: Array) -> tuple[Array, Array]:
    order, ordered = _sorted(values)
    new = np.ones(len(values), bool)
    new[1:] = ordered[1:] != ordered[:-1]
    del ordered
    rank = np.empty(len(values), np.int64)
    rank[order] = np.cumsum(new) - 1
    return order[new], rank


def _sorted(values: Array) -> tuple[Array, Array]:
    """The order that sorts floats or keys from 0, and the values in that order."""
    bits = len(values).bit_length()
    if values.dtype.kind == "f" or int(values.max(initial=0)).bit_length() + bits > 63:
        order = np.argsort(values)
        return order, values[order]
    # Sorting is three times as fast as argsort, so each key carries its row in its low bits.
    packed = np.left_shift(values, bits, dtype=np.int64)
    packed |= np.arange(len(values))
    packed.sort()
    order = packed & ((1 << bits) - 1)
    packed >>= bits
    return order, packed
