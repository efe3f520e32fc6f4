"""The one table type: plain numbers, and the ways to show them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path

import pandas as pd

from lcapy.errors import LcapyError, ModelError
from lcapy.report.table_excel import as_workbook
from lcapy.report.table_html import as_html
from lcapy.report.table_latex import as_latex
from lcapy.report.table_layout import Page, lay_out
from lcapy.report.table_markdown import as_markdown
from lcapy.report.table_text import as_text

FilePath = str | PathLike[str]
MOST_DIGITS = 17  # a double holds no more


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Results that print in Stata's layout, show as HTML in Jupyter, and export for a paper.

    A frame with the columns `estimate`, `std_err`, `ci_low` and `ci_high` (and perhaps `z` and
    `p`) takes Stata's estimation layout. Any other frame is shown column by column.

    Parameters
    ----------
    frame : DataFrame
        The plain numbers. Outer index levels become group headings; empty labels are skipped.
    title : str
        Shown at the top left. It may have several lines.
    facts : sequence of (label, text)
        Shown at the top right.
    notes : sequence of str
        Shown below.
    remarks : mapping, optional
        From a row's position to a text, such as "(boundary)", shown in place of missing numbers.
    rows : sequence of tuples, optional
        For each row, the labels to show in place of the index.
    estimate_label, se_label, level, statistic
        The estimates' heading, the word above "Std. Err.", the intervals' confidence level, and
        the test statistic's letter.
    flags : collection of (row label, column), optional
        Cells to mark with a star.
    formats : mapping, optional
        From a column or row label to a format spec such as ".3f". The column's comes first.
    descriptions : mapping, optional
        From a row label to a text shown at the right.
    parts : sequence of Table
        Shown in place of `frame`.

    Examples
    --------
    >>> shares = pd.DataFrame(
    ...     {"estimate": [0.72], "std_err": [0.058], "ci_low": [0.594], "ci_high": [0.82]}, [1]
    ... )
    >>> Table(shares, estimate_label="Margin", se_label="Delta-method")
    --------------------------------------------------------------
                 |            Delta-method
                 |     Margin   Std. Err.     [95% Conf. Interval]
    -------------+------------------------------------------------
               1 |        .72       .058          .594         .82
    --------------------------------------------------------------
    """

    frame: pd.DataFrame
    title: str = ""
    _: KW_ONLY
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    remarks: Mapping[int, str] | None = None
    rows: Sequence[tuple[Hashable, ...]] | None = None
    estimate_label: str = "Coef."
    se_label: str = ""
    level: float = 0.95
    statistic: str = "z"
    flags: Collection[tuple[Hashable, Hashable]] | None = None
    formats: Mapping[Hashable, str] | None = None
    descriptions: Mapping[Hashable, str] | None = None
    parts: Sequence[Table] = ()

    def __post_init__(self) -> None:
        if self.rows is not None and len(self.rows) != len(self.frame):
            raise ModelError(
                f"rows has {len(self.rows)} labels for a frame of {len(self.frame)} rows. "
                "Give one tuple of labels for each row."
            )

    def __repr__(self) -> str:
        return as_text(lay_out(self))

    def _repr_html_(self) -> str:
        return as_html(lay_out(self))

    def to_text(self, path: FilePath | None = None, digits: int | None = None) -> str | None:
        """The table as plain text.

        Parameters
        ----------
        path : str or path, optional
            A file to write, in UTF-8. Without it the text is returned.
        digits : int, optional
            A fixed number of decimals. Whole-number columns, and the test statistics and p-values
            of estimates, keep their own.

        Examples
        --------
        >>> print(Table(pd.DataFrame({"BIC": [1057.3128]}, index=[2])).to_text(digits=1))
        -----------------------
                     |      BIC
        -------------+---------
                   2 |   1057.3
        -----------------------
        """
        return self._export(as_text, path, digits)

    def to_html(self, path: FilePath | None = None, digits: int | None = None) -> str | None:
        """The table as HTML in the colours of the page around it; arguments as for `to_text`.

        Examples
        --------
        >>> "<td>0.25</td>" in Table(pd.DataFrame({"share": [0.254]})).to_html(digits=2)
        True
        """
        return self._export(as_html, path, digits)

    def to_latex(self, path: FilePath | None = None, digits: int | None = None) -> str | None:
        r"""The table as LaTeX that needs the booktabs package; arguments as for `to_text`.

        Examples
        --------
        >>> print(Table(pd.DataFrame({"share": [0.254]}, index=["a_b"])).to_latex(digits=2))
        \begin{table}[htbp]
        \centering
        \begin{tabular}{lr}
        \toprule
         & share \\
        \midrule
        a\_b & 0.25 \\
        \bottomrule
        \end{tabular}
        \end{table}
        """
        return self._export(as_latex, path, digits)

    def to_markdown(self, path: FilePath | None = None, digits: int | None = None) -> str | None:
        """The table as Markdown; arguments as for `to_text`.

        Examples
        --------
        >>> print(Table(pd.DataFrame({"share": [0.254]}, index=["low"])).to_markdown(digits=2))
        |  | share |
        | :-- | --: |
        | low | 0.25 |
        """
        return self._export(as_markdown, path, digits)

    def to_excel(self, path: FilePath) -> None:
        """Write the table to an .xlsx file, with unrounded numbers. Needs the `io` extra.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Table(pd.DataFrame({"share": [0.254]})).to_excel(f"{folder}/shares.xlsx")
        """
        if Path(path).suffix.lower() != ".xlsx":
            raise ModelError(f"Excel would not open {str(path)!r}. End the name with .xlsx.")
        _write(path, as_workbook(lay_out(self)))

    def _export(
        self, render: Callable[[Page], str], path: FilePath | None, digits: int | None
    ) -> str | None:
        if digits is not None and not (isinstance(digits, Integral) and 0 <= digits <= MOST_DIGITS):
            raise ModelError(f"digits must be a whole number from 0 to {MOST_DIGITS}: {digits!r}.")
        text = render(lay_out(self, digits))
        if path is None:
            return text
        _write(path, f"{text}\n".encode())
        return None


def _write(path: FilePath, content: bytes) -> None:
    try:
        Path(path).expanduser().write_bytes(content)
    except OSError as error:
        raise LcapyError(
            f"Cannot write {str(path)!r}: {error.strerror}. "
            "Check that the folder exists and that no other program has the file open."
        ) from error
