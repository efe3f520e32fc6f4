"""The user's table, as pandas, and never changed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from lcapy.errors import DataError, suggest

_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def as_frame(data: Any) -> pd.DataFrame:
    """A private pandas frame with text column names, which later edits of `data` do not reach."""
    if isinstance(data, pd.DataFrame):
        frame = data.copy(deep=not _COPY_ON_WRITE)
    elif type(data).__module__.startswith("polars") and hasattr(data, "get_columns"):
        columns = {series.name: _from_polars(series) for series in data.get_columns()}
        frame = pd.DataFrame(columns, copy=False)
    else:
        raise DataError(
            f"The data must be a pandas or polars DataFrame, not {type(data).__name__}. "
            "Convert it, or use lc.read(path) for a file or lc.datasets.load(name)."
        )
    if not all(isinstance(name, str) for name in frame.columns.tolist()):
        frame.columns = [str(name) for name in frame.columns]
    return frame


def _from_polars(series: Any) -> Any:
    if type(series.dtype).__name__ == "Enum":
        return pd.Categorical(series.to_list(), series.dtype.categories.to_list(), ordered=True)
    if series.dtype.is_nested() or "128" in str(series.dtype) or _would_round(series):
        return pd.Series(series.to_list(), dtype=object)
    return series.to_numpy()


def _would_round(series: Any) -> bool:
    """Whole numbers with nulls become floats, which would merge long identifiers."""
    return bool(series.dtype.is_integer() and series.null_count() and (series.max() or 0) > 2**53)


def require_name(name: object, role: str) -> None:
    if not isinstance(name, str):
        given = repr(name) if isinstance(name, int | float) else type(name).__name__
        raise DataError(f"Give the name of a column for {role}, as text, not {given}.")


def require(frame: pd.DataFrame, name: object, role: str) -> None:
    require_name(name, role)
    if name not in frame.columns:
        raise DataError(f"The data have no column {name!r} ({role}).{suggest(name, frame.columns)}")


def series(frame: pd.DataFrame, name: str, role: str) -> pd.Series:
    position(frame, name, role)
    return frame[name]


def position(frame: pd.DataFrame, name: str, role: str) -> int:
    """Where the one column of this name stands."""
    require(frame, name, role)
    found = frame.columns.get_loc(name)
    if not isinstance(found, int | np.integer):
        raise DataError(
            f"The data have {len(frame.columns[found])} columns named {name!r}. Rename or drop one."
        )
    return int(found)
