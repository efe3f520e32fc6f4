"""Estimates with their intervals and remarks, as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.inference.covariance import BOUNDARY, Estimates
from lcapy.inference.intervals import estimate_frame
from lcapy.report.table import Table
from lcapy.results import labels

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


def remarks(status: Array) -> dict[int, str]:
    return {at: f"({own})" for at, own in enumerate(status) if own}


def derived_table(
    fit: Fit,
    estimates: Estimates,
    index: pd.Index,
    title: str,
    level: float | None = None,
    is_probability: Array | bool = False,
    **layout: Any,
) -> Table:
    """A delta-method table. Probabilities get logit-scale intervals and no test, as in Stata."""
    level = fit.level if level is None else level
    values, status = estimates.values, estimates.status.copy()
    status[is_probability & (np.minimum(values, 1 - values) < 1e-10) & (status == "")] = BOUNDARY
    std_err = np.where(status == "", estimates.std_err, np.nan)
    scale, df = np.where(is_probability, "logit", "identity"), fit.covariance.df
    frame = estimate_frame(values, std_err, index, df, level, scale, np.logical_not(is_probability))
    layout = {"estimate_label": "Margin", "se_label": "Delta-method", **layout}
    return Table(
        frame,
        title,
        facts=labels.sample_facts(fit),
        remarks=remarks(status),
        level=level,
        statistic="z" if df is None else "t",
        **layout,
    )
