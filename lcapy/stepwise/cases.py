"""The columns of a structural model, with one row for each of the first step's cases."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design import frames, weighting
from lcapy.design.columns import Reader
from lcapy.design.settings import Settings
from lcapy.errors import DataError
from lcapy.stepwise.first_step import FirstStep

_ROLE = "named in the formula"


def case_frame(first: FirstStep, variables: list[str], settings: Settings) -> pd.DataFrame:
    """The variables and weights. A person's value may stand on any one of their rows."""
    sample, person = first.sample, first.spec.schema.settings.id
    columns = variables + [c for c in (settings.freq, settings.weights) if c is not None]
    for name in columns:
        frames.require(sample.frame, name, _ROLE)
    frame = sample.frame.loc[:, sample.frame.columns.isin(columns)]
    if person is None:
        return frame if len(sample.rows) == len(frame) else frame.iloc[sample.rows]
    leaders = sample.rows[np.unique(sample.row_unit, return_index=True)[1]]
    rows, owner = _persons_rows(first, person)
    found = frame.iloc[leaders].reset_index(drop=True)
    reader = Reader(frame.iloc[rows], settings.na_values)
    for name in variables:
        column, source = reader(name, _ROLE, labels=True), leaders.copy()
        held = np.flatnonzero(~column.missing)
        values, own = np.zeros(len(leaders)), owner[held]
        source[own], values[own] = rows[held], column.values[held]
        if (values[own] != column.values[held]).any():
            raise DataError(
                f"{name!r} varies within a person (id={person!r}), and a stepwise analysis takes "
                "one value for each. Summarise it by person, or make it a response in lc.fit."
            )
        found[name] = frame[name].array.take(source)
    return found


def _persons_rows(first: FirstStep, name: str) -> tuple[Array, Array]:
    """The classified persons' rows, even those without a response, and each one's person."""
    sample, settings = first.sample, first.spec.schema.settings
    codes, ids = weighting.identifiers(sample.frame, name, "id")
    unit = np.full(len(ids) + 1, -1)  # the last is for rows without an id
    unit[codes[sample.rows]] = sample.row_unit
    kept, reader = unit[codes] >= 0, Reader(sample.frame, settings.na_values)
    if settings.subpop is not None:
        kept &= np.nan_to_num(reader(settings.subpop, "subpop=").numbers("subpop=")) != 0
    return np.flatnonzero(kept), unit[codes[kept]]
