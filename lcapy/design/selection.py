"""Decides which rows and responses inform the fit, and explains what is left out."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from lcapy.arrays import Array
from lcapy.design import records
from lcapy.design.columns import Column, Reader, label
from lcapy.design.plan import Plan
from lcapy.design.settings import Settings
from lcapy.design.terms import variables_in
from lcapy.errors import DataError, Diagnostic, listing

_EMPTY = "have no observed response"


@dataclass
class Selection:
    """Rows of the frame as masks, and each response's values where it is fitted."""

    used: Array  # counted in n, even with a sampling weight of zero
    weighted: Array  # those of them that carry weight
    outside: Array  # not in the subpopulation, but part of the survey design
    eligible: Array  # whose class prior is known, whether or not they have responses
    responses: dict[str, Column] = field(default_factory=dict)
    findings: list[Diagnostic] = field(default_factory=list)


def select(
    plan: Plan,
    reader: Reader,
    settings: Settings,
    freq: Array | None,
    weights: Array | None,
    person: Array | None,
) -> Selection:
    exists = np.ones(len(reader.frame), bool) if freq is None else freq > 0
    used = exists.copy()
    if settings.subpop is not None:
        flag = reader(settings.subpop, "subpop=").numbers("subpop= is nonzero inside it")
        used &= np.nan_to_num(flag) != 0
        if not used.any():
            raise DataError(f"subpop={settings.subpop!r} selects no rows.")
    outside = exists & ~used
    dropped: dict[str, Array] = {}
    doubtful = False

    def drop(rows: Array, reason: str, informative: bool = True) -> None:
        nonlocal doubtful
        rows = rows & used
        if rows.any():
            dropped[reason] = dropped.get(reason, False) | rows
            doubtful |= informative
            used[rows] = False

    def drop_lacking(rows: Array, reason: str) -> None:
        if rows.any() and not plan.measured:  # blank lines in a file lose no information
            drop(rows & ~_answered(plan, reader), _EMPTY, False)
        drop(rows, reason)

    def reasons() -> str:
        return "; ".join(f"{_cases(rows, freq)} {reason}" for reason, rows in dropped.items())

    if person is not None:
        drop_lacking(person < 0, f"lack the id {settings.id!r}")
    for name, role in _needed_by_all(plan, reader, settings).items():
        absent = reader.columns[name].missing
        if person is not None:  # a person's value may stand on any one of their rows
            known = np.bincount(person[used], ~absent[used], minlength=person.max() + 1) > 0
            absent = ~known[person]
        _refuse_empty(name, ~absent, used)
        drop_lacking(absent, f"lack {name!r} ({role})")
    eligible = used.copy()
    if settings.missing == "listwise":
        incomplete = np.zeros(len(used), bool)
        for name, rules in plan.rules.items():
            seen = records.seen(name, rules, reader)
            _refuse_empty(name, seen, used)
            incomplete |= ~seen
        drop(incomplete, "are incomplete, under listwise deletion", False)
    if not used.any():
        raise DataError(f"No rows are left to fit: {reasons()}.")
    found = Selection(used, used if weights is None else used & (weights > 0), outside, eligible)
    informed, lacking = _add_responses(found, plan, reader)
    informed |= plan.measured  # an earlier step's items inform every row
    partial = []
    for name, rows in lacking.items():
        drop(rows & ~informed, f"lack {name!r} (needed by their responses)")
        if (rows & used).any():
            partial.append(f"{_cases(rows & used, freq)} lack {name!r}")
    drop(~informed, _EMPTY, False)
    found.weighted &= used
    sentences = [f"Rows were left out: {reasons()}."] if dropped else []
    if partial:
        sentences.append(f"Some rows inform only the other equations: {'; '.join(partial)}.")
    if doubtful:
        sentences.append("Fill in those values, or drop the column from the model, to keep them.")
    if sentences:
        found.findings.append(Diagnostic("rows_dropped", " ".join(sentences), doubtful))
    return found


def _answered(plan: Plan, reader: Reader) -> Array:
    found = np.zeros(len(reader.frame), bool)
    for name, rules in plan.rules.items():
        found |= records.has_value(name, rules, reader)
    return found


def _needed_by_all(plan: Plan, reader: Reader, settings: Settings) -> dict[str, str]:
    names = {}
    if settings.group is not None:
        names[reader(settings.group, "group=", labels=True).name] = "the group"
    for prior in plan.priors:
        role = f"a predictor of {prior.latent.name}"
        names.update(dict.fromkeys(variables_in(prior.predictors, reader), role))
    return names


def _add_responses(found: Selection, plan: Plan, reader: Reader) -> tuple[Array, dict[str, Array]]:
    """Which rows have some usable response, and which lose one to each missing column."""
    informed = np.zeros(len(found.used), bool)
    lacking: dict[str, Array] = {}
    constant = []
    for name, rules in plan.rules.items():
        seen = records.has_value(name, rules, reader)
        _refuse_empty(name, seen, found.weighted)
        valued = seen
        for needed in records.needs(rules, reader):
            absent = reader.columns[needed].missing
            _refuse_empty(needed, ~absent, seen & found.weighted)
            lacking[needed] = lacking.get(needed, False) | (valued & absent)
            seen = seen & ~absent
        column, fitted = reader.columns[name], seen & found.weighted
        if not fitted.all():
            column = column.take(fitted)
        if (
            column.levels is not None
            and len(column.levels) == 1
            and not any(r.columns for r in rules)
        ):
            constant.append(f"{name!r} (always {label(column.levels[0])})")
            continue
        found.responses[name] = column
        informed |= seen
    if constant and not found.responses:
        raise DataError(f"No response varies: {listing(constant)}. There is nothing to fit.")
    if constant:
        message = (
            f"{listing(constant)} cannot tell classes apart and was left out of the model. "
            "Check its coding, or remove it from the formula."
        )
        found.findings.append(Diagnostic("constant_response", message))
    return informed, lacking


def _refuse_empty(name: str, present: Array, rows: Array) -> None:
    if (rows & present).any():
        return
    if rows.any():
        raise DataError(
            f"Column {name!r} is missing in every row that could use it. Remove it from the model, "
            "or check how it was read."
        )
    raise DataError(f"No row with a positive weight is left to fit {name!r}.")


def _cases(rows: Array, freq: Array | None) -> str:
    return f"{rows.sum() if freq is None else freq[rows].sum():,.10g}"
