"""Draw a table as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from lcapy.report.table_layout import Cell, Grid, Page

_MARKUP = re.compile(r"[\\`*_\[\]<>|$~&#^@]")
_LIST_MARKER = re.compile(r"^(\d*)([-+=.)])")


def as_markdown(page: Page) -> str:
    return "\n\n".join(_blocks(page))


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text.strip())


def _paragraph(text: str) -> str:
    return _LIST_MARKER.sub(r"\1\\\2", _escape(text))


def _blocks(page: Page) -> Iterator[str]:
    yield from (f"**{_escape(line)}**" for line in page.title if line)
    if page.facts:
        yield "\n".join(f"- {_paragraph(label)} = {_escape(text)}" for label, text in page.facts)
    if page.grid:
        yield "\n".join(_grid(page.grid))
    for part in page.parts:
        yield from _blocks(part)
    yield from (_paragraph(line) for note in page.notes for line in note if line)


def _grid(grid: Grid) -> Iterator[str]:
    yield _line(_escape(grid.corner), _headings(grid))
    yield _line(":--", (":--" if column.is_text else "--:" for column in grid.columns))
    for row in grid.rows:
        label = _escape(row.label)
        if row.position is None and not row.depth:
            label = f"**{label}**"
        yield _line("&emsp;" * row.depth + label, _texts(grid.cells(row, grid.every_column)))


def _headings(grid: Grid) -> Iterator[str]:
    """Markdown has one header line and no merged cells."""
    for column in grid.columns:
        heading = " ".join(filter(None, column.heading))
        if column.role == "ci_low":
            heading = heading.rpartition(" ")[0]
        elif column.role == "ci_high":
            heading = heading.rpartition(" ")[2]
        yield _escape(heading)


def _texts(cells: list[Cell]) -> Iterator[str]:
    for cell in cells:
        yield _escape(cell.text + "*" * cell.flagged)
        yield from [""] * (cell.span - 1)


def _line(label: str, texts: Iterable[str]) -> str:
    return f"| {' | '.join([label, *texts])} |"
