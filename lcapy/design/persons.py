"""Keeps a person's group and membership predictors when the row that holds them is not fitted."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design import weighting
from lcapy.design.columns import Reader
from lcapy.design.plan import Plan
from lcapy.design.selection import Selection
from lcapy.design.terms import variables_in


def completed(
    plan: Plan, reader: Reader, group: str | None, chosen: Selection, person: Array, ids: pd.Index
) -> pd.DataFrame:
    """The frame, or a copy in which each person has those values together on a fitted row."""
    frame, fitted = reader.frame, np.flatnonzero(chosen.weighted)
    needed = {
        f"A predictor of {prior.latent.name}": list(variables_in(prior.predictors, reader))
        for prior in plan.priors
    }
    needed["The group"] = [] if group is None else [group]
    for role, names in needed.items():
        incomplete = np.zeros(len(fitted), bool)
        for name in names:
            incomplete |= reader.columns[name].missing[fitted]
        if not incomplete.any():
            continue
        own = fitted[~np.isin(person[fitted], person[fitted[~incomplete]])]
        lacking, first = np.unique(person[own], return_index=True)
        for name in names if len(lacking) else ():
            column = reader.columns[name]
            held = np.flatnonzero(chosen.eligible & ~column.missing & np.isin(person, lacking))
            weighting.by_person(column.values[held], person[held], ids, f"{role} ({name})")
            source = np.arange(len(frame))
            source[own[first]] = held[np.unique(person[held], return_index=True)[1]]
            frame = frame.copy(deep=False)
            frame[name] = frame[name].array.take(source)
    return frame
