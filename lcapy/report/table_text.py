"""Draw a table as text, in Stata's layout."""

from __future__ import annotations

import textwrap
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, zip_longest

from lcapy.report.table_layout import Cell, Column, Grid, Page, Row, spans

PAGE_WIDTH = 78
_STUB_WIDTH = 12
_GAP = 2
_ESTIMATE_WIDTHS = {"estimate": 11, "std_err": 11, "z": 9, "p": 8, "ci_low": 13, "ci_high": 12}


def as_text(page: Page) -> str:
    blocks = [_top(page)]
    if page.grid:
        drawing = _Drawing(page.grid)
        blocks += map(drawing.draw, drawing.panels())
    blocks += [[as_text(part)] for part in page.parts]
    notes = [line for note in page.notes for text in note for line in _wrap(text)]
    if page.grid:
        blocks[-1] += notes
    else:
        blocks.append(notes)
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if block)


def panels(grid: Grid) -> list[range]:
    """Runs of columns that fit across a page."""
    return list(_Drawing(grid).panels())


def _width(text: str) -> int:
    """The columns that a terminal gives to a text."""
    if text.isascii():
        return len(text)
    visible = (letter for letter in text if not unicodedata.combining(letter))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in visible)


def _put(line: str, text: str, end: int) -> str:
    """Add a text that ends at column `end`, or as soon after as there is room."""
    return line + " " * max(end - _width(line) - _width(text), bool(line)) + text if text else line


def _wrap(text: str, indent: int = 0) -> list[str]:
    hanging = " " * (indent or len(text) - len(text.lstrip()))
    return textwrap.wrap(
        text, PAGE_WIDTH, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )


def _top(page: Page) -> list[str]:
    """The title at the left and the facts at the right, or below it if they would collide."""
    title = [line for text in page.title for line in _wrap(text)]
    labels = max([17, *(_width(label) for label, _ in page.facts)])
    values = max([10, *(_width(text) for _, text in page.facts)])
    room = PAGE_WIDTH - (labels + 3 + values)
    facts = [(_put(label, "=", labels + 2), text) for label, text in page.facts]
    if room < 0:
        return title + [
            line for left, text in facts for line in _wrap(f"{left} {text}", labels + 3)
        ]
    aligned = [_put(left, text, labels + 3 + values) or left for left, text in facts]
    if any(_width(line) + _GAP > room for line in title[: len(aligned)]):
        aligned = [""] * len(title) + aligned
    return [
        _put(left, right, PAGE_WIDTH) for left, right in zip_longest(title, aligned, fillvalue="")
    ]


class _Drawing:
    """A grid with its column widths worked out."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.deepest = max((row.depth for row in grid.rows), default=0)
        self.stub = max(_STUB_WIDTH, _width(grid.corner), *map(self._label_width, grid.rows))
        self.is_text = [column.is_text for column in grid.columns]
        self.star = [any(cell.flagged for cell in column.cells) for column in grid.columns]
        self.widths = [self._column_width(column) for column in grid.columns]
        for text, covered in grid.remarks.values():
            self._make_room(covered, _width(text) + _GAP)
        for line in grid.header(grid.every_column):
            for cell, covered in spans(line):
                if grid.columns[covered.start].role != "std_err":  # its heading may overhang
                    self._make_room(covered, _width(cell.text) + 1)

    def _label_width(self, row: Row) -> int:
        flush_right = row.depth == self.deepest == 1
        return _width(row.label) + (0 if flush_right else 2 * row.depth)

    def _column_width(self, column: Column) -> int:
        longest = max((_width(cell.text) for cell in column.cells), default=0)
        star = any(cell.flagged for cell in column.cells)
        if column.role in _ESTIMATE_WIDTHS:
            untested = column.role == "ci_low" and all(c.role != "p" for c in self.grid.columns)
            return max(_ESTIMATE_WIDTHS[column.role] + untested, longest + star + 1)
        return max(longest, _width(column.heading[-1])) + star + _GAP + 1

    def _make_room(self, covered: range, needed: int) -> None:
        self.widths[covered[-1]] += max(0, needed - sum(self.widths[j] for j in covered))

    def panels(self) -> Iterator[range]:
        start = 0
        for j, column in enumerate(self.grid.columns):
            too_wide = self.stub + 2 + sum(self.widths[start : j + 1]) > PAGE_WIDTH
            if too_wide and j > start and not column.role:
                yield range(start, j)
                start = j
        yield range(start, len(self.widths))

    def draw(self, panel: range) -> list[str]:
        body_width = sum(self.widths[j] for j in panel)
        edge = "-" * (self.stub + 2 + body_width)
        rule = "-" * (self.stub + 1) + "+" + "-" * body_width
        lines = [edge]
        header = self.grid.header(panel)
        for cells in header:
            corner = self.grid.corner if cells is header[-1] else ""
            lines.append(self._line(_put("", corner, self.stub), cells, panel, is_header=True))
        lines.append(rule)
        for row in self.grid.rows:
            if row.starts_section:
                lines.append(rule)
            innermost = row.depth == self.deepest
            label = _put("", row.label, self.stub) if innermost else "  " * row.depth + row.label
            lines.append(self._line(label, self.grid.cells(row, panel), panel))
        return [*lines, edge]

    def _line(self, label: str, cells: list[Cell], panel: range, is_header: bool = False) -> str:
        line = _put(label, "|", self.stub + 2)
        edges = list(accumulate((self.widths[j] for j in panel), initial=self.stub + 2))
        for cell, covered in spans(cells, panel.start):
            j, size = covered.start, _width(cell.text)
            left, right = edges[j - panel.start], edges[covered.stop - panel.start]
            role = self.grid.columns[j].role
            if cell.is_remark:
                end = left + _GAP + size
            elif self.is_text[j] and cell.span == 1:
                end = left + _GAP + 1 + size
            elif is_header and role == "std_err":
                end = right + (size - 7) // 2  # centred over the numbers
            elif is_header and cell.span > 1 and not role:
                end = (left + right + size + _GAP) // 2
            else:
                end = right - (is_header and role == "z") - self.star[covered[-1]]
            line = _put(line, cell.text, end) + "*" * cell.flagged
        return line
