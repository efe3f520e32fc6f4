"""All that is needed to turn a frame, fitted or new, into records."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from lcapy.arrays import Array
from lcapy.design import records
from lcapy.design.columns import Column, Level, Reader
from lcapy.design.records import Records
from lcapy.design.responses import Response
from lcapy.design.settings import Settings
from lcapy.design.terms import Terms, variables_in


@dataclass(frozen=True, eq=False)
class Schema:
    """The levels, families and transforms that were learnt from the fitted rows."""

    settings: Settings
    responses: dict[str, Response]
    terms: dict[str, Terms]
    groups: tuple[Level, ...] | None

    def has_proportions(self, nobs: float) -> bool:
        """Whether `freq`, which sums to `nobs`, holds shares of the sample or of each group."""
        return self.settings.freq is not None and nobs < len(self.groups or "1") + 0.5

    def design(self, text: str, reader: Reader, rows: Array | slice, strict: bool) -> Array:
        columns = {name: _at(column, rows) for name, column in variables_in(text, reader).items()}
        return self.terms[text].evaluate(columns, _count(reader, rows), strict)

    def encode(
        self,
        reader: Reader,
        rows: Array | slice = slice(None),
        strict: bool = True,
        responses: Collection[str] | None = None,
        texts: Collection[str] | None = None,
    ) -> Records:
        """Encode some rows: all responses and right-hand sides, or only those that are named.

        An unseen level is an error, or if not `strict`, missing.
        """
        group = None
        if self.settings.group is not None and self.groups is not None:
            column = reader(self.settings.group, "group=", labels=True)
            group = _at(column, rows).coded(self.groups, strict)
        found = Records(_count(reader, rows), group=group)
        for text in self.terms if texts is None else texts:
            if text not in ("0", "1"):
                found.designs[text] = self.design(text, reader, rows, strict)
        for name, response in self.responses.items():
            wanted = responses is None or name in responses
            for rule in response.rules:
                for option, value in rule.columns.items():
                    if isinstance(value, str) and (wanted or value in reader.frame.columns):
                        role = f"named by {option}="
                        found.columns[value] = _at(reader(value, role), rows).numbers(role)
            if wanted:
                self._add_response(found, response, reader, rows, strict)
        return found

    def _add_response(
        self, found: Records, response: Response, reader: Reader, rows: Array | slice, strict: bool
    ) -> None:
        name = response.name
        column = _at(reader(name, "a response", labels=response.levels is not None), rows)
        if all(rule.predictors == "1" and not rule.columns for rule in response.rules):
            found.values[name] = response.encode(column, strict)
            return
        seen = records.seen(name, response.rules, reader)[rows]
        for rule in response.rules:
            seen &= ~np.isnan(found.design(rule.predictors)[:1]).any(axis=0)
        blank = np.nan if column.levels is None else -1
        values = np.where(seen, column.values, blank).astype(column.values.dtype)
        column = Column(name, values, column.levels, column.numeric, column.ordered)
        found.values[name] = response.encode(column, strict)
        found.seen[name] = seen if response.levels is None else found.values[name] >= 0


def _at(column: Column, rows: Array | slice) -> Column:
    return Column(column.name, column.values[rows], column.levels, column.numeric, column.ordered)


def _count(reader: Reader, rows: Array | slice) -> int:
    return len(range(len(reader.frame))[rows]) if isinstance(rows, slice) else len(rows)
