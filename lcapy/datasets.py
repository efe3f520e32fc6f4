"""The bundled data sets.

Examples
--------
>>> load("values").shape
(216, 4)
"""

from __future__ import annotations

import json
from pathlib import Path

import pandas as pd

from lcapy.errors import DataError, suggest

__all__ = ["describe", "load", "names"]

_IN_WHEEL = Path(__file__).resolve().with_name("_datasets")
_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_WHEEL.parents[1] / "datasets"


def names() -> list[str]:
    """The names of the bundled data sets.

    Examples
    --------
    >>> names()[:3]
    ['carcinoma', 'cheating', 'cheating3']
    """
    return sorted(path.stem for path in _FOLDER.glob("*.csv"))


def load(name: str) -> pd.DataFrame:
    """A new copy of a bundled data set; columns with ordered levels are ordered Categoricals.

    Examples
    --------
    >>> list(load("gss82")["ACCURACY"].cat.categories)
    ['Mostly true', 'Not true']
    """
    _check(name)
    levels = json.loads((_FOLDER / "levels.json").read_text(encoding="utf-8"))[name]
    types = {column: pd.CategoricalDtype(order, ordered=True) for column, order in levels.items()}
    return pd.read_csv(_FOLDER / f"{name}.csv", dtype=types)


def describe(name: str) -> str:
    """A data set's columns, credit, source and terms, as Markdown text.

    Examples
    --------
    >>> print(describe("growth")[:35])
    Simulated. 400 people in long form:
    """
    _check(name)
    page = (_FOLDER / "README.md").read_text(encoding="utf-8")
    return page.partition(f"\n## {name}\n")[2].partition("\n## ")[0].strip()


def _check(name: str) -> None:
    if name not in names():
        raise DataError(f"There is no bundled data set {name!r}.{suggest(name, names())}")
