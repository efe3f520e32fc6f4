"""Draw a table as LaTeX, with booktabs rules."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lcapy.report.table_layout import Cell, Grid, Page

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


def as_latex(page: Page) -> str:
    title = re.sub(r"\.?\n+", ". ", "\n".join(page.title).strip())
    caption = [rf"\caption{{{_escape(title)}}}"] if title else []
    if page.parts:  # too long for a float, which cannot break across pages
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
        yield from _tabular(page.grid)


def _notes(page: Page) -> Iterator[str]:
    for note in page.notes:
        for line in note:
            yield rf"\par\smallskip{{\footnotesize\raggedright {_escape(line)}\par}}"


def _tabular(grid: Grid) -> Iterator[str]:
    alignment = "".join("l" if column.is_text else "r" for column in grid.columns)
    yield rf"\begin{{tabular}}{{l{alignment}}}"
    yield r"\toprule"
    header = grid.header(grid.every_column)
    for cells in header:
        yield _line(_escape(grid.corner) if cells is header[-1] else "", cells)
    yield r"\midrule"
    for row in grid.rows:
        if row.starts_section:
            yield r"\addlinespace"
        label = r"\quad " * row.depth + _escape(row.label)
        yield _line(label, grid.cells(row, grid.every_column))
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _line(label: str, cells: list[Cell]) -> str:
    return " & ".join([label, *map(_cell, cells)]) + r" \\"


def _cell(cell: Cell) -> str:
    text = _escape(cell.text)
    if cell.number is not None:
        text = text.replace("-", "$-$")
    if cell.flagged:
        text += r"\rlap{*}"
    if cell.span > 1:
        return rf"\multicolumn{{{cell.span}}}{{{'l' if cell.is_remark else 'c'}}}{{{text}}}"
    return text
