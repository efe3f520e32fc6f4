"""Confidence intervals and p-values."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from lcapy.arrays import Array
from lcapy.errors import ModelError


def critical(level: float, df: float | None) -> float:
    if isinstance(level, bool) or not isinstance(level, int | float) or not 0 < level < 1:
        raise ModelError(
            f"The confidence level must lie between 0 and 1, such as 0.95, not {level!r}."
        )
    upper = 0.5 + level / 2
    return float(special.ndtri(upper) if df is None else special.stdtrit(df, upper))


def two_sided(statistic: Array, df: float | None) -> Array:
    tail = -np.abs(statistic)
    return 2 * (special.ndtr(tail) if df is None else special.stdtr(df, tail))


def estimate_frame(
    values: Array,
    std_err: Array,
    index: pd.Index,
    df: float | None = None,
    level: float = 0.95,
    scale: Array | str = "identity",
    tested: Array | bool = True,
) -> pd.DataFrame:
    """Estimates with intervals built on each one's `scale`: "identity", "logit" or "log".

    The columns `z` and `p` are there if any row is `tested`.
    """
    scale = np.broadcast_to(scale, values.shape)
    margin = np.array([[-1.0], [1.0]]) * critical(level, df) * std_err
    with np.errstate(all="ignore"):
        odds = special.expit(special.logit(values) + margin / (values * (1 - values)))
        limits = np.where(scale == "log", values * np.exp(margin / values), values + margin)
        limits = np.where(scale == "logit", odds, limits)
        statistic = np.where(tested, values / std_err, np.nan)
    columns = {"estimate": values, "std_err": std_err}
    if np.any(tested):
        columns |= {"z": statistic, "p": two_sided(statistic, df)}
    return pd.DataFrame({**columns, "ci_low": limits[0], "ci_high": limits[1]}, index=index)
