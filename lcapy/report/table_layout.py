"""Turn a table into headings, rows and cells, which every output format then draws."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from numbers import Integral, Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lcapy.report.table_numbers import number_text

if TYPE_CHECKING:
    from lcapy.report.table import Table

ESTIMATE_COLUMNS = ("estimate", "std_err", "z", "p", "ci_low", "ci_high")
_TEST_FORMATS = {"z": ".2f", "p": ".3f"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Cell(NamedTuple):
    """What one cell shows; `number` is the unrounded value if it is a number."""

    text: str = ""
    number: float | None = None
    flagged: bool = False
    span: int = 1
    is_remark: bool = False


@dataclass
class Column:
    """A heading with one text for each header line; `role` is one of ESTIMATE_COLUMNS, or not."""

    heading: tuple[str, ...]
    cells: list[Cell]
    role: str = ""

    @property
    def is_text(self) -> bool:
        shown = [cell for cell in self.cells if cell.text]
        return bool(shown) and all(cell.number is None for cell in shown)


class Row(NamedTuple):
    """A group heading (no `position`) or a row of the frame, `depth` groups in."""

    label: str
    depth: int
    position: int | None
    starts_section: bool


@dataclass
class Grid:
    """The body of a table; `remarks` gives a row's remark and the blank columns that it covers."""

    corner: str
    columns: list[Column]
    rows: list[Row]
    remarks: dict[int, tuple[str, range]] = field(default_factory=dict)

    @property
    def every_column(self) -> range:
        return range(len(self.columns))

    def header(self, panel: range) -> list[list[Cell]]:
        """The header lines of some columns, with equal neighbouring headings merged."""
        headings = [self.columns[j].heading for j in panel]
        return [
            [
                Cell(stem[-1], span=len(list(run)))
                for stem, run in groupby(heading[: line + 1] for heading in headings)
            ]
            for line in range(max(map(len, headings), default=1))
        ]

    def cells(self, row: Row, panel: range) -> list[Cell]:
        """A row's cells in some columns, with its remark in place."""
        if row.position is None:
            return [Cell()] * len(panel)
        cells = [self.columns[j].cells[row.position] for j in panel]
        text, covered = self.remarks.get(row.position, ("", range(0)))
        if text and covered.start in panel:
            start, stop = covered.start - panel.start, min(covered.stop, panel.stop) - panel.start
            cells[start:stop] = [Cell(text, span=stop - start, is_remark=True)]
        return cells


class Page(NamedTuple):
    """A whole table. The title and each note are lists of lines."""

    title: list[str]
    facts: list[tuple[str, str]]
    grid: Grid | None
    parts: list[Page]
    notes: list[list[str]]


def lay_out(table: Table, digits: int | None = None) -> Page:
    has_grid = not table.parts and len(table.frame.columns) > 0
    return Page(
        title=_lines(table.title),
        facts=[(_plain(label), _plain(text)) for label, text in table.facts],
        grid=_grid(table, digits) if has_grid else None,
        parts=[lay_out(part, digits) for part in table.parts],
        notes=[_lines(note) for note in table.notes if note],
    )


def spans(cells: list[Cell], first: int = 0) -> Iterator[tuple[Cell, range]]:
    """Each cell with the columns that it covers."""
    for cell in cells:
        yield cell, range(first, first + cell.span)
        first += cell.span


def _plain(label: object) -> str:
    """A label as one line of text."""
    return "" if label is None else _CONTROL.sub(" ", str(label))


def _lines(text: object) -> list[str]:
    return [_plain(line) for line in str(text).splitlines()]


def _levels(label: Hashable) -> tuple[Hashable, ...]:
    return label if isinstance(label, tuple) else (label,)


def _grid(table: Table, digits: int | None) -> Grid:
    frame = table.frame
    columns = list(_columns(table, digits))
    remarks, crowded_out = {}, [Cell()] * len(frame)
    for position, text in (table.remarks or {}).items():
        blank = _first_blank_run([column.cells[position] for column in columns])
        if blank:
            remarks[position] = (_plain(text), blank)
        else:
            crowded_out[position] = Cell(_plain(text))
    described = [Cell(_plain(_look_up(table.descriptions, label))) for label in frame.index]
    for heading, cells in (("", crowded_out), ("Description", described)):
        if any(cell.text for cell in cells):
            columns.append(Column((heading,), cells, role="comment"))
    lines = max(len(column.heading) for column in columns)
    for column in columns:
        column.heading = ("",) * (lines - len(column.heading)) + column.heading
    labels = list(frame.index if table.rows is None else table.rows)
    return Grid(_plain(frame.index.name), columns, list(_rows(labels)), remarks)


def _columns(table: Table, digits: int | None) -> Iterator[Column]:
    names = list(table.frame.columns)
    standard = _estimate_headings(table)
    if not set(standard) - set(_TEST_FORMATS) <= set(names):
        standard = {}
    order = [names.index(name) for name in standard if name in names]
    order += [j for j in range(len(names)) if j not in order]
    axis_name = table.frame.columns.name
    for j in order:
        name = names[j]
        cells = _cells(table, j, digits, is_estimate=name in standard)
        if name in standard:
            yield Column(tuple(map(_plain, standard[name])), cells, role=name)
        else:
            heading = _levels(name) if axis_name is None else (axis_name, name)
            yield Column(tuple(map(_plain, heading)), cells)


def _estimate_headings(table: Table) -> dict[str, tuple[str, ...]]:
    interval = (f"[{100 * table.level:.10g}% Conf. Interval]",)
    error = (table.se_label, "Std. Err.") if table.se_label else ("Std. Err.",)
    test = (table.statistic,), (f"P>|{table.statistic}|",)
    headings = (table.estimate_label,), error, *test, interval, interval
    return dict(zip(ESTIMATE_COLUMNS, headings, strict=True))


def _cells(table: Table, j: int, digits: int | None, is_estimate: bool) -> list[Cell]:
    name, values = table.frame.columns[j], table.frame.iloc[:, j]
    column_spec = _look_up(table.formats, name)
    if is_estimate and name in _TEST_FORMATS:
        column_spec, digits = column_spec or _TEST_FORMATS[name], None
    flags = table.flags or ()
    cells = []
    for label, value, missing in zip(values.index, values, values.isna(), strict=True):
        if missing:
            cells.append(Cell())
            continue
        flagged = (label, name) in flags
        if isinstance(value, bool | np.bool_):
            cells.append(Cell("yes" if value else "no", flagged=flagged))
        elif isinstance(value, Real):
            number = int(value) if isinstance(value, Integral) else float(value)
            spec = column_spec or _look_up(table.formats, label)
            cells.append(Cell(number_text(number, spec, digits), number, flagged))
        else:
            cells.append(Cell(_plain(value), flagged=flagged))
    return cells


def _look_up(texts: Mapping[Hashable, str] | None, label: Hashable) -> str | None:
    """The text for a whole label, or else for the innermost of its levels that has one."""
    keys = (label, *reversed(_levels(label)))
    return next((texts[key] for key in keys if key in texts), None) if texts else None


def _first_blank_run(cells: list[Cell]) -> range:
    start = next((j for j, cell in enumerate(cells) if not cell.text), len(cells))
    stop = next((j for j in range(start, len(cells)) if cells[j].text), len(cells))
    return range(start, stop)


def _rows(labels: Sequence[Hashable]) -> Iterator[Row]:
    open_groups: list[str] = []
    for position, label in enumerate(labels):
        *groups, name = [text for text in map(_plain, _levels(label)) if text] or [""]
        starts_section = position > 0 and groups[:1] != open_groups[:1]
        for depth, group in enumerate(groups):
            if groups[: depth + 1] != open_groups[: depth + 1]:
                yield Row(group, depth, None, starts_section)
                starts_section = False
        yield Row(name, len(groups), position, starts_section)
        open_groups = groups
