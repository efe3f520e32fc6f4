"""Draw a table as HTML."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from lcapy.report.table_layout import Cell, Grid, Page, spans

# No colour is named, so the table suits any theme. The class is doubled to outrank Jupyter's rules.
_STYLE = """<style>
& {display: table; margin: .5em 0 1em; font-variant-numeric: tabular-nums}
& table {border-collapse: collapse; border: 0; margin: 0; table-layout: auto}
& table {color: inherit; font-size: inherit}
& table tr, & table tbody tr:nth-child(n) {background: none; border: 0}
& table th, & table td {border: 0; padding: .2em .7em; text-align: right; white-space: nowrap}
& table th {font-weight: 600; vertical-align: bottom}
& table tbody th {font-weight: normal; text-align: left}
& table tbody .lc-group {font-weight: 600}
& table .lc-text {text-align: left}
& table .lc-span {text-align: center}
& table .lc-remark {text-align: left; font-style: italic; opacity: .8}
& .lc-grid {border-top: 2px solid; border-bottom: 2px solid; min-width: 100%}
& .lc-grid thead {border-bottom: 1px solid}
& .lc-grid tbody tr.lc-section {border-top: 1px solid rgba(128, 128, 128, .5)}
& .lc-top {display: flex; justify-content: space-between; gap: 2em; margin-bottom: .4em}
& .lc-title {font-weight: 600}
& table.lc-facts td {padding: 0 0 0 1em; white-space: normal; max-width: 36em}
& .lc-note {width: 0; min-width: max(100%, 24em); margin-top: .4em; font-size: .9em}
& .lc-note {white-space: pre-wrap; text-align: left}
& .lc-warning {font-size: 1em; font-weight: 600; border-left: 4px solid; padding-left: .6em}
& .lc-star {display: inline-block; width: 0}
& .lc-part {margin: 1em 0}
</style>""".replace("&", ".lcapy.lcapy")


def as_html(page: Page) -> str:
    body = "\n".join(_page(page))
    document = f'<div class="lcapy tex2jax_ignore mathjax_ignore">\n{_STYLE}\n{body}\n</div>'
    # A fragment cannot declare its encoding, so it stays within ASCII.
    return document.encode("ascii", "xmlcharrefreplace").decode()


def _escape(text: str) -> str:
    # Math renderers that disregard the ignore classes still never match across elements.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))


def _page(page: Page) -> Iterator[str]:
    if page.title or page.facts:
        title = "<br>".join(map(_escape, page.title))
        yield f'<div class="lc-top"><div class="lc-title">{title}</div>'
        if page.facts:
            yield '<table class="lc-facts">'
            for label, text in page.facts:
                yield f'<tr><td class="lc-text">{_escape(label)}</td><td>{_escape(text)}</td></tr>'
            yield "</table>"
        yield "</div>"
    if page.grid:
        yield from _grid(page.grid)
    for part in page.parts:
        yield from ('<div class="lc-part">', *_page(part), "</div>")
    for note in page.notes:
        kind = "lc-note lc-warning" if "".join(note).startswith("Warning") else "lc-note"
        yield f'<div class="{kind}">{"<br>".join(map(_escape, note))}</div>'


def _grid(grid: Grid) -> Iterator[str]:
    is_text = [column.is_text for column in grid.columns]

    def tags(tag: str, cells: list[Cell]) -> str:
        return "".join(_cell(tag, cell, is_text[covered.start]) for cell, covered in spans(cells))

    yield '<table class="lc-grid">\n<thead>'
    header = grid.header(grid.every_column)
    for cells in header:
        corner = _escape(grid.corner) if cells is header[-1] else ""
        yield f'<tr><th class="lc-text">{corner}</th>{tags("th", cells)}</tr>'
    yield "</thead>\n<tbody>"
    grouped = any(row.depth for row in grid.rows)
    for row in grid.rows:
        section = ' class="lc-section"' * row.starts_section
        style = ' class="lc-group"' * (grouped and not row.depth)
        style += f' style="padding-left: {0.7 + row.depth:g}em"' * (row.depth > 0)
        label = f'<th scope="row"{style}>{_escape(row.label)}</th>'
        yield f"<tr{section}>{label}{tags('td', grid.cells(row, grid.every_column))}</tr>"
    yield "</tbody>\n</table>"


def _cell(tag: str, cell: Cell, is_text: bool) -> str:
    kind = "remark" if cell.is_remark else "span" if cell.span > 1 else "text" if is_text else ""
    attributes = f' class="lc-{kind}"' * bool(kind) + f' colspan="{cell.span}"' * (cell.span > 1)
    star = '<span class="lc-star">*</span>' * cell.flagged
    return f"<{tag}{attributes}>{_escape(cell.text)}{star}</{tag}>"
