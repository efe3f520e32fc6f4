"""Draw a table as LaTeX, with booktabs rules."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from lcapy.report.table_layout import Cell, Grid, Page, Row
from lcapy.report.table_text import panels

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "phi chi psi omega Delta Sigma"
)
_SYMBOLS = dict(zip("αβγδεζηθικλμνξπρστφχψωΔΣ", _GREEK.split(), strict=True))
_SYMBOLS |= {"≤": "le", "≥": "ge", "≈": "approx", "≠": "ne", "∞": "infty"}
_ESCAPES = str.maketrans(
    {letter: "\\" + letter for letter in "#$%&_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*`"}  # "\\[" and "\\*" are commands
    | {letter: f"${letter}$" for letter in "<>|"}
    | {letter: f"$\\{name}$" for letter, name in _SYMBOLS.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "−": "$-$"}
)
_CAPTION_OUTSIDE_A_FLOAT = r"\expandafter\def\csname @captype\endcsname{table}"  # needs no package
# What runs off the paper is lost with only a line in TeX's log, so a tabular must fit on a page.
_MOST_LINES = 36
_WRAPPER = textwrap.TextWrapper(32, break_long_words=False, break_on_hyphens=False)


def as_latex(page: Page) -> str:
    title = re.sub(r"\.?\n+", ". ", "\n".join(page.title).strip())
    caption = [rf"\caption{{{_escape(title)}}}"] if title else []
    if page.parts or (
        page.grid and len(_pieces(page.grid)) > 1
    ):  # too long for a float, which cannot break across pages
        caption = [_CAPTION_OUTSIDE_A_FLOAT, *caption, r"\nopagebreak"] if caption else []
        return "\n".join([r"\begin{center}", *caption, *_contents(page), r"\end{center}"])
    return "\n".join(
        [r"\begin{table}[htbp]", r"\centering", *caption, *_contents(page), r"\end{table}"]
    )


def _escape(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))


def _contents(page: Page) -> Iterator[str]:
    yield from _body(page)
    for at, part in enumerate(page.parts):
        if at:
            yield r"\par\bigskip"
        for line in part.title:
            yield rf"\textbf{{{_escape(line)}}}\par\nopagebreak\smallskip"
        yield from _contents(part)
    yield from _notes(page)


def _body(page: Page) -> Iterator[str]:
    if page.facts:
        facts = "; ".join(f"{label} = {text}" for label, text in page.facts)
        yield rf"{_escape(facts)}\par\nopagebreak\smallskip"
    if page.grid:
        for at, piece in enumerate(_pieces(page.grid)):
            if at:
                yield r"\par\medskip"
            yield from _tabular(page.grid, *piece)


def _notes(page: Page) -> Iterator[str]:
    for note in page.notes:
        for line in note:
            yield rf"\par\smallskip{{\footnotesize\raggedright {_escape(line)}\par}}"


def _pieces(grid: Grid) -> list[tuple[range, list[Row]]]:
    """The columns and rows of each tabular."""
    narrowed = [row._replace(label=max(_wrapped(row.label), key=len)) for row in grid.rows]
    runs = list(_runs(grid))
    return [(panel, rows) for panel in panels(replace(grid, rows=narrowed)) for rows in runs]


def _runs(grid: Grid) -> Iterator[list[Row]]:
    """Runs of rows that fit down a page, each under the headings of the groups that it is in."""
    heights = {row: _height(grid, row) for row in grid.rows}
    run: list[Row] = []
    groups: list[Row] = []
    for row in grid.rows:
        groups = [own for own in groups if own.depth < row.depth]
        if row.position is None:
            groups.append(row)
        elif sum(heights[own] for own in (*run, row)) > _MOST_LINES and any(map(_has_cells, run)):
            while not _has_cells(run[-1]):
                run.pop()
            yield run
            run = list(groups)
        run.append(row)
    yield run


def _has_cells(row: Row) -> bool:
    return row.position is not None


def _height(grid: Grid, row: Row) -> float:
    texts = [row.label, *(cell.text for cell in grid.cells(row, grid.every_column))]
    return max(len(_wrapped(text)) for text in texts) + row.starts_section / 2


def _wrapped(text: str) -> list[str]:
    return [text] if len(text) <= _WRAPPER.width else _WRAPPER.wrap(text) or [""]


def _tabular(grid: Grid, panel: range, rows: list[Row]) -> Iterator[str]:
    alignment = "".join("l" if grid.columns[j].is_text else "r" for j in panel)
    yield rf"\begin{{tabular}}{{l{alignment}}}"
    yield r"\toprule"
    header = grid.header(panel)
    for cells in header:
        yield _line(_escape(grid.corner) if cells is header[-1] else "", cells)
    yield r"\midrule"
    for at, row in enumerate(rows):
        if at and row.starts_section:
            yield r"\addlinespace"
        yield _line(r"\quad " * row.depth + _stacked(row.label), grid.cells(row, panel))
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _stacked(text: str) -> str:
    lines = [_escape(line) for line in _wrapped(text)]
    if len(lines) == 1:
        return lines[0]
    stacked = r" \tabularnewline ".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}l@{{}}}}{stacked}\end{{tabular}}"


def _line(label: str, cells: list[Cell]) -> str:
    return " & ".join([label, *map(_cell, cells)]) + r" \\"


def _cell(cell: Cell) -> str:
    text = _stacked(cell.text)
    if cell.number is not None:
        text = text.replace("-", "$-$")
    if cell.flagged:
        text += r"\rlap{*}"
    if cell.span > 1:
        return rf"\multicolumn{{{cell.span}}}{{{'l' if cell.is_remark else 'c'}}}{{{text}}}"
    return text
