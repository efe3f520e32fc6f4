"""The arrays that a model reads from a frame."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from lcapy.arrays import Array
from lcapy.design.columns import Reader
from lcapy.design.plan import SHIFTS, Rule
from lcapy.design.terms import variables_in
from lcapy.errors import DataError, listing

_NEEDED_IN_EVERY_ROW = ("trials", "event", "entry", *SHIFTS)


@dataclass(frozen=True, eq=False)
class Records:
    """Rows of encoded data.

    Attributes
    ----------
    values
        Each response, as floats with NaN or as codes with -1.
    designs
        Each right-hand side's design by its text, (terms, rows), NaN where a predictor is missing.
    columns
        Columns named by options, such as an exposure.
    seen
        Where a response has all that it needs, for those that need more than their own value.
    """

    rows: int
    values: dict[str, Array] = field(default_factory=dict)
    designs: dict[str, Array] = field(default_factory=dict)
    columns: dict[str, Array] = field(default_factory=dict)
    seen: dict[str, Array] = field(default_factory=dict)
    group: Array | None = None

    def take(self, rows: Array | slice) -> Records:
        def each(arrays: Mapping[str, Array]) -> dict[str, Array]:
            if isinstance(rows, slice):
                return {name: array[..., rows] for name, array in arrays.items()}
            return {name: array.take(rows, axis=-1) for name, array in arrays.items()}

        count = len(range(self.rows)[rows]) if isinstance(rows, slice) else len(rows)
        group = None if self.group is None else self.group[rows]
        return Records(
            count, each(self.values), each(self.designs), each(self.columns), each(self.seen), group
        )

    def arrays(self) -> Iterator[Array]:
        if self.group is not None:
            yield self.group
        yield from self.values.values()
        yield from (row for design in self.designs.values() for row in design)
        yield from self.columns.values()
        yield from self.seen.values()

    def design(self, text: str) -> Array:
        if text in ("0", "1"):
            return np.ones((int(text), self.rows))
        return self.designs[text]

    def in_group(self, group: int | None) -> Array:
        return np.ones(self.rows, bool) if group is None else np.asarray(self.group == group)

    def observed(self, name: str) -> Array:
        if name in self.seen:
            return self.seen[name]
        values = self.values[name]
        return ~np.isnan(values) if values.dtype.kind == "f" else values >= 0

    def extras(self, options: Mapping[str, str | float]) -> dict[str, Array]:
        """A rule's column options as arrays, leaving out any whose column is absent."""
        return {
            option: self.columns[value] if isinstance(value, str) else np.full(self.rows, value)
            for option, value in options.items()
            if not isinstance(value, str) or value in self.columns
        }

    def offset(self, options: Mapping[str, str | float]) -> Array | None:
        extras = self.extras({key: options[key] for key in SHIFTS if key in options})
        if "exposure" in extras:
            if (bad := extras["exposure"] <= 0).any():
                raise DataError(
                    f"The exposure {options['exposure']!r} must be positive, but it has "
                    f"{listing(np.unique(extras['exposure'][bad]).tolist())}. Drop those rows."
                )
            extras["exposure"] = np.log(extras["exposure"])
        return np.sum(list(extras.values()), axis=0) if extras else None


def needs(rules: Iterable[Rule], reader: Reader) -> list[str]:
    """The columns without which a row says nothing about a response."""
    names: list[str] = []
    for rule in rules:
        if rule.predictors not in ("0", "1"):
            names += variables_in(rule.predictors, reader)
        for option, value in rule.columns.items():
            if isinstance(value, str):
                reader(value, f"named by {option}=")
                names += [value] if option in _NEEDED_IN_EVERY_ROW else []
    return list(dict.fromkeys(names))


def has_value(name: str, rules: Iterable[Rule], reader: Reader) -> Array:
    """Where a response, or the upper end of its interval, is not missing."""
    labels = any("levels" in rule.options or _has_labels(rule) for rule in rules)
    found = ~reader(name, "a response", labels).missing
    for rule in rules:
        if isinstance(upper := rule.options.get("upper"), str):
            found |= ~reader(upper, "named by upper=").missing
    return found


def seen(name: str, rules: Iterable[Rule], reader: Reader) -> Array:
    found = has_value(name, rules, reader)
    for column in needs(rules, reader):
        found &= ~reader.columns[column].missing
    return found


def _has_labels(rule: Rule) -> bool:
    return rule.options.get("family") in ("categorical", "mlogit", "multinomial")
