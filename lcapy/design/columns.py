"""Reads one column as researchers have it: numbers, labels, and what counts as missing."""

from __future__ import annotations

import numbers
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from lcapy import limits
from lcapy.arrays import Array
from lcapy.design import frames
from lcapy.errors import DataError, Diagnostic, listing, suggest
from lcapy.families.numerics import holds

Level = str | float | bool
MissingCodes = Sequence[Any] | Mapping[str, Sequence[Any]]

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.IGNORECASE)
_INVISIBLE = re.compile("[\x00\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_LARGEST = 1e100  # its square must not overflow; Stata stores missing values as 9e307
_LARGEST_EXACT = 2**53  # beyond it, neighbouring whole numbers are one float
_NUMBER_LIKE = re.compile(r"[^\w]*\d[\d.,'/:\s-]*[^\w]*")


def label(level: object) -> str:
    """A level as it is printed and written in a parameter's name."""
    if not isinstance(level, float):
        return str(level)
    return f"{level:.0f}" if 1e15 <= abs(level) <= _LARGEST_EXACT else f"{level:.15g}"


def compact(codes: Array, levels: int) -> Array:
    return codes.astype(np.int8 if levels < 128 else np.int32, copy=False)


@dataclass(frozen=True, eq=False)
class Column:
    """Either `values` as floats with NaN, or with `levels`, codes into them with -1 for missing.

    Numbers with few distinct values are held as codes too, which takes an eighth of the memory.
    """

    name: str
    values: Array
    levels: tuple[Level, ...] | None = None
    numeric: bool = True
    ordered: bool = True

    @property
    def missing(self) -> Array:
        return np.isnan(self.values) if self.levels is None else self.values < 0

    def numbers(self, why: str) -> Array:
        if self.levels is None:
            return self.values
        words = [level for level in self.levels if isinstance(level, str)]
        if words:
            raise DataError(
                f"Column {self.name!r} must hold numbers ({why}), but it has the labels "
                f"{listing(map(repr, words))}. Recode it, or list missing codes in na_values=."
            )
        return np.array([*self.levels, np.nan], float)[self.values]

    def take(self, rows: Array | slice) -> Column:
        """Some rows, with only the levels that they have."""
        values = self.values[rows]
        if self.levels is None:
            return _from_floats(self.name, values)
        present = _present(values, len(self.levels))
        if present.all():
            return Column(self.name, values, self.levels, self.numeric, self.ordered)
        recode = np.append(np.where(present, np.cumsum(present) - 1, -1), -1).astype(values.dtype)
        levels = tuple(level for level, kept in zip(self.levels, present, strict=True) if kept)
        return replace(self, values=recode[values], levels=levels)

    def coded(self, levels: Sequence[Level], strict: bool = True) -> Array:
        """Codes into `levels`. Any other value is an error, or if not `strict`, missing."""
        if self.levels == tuple(levels):
            return self.values
        own = self if self.levels is not None else _factorized(self.name, self.values)
        assert own.levels is not None
        known: dict[Any, int] = {}
        for key in (lambda level: _tidy(label(level)).casefold(), label, lambda level: level):
            known.update({key(level): code for code, level in enumerate(levels)})
        recode = np.array(
            [
                known.get(v, known.get(label(v), known.get(_tidy(label(v)).casefold(), -1)))
                for v in own.levels
            ]
            + [-1]
        )
        unseen = np.flatnonzero((recode[:-1] < 0) & _present(own.values, len(own.levels)))
        if strict and len(unseen):
            raise DataError(
                f"Column {self.name!r} has "
                f"{listing(repr(label(own.levels[at])) for at in unseen)}, "
                f"which the model's levels ({listing(map(label, levels), 12)}) do not include. "
                "Recode those values or make them missing."
            )
        return compact(recode, len(levels))[own.values]


def _present(codes: Array, levels: int) -> Array:
    if levels <= 8:
        return np.array([(codes == code).any() for code in range(levels)], bool)
    return np.bincount(codes + np.intp(1), minlength=levels + 1)[1:] > 0


class Reader:
    """Reads a frame's columns once each, and collects what it had to mend."""

    def __init__(self, frame: pd.DataFrame, na_values: MissingCodes = ()) -> None:
        self.frame, self.na_values = frame, na_values
        self.columns: dict[str, Column] = {}
        self.text: set[str] = set()  # the columns of labels that are not declared Categoricals
        self._merged: dict[str, list[str]] = {}

    @property
    def findings(self) -> list[Diagnostic]:
        if not self._merged:
            return []
        places = [f"{how} in {listing(names, 40)}" for how, names in self._merged.items()]
        message = (
            f"Labels that differ only in case or spacing were merged: {'; '.join(places)}. "
            "Correct the spellings, or to keep case, make the column a Categorical."
        )
        return [Diagnostic("labels_merged", message)]

    def __call__(self, name: str, role: str, labels: bool = False) -> Column:
        """The column. With `labels`, numbers and words may be mixed in it."""
        if name not in self.columns:
            codes = self.na_values
            codes = codes.get(name, ()) if isinstance(codes, Mapping) else codes
            source = frames.series(self.frame, name, role)
            self.columns[name] = self._read(name, source, codes, labels)
        return self.columns[name]

    def _read(self, name: str, source: pd.Series, codes: Sequence[Any], labels: bool) -> Column:
        absent = {_parse(code) for code in codes}
        stated = np.array([code for code in absent if isinstance(code, float)])
        with np.errstate(all="ignore"):
            single = stated.astype(np.float32).astype(float)
        absent.update(single[holds(single, stated)].tolist())
        dtype = source.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            absent |= self._labels_of(name, absent)
            found = self._from_labels(
                name, source.array.codes, dtype.categories, absent, True, True
            )
            return replace(found, numeric=False, ordered=bool(dtype.ordered) or found.numeric)
        if dtype.kind in "mMc":
            raise DataError(
                f"Column {name!r} holds {dtype} values such as {listing(source.dropna().head(1))}. "
                "Convert it to real numbers first, such as days since a reference date."
            )
        if dtype.kind not in "iuf":
            try:
                indices, distinct = pd.factorize(source)
            except TypeError as error:
                raise DataError(f"Column {name!r} must hold numbers or labels: {error}.") from None
            return self._from_labels(name, indices, distinct, absent, False, labels)
        if isinstance(dtype, np.dtype) and dtype.kind != "f" and not absent and len(source):
            whole = source.to_numpy()
            low, high = int(whole.min()), int(whole.max())
            if _is_narrow(low, high):
                return _from_whole(name, whole, low, high)
        values = source.to_numpy(dtype=float, na_value=np.nan)
        huge = labels and dtype.kind != "f" and (np.abs(values) >= _LARGEST_EXACT).any()
        if huge and pd.Series(values).nunique() < source.nunique():
            raise DataError(
                f"Column {name!r} holds codes too long to tell apart as numbers, such as "
                f"{source.max()}. Recode them to smaller numbers."
            )
        numeric_codes = [code for code in absent if isinstance(code, float)]
        if numeric_codes:
            values = np.where(np.isin(values, numeric_codes), np.nan, values)
        return _from_floats(name, values)

    def _labels_of(self, name: str, codes: set[Any]) -> set[str]:
        """The words that `read` put in place of these codes."""
        if not codes or not isinstance(stored := self.frame.attrs.get("codes"), Mapping):
            return set()
        found = (_parse(text) for text, own in stored.get(name, {}).items() if _parse(own) in codes)
        return {text for text in found if isinstance(text, str)}

    def _from_labels(
        self,
        name: str,
        indices: Array,
        distinct: Any,
        absent: set[Any],
        declared: bool,
        labels: bool,
    ) -> Column:
        raw = list(distinct)
        parsed = [_parse(value) for value in raw]
        for value in parsed:
            if not (declared or value is None or isinstance(value, str | float | bool)):
                raise DataError(
                    f"Column {name!r} holds values such as {value!r}, which are neither numbers "
                    "nor labels. Convert it first."
                )
        parsed = [None if value in absent else value for value in parsed]
        if not declared:
            parsed = _without_other_cases(parsed, absent)
        words = [value for value in parsed if isinstance(value, str)]
        if not labels:
            _refuse_broken_numbers(name, words, sum(isinstance(v, float) for v in parsed))
        if not (declared or words or any(isinstance(value, bool) for value in parsed)):
            table = np.array([np.nan if v is None else v for v in [*parsed, None]], float)
            return _from_floats(name, table[indices])
        if words or not all(v is None or isinstance(v, float | bool) for v in parsed):
            parsed = [None if value is None else label(value) for value in parsed]
        counts = np.bincount(indices + np.intp(1), minlength=len(raw) + 1)[1:]
        if words and not declared:
            parsed = _merge_case(parsed, counts)
            self.text.add(name)
        self._note_merged(name, raw, parsed, counts)
        levels = list(dict.fromkeys(value for value in parsed if value is not None))
        if not declared:
            levels.sort(key=_natural_order)
        code_of = {level: code for code, level in enumerate(levels)}
        recode = compact(np.array([code_of.get(v, -1) for v in [*parsed, None]]), len(levels))
        numeric = not any(isinstance(level, str) for level in levels)
        return Column(name, recode[indices], tuple(levels), numeric, numeric).take(slice(None))

    def _note_merged(self, name: str, raw: list[Any], parsed: list[Any], counts: Array) -> None:
        spellings: dict[str, list[str]] = {}
        for original, value, count in zip(raw, parsed, counts, strict=True):
            if isinstance(value, str) and count:
                spellings.setdefault(value, []).append(repr(original))
        for value, own in sorted(spellings.items()):
            if len(own) > 1:
                how = f"{' and '.join(sorted(own))} as {value!r}"
                self._merged.setdefault(how, []).append(repr(name))


def _parse(value: Any) -> Any:
    """A cell as None, a bool, a float or trimmed text, where it is one of those."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Real | Decimal):
        return None if value != value else float(value)
    if not isinstance(value, str):
        return value
    text = _tidy(value)
    number = text.replace("\N{MINUS SIGN}", "-")
    return float(number) if _NUMBER.fullmatch(number) else text or None


def _tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def _natural_order(level: Level) -> Any:
    if not isinstance(level, str):
        return level
    pieces = re.split(r"([0-9]{1,18})", level.casefold())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], level


def _without_other_cases(values: list[Any], absent: set[Any]) -> list[Any]:
    """Labels that would be merged with a missing code are missing too."""
    codes = {code.casefold() for code in absent if isinstance(code, str)}
    kept = [None if isinstance(v, str) and v.casefold() in codes else v for v in values]
    return kept if any(value is not None for value in kept) else values


def _merge_case(labels: list[Any], counts: Array) -> list[Any]:
    """Give labels that differ only in case their commonest spelling, unless one label is left."""
    totals: dict[str, int] = {}
    for text, count in zip(labels, counts, strict=True):
        if text is not None:
            totals[text] = totals.get(text, 0) + count
    spelling = {text.casefold(): text for text in sorted(totals, key=lambda t: (totals[t], t))}
    return labels if len(spelling) < 2 else [text and spelling[text.casefold()] for text in labels]


def _refuse_broken_numbers(name: str, words: list[str], numbers_seen: int) -> None:
    """Numbers with a stray word or a local format among them must not turn into categories."""
    many = len(words) + numbers_seen > 10
    unit = re.sub(r".*\d", "", words[0], flags=re.DOTALL) if words else ""  # as in "70 kg"
    formatted = [word for word in words if _NUMBER_LIKE.fullmatch(word.removesuffix(unit))]
    broken = [word for word in formatted if re.search(r"\d,\d+$", word) and "-" not in word[1:]]
    if many and 2 * (len(formatted) + numbers_seen) > len(words) + numbers_seen:
        broken = words
    elif numbers_seen > 1:
        broken += [word for word in words if not re.search(r"\d", word)]
    if broken:
        raise DataError(
            f"Column {name!r} looks numeric, but {listing(map(repr, broken), 3)} cannot be read as "
            "a number without guessing. List missing codes in na_values=, drop any row of units or "
            'totals, convert the column (lc.read takes decimal="," and thousands=), or make it a '
            "Categorical if these are labels."
        )


def _is_narrow(low: float, high: float) -> bool:
    """Whether every whole number from `low` to `high` could be a level."""
    return 0 <= high - low < limits.LEVELS and max(high, -low) < _LARGEST_EXACT


def _from_whole(name: str, values: Array, low: int, high: int) -> Column:
    """Whole numbers whose extremes are `low` and `high`, with `low - 1` for missing."""
    codes = (values - values.dtype.type(low)).astype(np.int8, copy=False)
    found = Column(name, codes, tuple(map(float, range(low, high + 1))))
    return found if high - low < 2 else found.take(slice(None))


def _from_floats(name: str, values: Array) -> Column:
    low = float(np.fmin.reduce(values, initial=np.inf))
    high = float(np.fmax.reduce(values, initial=-np.inf))
    if _is_narrow(low, high) and low.is_integer() and high.is_integer():
        filled = np.fmax(values, low - 1)
        if (np.rint(filled) == filled).all():
            return _from_whole(name, filled, int(low), int(high))
    if max(high, -low) > _LARGEST:
        huge = np.abs(values) > _LARGEST
        raise DataError(
            f"Column {name!r} holds {values[huge][0]:g} in {huge.sum():,} row(s), which is too "
            "large to fit. Correct those values, or list them in na_values=."
        )
    if len(pd.unique(values[:500])) > limits.LEVELS + 1:
        return Column(name, values)
    found = _factorized(name, values)
    levels = found.levels or ()
    if len(levels) > limits.LEVELS:
        return Column(name, values)
    printed = pd.Index([float(label(level)) for level in levels])
    if printed.is_unique:
        return found
    # 0.1 + 0.2 and 0.3 are one level, and would otherwise be two with one name.
    merged = np.where(printed.duplicated(keep=False), printed, levels)
    return _factorized(name, np.append(merged, np.nan)[found.values])


def _factorized(name: str, values: Array) -> Column:
    codes, distinct = pd.factorize(values + 0.0, sort=True)  # adding zero turns -0.0 into 0.0
    return Column(name, compact(codes, len(distinct)), tuple(distinct.tolist()))


def missing_codes(na_values: Any, frame: pd.DataFrame) -> MissingCodes:
    """`na_values` as a tuple of codes, or a mapping from columns to such tuples."""
    if isinstance(na_values, Mapping):
        na_values = {str(name): codes for name, codes in na_values.items()}
        for name in na_values:
            if name not in frame.columns:
                raise DataError(
                    f"na_values names no column {name!r}.{suggest(name, frame.columns)}"
                )
        return {name: tuple(missing_codes(codes, frame)) for name, codes in na_values.items()}
    if na_values is None:
        return ()
    codes = na_values if pd.api.types.is_list_like(na_values) else [na_values]
    parsed = tuple(_parse(code) for code in codes)
    if not all(code is None or isinstance(code, str | float | bool) for code in parsed):
        raise DataError(f"na_values must list numbers or labels, not {na_values!r}.")
    return parsed
