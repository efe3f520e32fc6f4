"""Values that can be fitted, but that are probably not answers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from lcapy.arrays import Array
from lcapy.design.columns import Column, Reader, label
from lcapy.design.responses import MOST_SCALE_POINTS, Response, stated_family
from lcapy.errors import Diagnostic, listing

_CODES = [7, 8, 9, 66, 77, 88, 96, 97, 98, 99, 666, 777, 888, *range(995, 1000), 7777, 8888]
_CODES += [*range(9995, 10_000), 99_998, 99_999, 999_998, 999_999, 9_999_999, 99_999_999]
_SENTINELS = frozenset(map(float, [*_CODES, *(-code for code in _CODES), *range(-6, 0)]))
_MISSING_WORDS = frozenset({"nan", "na", "n/a", "#n/a", "<na>", "null", ".", "?", "-", "missing"})
_COUNTS = ("poisson", "nbinomial", "binomial")
_ENOUGH_ROWS = 30  # to tell an odd row or a running number from chance


def examine(
    reader: Reader,
    responses: Mapping[str, Response],
    fitted: Mapping[str, Column],
    freq: Array | None,
) -> list[Diagnostic]:
    """At most one finding, on all the responses and predictors, given their `fitted` values."""
    holders: dict[tuple[float | str, ...], list[str]] = {}
    for name, column in fitted.items():
        if name in reader.text:
            found: tuple[float | str, ...] = _odd_labels(column)
        else:
            found = _odd_numbers(column, _is_scale(column, responses.get(name)))
        if found:
            holders.setdefault(found, []).append(name)
    sentences = [
        *_missing_codes(holders),
        *_heading_row(reader, [name for name in responses if name in reader.text], freq),
        *_running_numbers(responses, fitted),
    ]
    return [Diagnostic("suspicious_code", " ".join(sentences))] if sentences else []


def _missing_codes(holders: Mapping[tuple[float | str, ...], list[str]]) -> list[str]:
    def written(codes: tuple[float | str, ...]) -> str:
        return ", ".join(repr(code) if isinstance(code, str) else label(code) for code in codes)

    if not holders:
        return []
    places = [
        f"{written(own)} in {listing(map(repr, names), 40)}" for own, names in holders.items()
    ]
    every = tuple(dict.fromkeys(code for own in holders for code in own))
    return [
        f"Values that look like missing codes were fitted as real values: {'; '.join(places)}. "
        f"If they mean missing, pass na_values=[{written(every)}], or a dict of codes by column."
    ]


def _is_scale(column: Column, response: Response | None) -> bool:
    few = column.levels is not None and len(column.levels) <= MOST_SCALE_POINTS
    return few and response is not None and response.families[-1].name not in _COUNTS


def _odd_labels(column: Column) -> tuple[str, ...]:
    long_codes = {label(code) for code in _SENTINELS if code < 0 or code > 9}
    labels = map(label, column.levels or ())
    return tuple(own for own in labels if own.casefold() in _MISSING_WORDS or own in long_codes)


def _odd_numbers(column: Column, scale: bool) -> tuple[float, ...]:
    """Usual missing-value codes that stand far from all other values.

    Single digits count only for a `scale` of categories, since a count may well reach them.
    """
    values: Any = column.values if column.levels is None else column.levels
    if column.levels is None:
        extremes = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    elif values and all(isinstance(level, float) for level in values):
        extremes = min(values), max(values)
    else:
        return ()
    if _SENTINELS.isdisjoint(extremes):
        return ()
    distinct = np.unique(values)
    distinct = distinct[~np.isnan(distinct)]
    usual = distinct[~np.isin(distinct, list(_SENTINELS))]
    if len(usual) < 2:
        return ()
    low, high = usual[0], usual[-1]
    for value in distinct[distinct > high]:  # a scale may run on through 7, 8 and 9
        high = value if value - high <= 1 else high
    for value in distinct[distinct < low][::-1]:
        low = value if low - value <= 1 else low
    gap = np.maximum(low - distinct, distinct - high)
    far = (gap >= max(high - low, 3)) & (scale | (np.abs(distinct) > 9))
    negative = (distinct < 0) & (gap > 1) & (low >= 0) & ~np.isin(-distinct, distinct[distinct < 9])
    return tuple(distinct[far | negative].tolist())


def _heading_row(reader: Reader, names: list[str], freq: Array | None) -> list[str]:
    """A row of question texts, units or totals has a label of its own in nearly every item."""
    if len(names) < 2 or len(reader.frame) < _ENOUGH_ROWS:
        return []
    lone = []
    for name in names:
        codes = reader.columns[name].values
        once = np.flatnonzero(np.bincount(codes + np.intp(1))[1:] == 1)
        lone.append(np.flatnonzero(np.isin(codes, once)))
    rows, items = np.unique(np.concatenate(lone), return_counts=True)
    rows = rows[(items > 0.75 * len(names)) & (True if freq is None else freq[rows] == 1)]
    if not len(rows):
        return []
    return [
        f"Row {listing(rows + 1)} (counting from 1) has labels that no other row has, "
        f"in {listing(map(repr, names))}. If it holds headings, units or totals, drop it."
    ]


def _running_numbers(responses: Mapping[str, Response], fitted: Mapping[str, Column]) -> list[str]:
    names = [
        repr(name)
        for name, response in responses.items()
        if response.levels is None
        and stated_family(response.rules[0]) is None
        and _counts_rows(fitted[name].numbers("a response"))
    ]
    if not names:
        return []
    return [
        f"The response {listing(names)} numbers the rows, as an identifier does. Leave it out, "
        "or state its family= if it is meant."
    ]


def _counts_rows(values: Array) -> bool:
    if len(values) < _ENOUGH_ROWS or np.ptp(values) != len(values) - 1:
        return False
    return bool((np.diff(np.sort(values)) == 1).all())
