"""The user's table, as pandas, and never changed."""

from __future__ import annotations

from typing import Any

import pandas as pd

from lcapy.errors import DataError, suggest

_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def as_frame(data: Any) -> pd.DataFrame:
    """A private pandas frame with text column names, which later edits of `data` do not reach."""
    if isinstance(data, pd.DataFrame):
        frame = data.copy(deep=not _COPY_ON_WRITE)
    elif type(data).__module__.startswith("polars") and hasattr(data, "get_columns"):
        frame = pd.DataFrame({series.name: _from_polars(series) for series in data.get_columns()})
    else:
        raise DataError(
            f"The data must be a pandas or polars DataFrame, not {type(data).__name__}. "
            "Use lc.read(path) for a file, or lc.datasets.load(name) for bundled data."
        )
    if not all(isinstance(name, str) for name in frame.columns):
        frame.columns = [str(name) for name in frame.columns]
    return frame


def _from_polars(series: Any) -> Any:
    if type(series.dtype).__name__ == "Enum":
        return pd.Categorical(series.to_list(), series.dtype.categories.to_list(), ordered=True)
    return series.to_numpy() if not series.dtype.is_nested() else series.to_list()


def require(frame: pd.DataFrame, name: object, role: str) -> None:
    if not isinstance(name, str):
        raise DataError(f"{role.capitalize()} must be the name of a column, not {_kind(name)}.")
    if name not in frame.columns:
        raise DataError(f"The data have no column {name!r} ({role}).{suggest(name, frame.columns)}")


def series(frame: pd.DataFrame, name: str, role: str) -> pd.Series:
    require(frame, name, role)
    found = frame[name]
    if isinstance(found, pd.DataFrame):
        raise DataError(
            f"The data have {found.shape[1]} columns named {name!r}. Rename or drop one."
        )
    return found


def _kind(value: object) -> str:
    return repr(value) if isinstance(value, int | float) else f"a {type(value).__name__}"
