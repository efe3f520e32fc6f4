"""The result of a Wald or likelihood-ratio test."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lcapy.arrays import Array
from lcapy.report.table import Table


@dataclass(frozen=True, repr=False)
class HypothesisTest:
    """A test, which prints as a table and has a table's `frame` and exports.

    Attributes
    ----------
    statistic, pvalue : float
        Chi-squared, or F if there is a `df_denom`. NaN if the test is withheld.
    df, df_denom : float
        Degrees of freedom.
    reason : str
        Why the test is withheld, or "".

    Examples
    --------
    >>> round(HypothesisTest("Wald test", 3.8415, 1).pvalue, 3)
    0.05
    """

    title: str
    statistic: float
    df: int
    df_denom: float | None = None
    reason: str = ""
    notes: Sequence[str] = ()

    @property
    def pvalue(self) -> float:
        """The upper tail of `statistic`; NaN if the test is withheld."""
        if self.reason:
            return math.nan
        if self.df_denom is None:
            return float(special.chdtrc(self.df, self.statistic))
        return float(special.fdtrc(self.df, self.df_denom, self.statistic))

    @cached_property
    def table(self) -> Table:
        """The test as a table of one row."""
        name = "chi2" if self.df_denom is None else "F"
        denominator = {} if self.df_denom is None else {"df_denom": self.df_denom}
        row = {"statistic": self.statistic, "df": self.df, **denominator, "p": self.pvalue}
        formats: dict[Hashable, str] = {"statistic": ".2f", "df_denom": ".10g", "p": ".4f"}
        notes = [*self.notes, *([f"No test: {self.reason}"] if self.reason else [])]
        return Table(pd.DataFrame([row], [name]), self.title, notes=notes, formats=formats)

    def __getattr__(self, name: str) -> Any:
        if name == "frame" or name.startswith("to_"):
            return getattr(self.table, name)
        raise AttributeError(f"A test has statistic, pvalue, df, df_denom and frame, not {name!r}.")

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def wald(values: Array, covariance: Array, design_df: float | None) -> HypothesisTest:
    """The test that `values`, none redundant and all on a like scale, are zero."""
    count, (spread, axes) = len(values), np.linalg.eigh(covariance)
    if not spread[0] > 1e-11 * spread[-1] or (design_df is not None and count > design_df):
        reason = (
            "the covariance of these restrictions is singular. There are too few clusters or "
            "bootstrap draws to test so many at once."
        )
        return HypothesisTest("Wald test", math.nan, count, None, reason)
    statistic = float(((values @ axes) ** 2 / spread).sum())
    if design_df is None:
        return HypothesisTest("Wald test", statistic, count)
    left = design_df - count + 1
    return HypothesisTest("Adjusted Wald test", statistic * left / (count * design_df), count, left)
