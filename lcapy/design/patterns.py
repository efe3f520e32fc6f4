"""Merges identical rows, and puts the rest in an order that does not depend on the input's."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from lcapy.arrays import Array


def collapse(columns: Iterable[Array], rows: int) -> tuple[Array, Array]:
    """One row of each pattern, in sorted order, and each row's pattern.

    Only ranks are used, so the order does not change with a column's units either.
    """
    key, span = np.zeros(rows, np.int64), 1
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
        key *= radix
        key += column
        if low:
            key -= low
        span *= radix
    return _numbered(key)


def _numbered(values: Array) -> tuple[Array, Array]:
    order = np.argsort(values)
    ordered = values[order]
    new = np.ones(len(values), bool)
    new[1:] = ordered[1:] != ordered[:-1]
    del ordered
    rank = np.empty(len(values), np.int64)
    rank[order] = np.cumsum(new) - 1
    return order[new], rank
