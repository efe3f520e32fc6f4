"""The keywords that `fit` and `select` share, checked in one place."""

from __future__ import annotations

from typing import Any

import pandas as pd

from lcapy.design.columns import missing_codes
from lcapy.design.settings import Settings, choice, constraint_texts, invariances


def settings_of(
    frame: pd.DataFrame,
    *,
    invariant: object,
    constraints: object,
    missing: object,
    na_values: Any,
    **columns: str | None,
) -> Settings:
    """`columns` are the keywords that name one: `freq`, `weights`, `group` and the like."""
    return Settings(
        invariant=invariances(invariant, columns.get("group")),
        constraints=constraint_texts(constraints),
        missing=choice("missing", missing, ("available", "listwise")),
        na_values=missing_codes(na_values, frame),
        **columns,
    )
