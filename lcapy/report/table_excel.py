"""Draw a table as an Excel workbook."""

from __future__ import annotations

import io
import math
from typing import Any

from lcapy.errors import LcapyError
from lcapy.report.table_layout import Cell, Grid, Page, spans


def as_workbook(page: Page) -> bytes:
    try:
        import openpyxl
    except ImportError as error:
        raise LcapyError(
            "Writing Excel files needs openpyxl, which is in lcapy's `io` extra. "
            "Run: python -m pip install openpyxl"
        ) from error
    workbook = openpyxl.Workbook()
    _Sheet(workbook.active, openpyxl).add_page(page)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


class _Sheet:
    """A worksheet that is filled from the top, a line at a time."""

    def __init__(self, sheet: Any, openpyxl: Any) -> None:
        self.sheet, self.styles, self.line = sheet, openpyxl.styles, 0
        self.letter = openpyxl.utils.get_column_letter

    def add_page(self, page: Page) -> None:
        for text in page.title:
            self._add_line([Cell(text)], bold=True)
        for label, text in page.facts:
            self._add_line([Cell(label), Cell(text)])
        if page.title or page.facts:
            self.line += 1
        if page.grid:
            self._add_grid(page.grid)
        for part in page.parts:
            self.add_page(part)
            self.line += 1
        for note in page.notes:
            for text in note:
                self._add_line([Cell(text)])

    def _add_grid(self, grid: Grid) -> None:
        header = grid.header(grid.every_column)
        for cells in header:
            corner = Cell(grid.corner if cells is header[-1] else "")
            for written in self._add_line([corner, *cells], bold=True)[1:]:
                written.alignment = self.styles.Alignment(horizontal="center")
        for row in grid.rows:
            cells = [Cell(row.label), *grid.cells(row, grid.every_column)]
            label = self._add_line(cells, bold=row.position is None)[0]
            label.alignment = self.styles.Alignment(indent=row.depth, horizontal="left")
        widths = [max((len(row.label) + 2 * row.depth for row in grid.rows), default=0)]
        widths += [
            max(len(cell.text) for cell in [Cell(c.heading[-1]), *c.cells]) for c in grid.columns
        ]
        for j, width in enumerate(widths, 1):
            column = self.sheet.column_dimensions[self.letter(j)]
            column.width = max(column.width, width + 2, 18 if j == 1 else 0)

    def _add_line(self, cells: list[Cell], bold: bool = False) -> list[Any]:
        self.line += 1
        line = []
        for cell, covered in spans(cells, first=1):
            written = self.sheet.cell(self.line, covered.start)
            if cell.number is not None and math.isfinite(cell.number):
                written.value = cell.number
                written.number_format = 'General"*"' if cell.flagged else "General"
            elif cell.text:
                written.value = cell.text + "*" * cell.flagged
                written.data_type = "s"  # or "=1+1" would be a formula, and "#N/A" an error
            if bold:
                written.font = self.styles.Font(bold=True)
            if cell.span > 1:
                self.sheet.merge_cells(None, self.line, covered.start, self.line, covered[-1])
            line.append(written)
        return line
