"""The fitted rows, encoded and merged into units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lcapy import limits
from lcapy.arrays import Array
from lcapy.design import patterns, persons, suspects, terms, weighting
from lcapy.design.columns import Level, Reader
from lcapy.design.plan import Plan
from lcapy.design.records import Records
from lcapy.design.responses import describe
from lcapy.design.schema import Schema
from lcapy.design.selection import select
from lcapy.design.settings import Settings
from lcapy.errors import DataError, Diagnostic, ModelError


@dataclass(frozen=True, eq=False)
class Sample:
    """The data of a fit.

    A case is a row of the frame, or with `id` a person. A unit is what the engine gives one
    class: a pattern of identical cases, or with `id` a person.

    Attributes
    ----------
    rows, row_unit
        The positions in `frame` of the rows that carry weight, and each one's unit.
    records, owner
        The encoded rows of the units, and with `id` the unit of each.
    case_unit, case_freq, case_weight
        For each case: its unit, its count, and its rescaled sampling weight (None means ones).
    counts, weights, squares
        For each unit: the sums over its cases of count, count * weight and count * weight ** 2.
    nobs
        The number of cases, including any with a sampling weight of zero.
    """

    frame: pd.DataFrame
    rows: Array
    row_unit: Array
    records: Records
    owner: Array | None
    case_unit: Array
    case_freq: Array | None
    case_weight: Array | None
    counts: Array
    weights: Array
    squares: Array
    nobs: float
    survey: weighting.Survey | None

    @property
    def row_weights(self) -> Array:
        """The weight of each of `records`' rows."""
        return self.weights if self.owner is None else self.weights[self.owner]

    def total(self, by_case: Array | None = None) -> Array:
        """For each unit, the sum over its cases of count * weight * `by_case`."""
        factors = [f for f in (self.case_freq, self.case_weight, by_case) if f is not None]
        values = np.prod(factors, axis=0) if factors else None
        return np.bincount(self.case_unit, values, len(self.weights)).astype(float)


def gather(
    plan: Plan, frame: pd.DataFrame, settings: Settings
) -> tuple[Schema, Sample, list[Diagnostic]]:
    """Learn the schema from the rows that inform the fit, and encode them."""
    reader = Reader(frame, settings.na_values)
    freq = weighting.weight_column(frame, settings.freq, "freq")
    weights = weighting.weight_column(frame, settings.weights, "weights")
    person = None
    if settings.id is not None:
        person, ids = weighting.identifiers(frame, settings.id, "id")
    chosen = select(plan, reader, settings, freq, weights, person)
    if person is not None:
        completed = persons.completed(plan, reader, settings.group, chosen, person, ids)
        if completed is not frame:
            return gather(plan, completed, settings)
    fitted = chosen.responses
    responses = describe(plan, fitted)
    rows = np.flatnonzero(chosen.weighted)
    subset = slice(None) if len(rows) == len(frame) else rows
    texts = [prior.predictors for prior in plan.priors]
    texts += [rule.predictors for response in responses.values() for rule in response.rules]
    learnt = {}
    for text in dict.fromkeys(texts):
        columns = terms.variables_in(text, reader)
        if len(rows) < len(frame):
            columns = {name: own.take(rows) for name, own in columns.items()}
        learnt[text] = terms.learn(text, columns, None if freq is None else freq[subset])
        fitted.update({name: own for name, own in columns.items() if name not in fitted})
    findings = suspects.examine(reader, responses, fitted, freq)
    fitted.clear()
    schema = Schema(settings, responses, learnt, _groups(reader, settings, subset))
    records = schema.encode(reader, subset)
    findings = [*reader.findings, *chosen.findings, *findings]
    del reader
    if person is None:
        first, row_unit = patterns.collapse(records.arrays(), records.rows)
        records, owner, cases, case_unit = records.take(first), None, rows, row_unit
        counted = np.flatnonzero(chosen.used) if weights is not None else rows
    else:
        _check_persons(frame, settings, chosen.used, person, ids)
        records, owner, _order = by_persons(plan, records, person[rows], ids, settings)
        _, first, row_unit = np.unique(person[rows], return_index=True, return_inverse=True)
        cases, case_unit = rows[first], np.arange(len(first))
        used = np.flatnonzero(chosen.used)
        counted = used[np.unique(person[used], return_index=True)[1]]
    nobs = float(len(counted) if freq is None else freq[counted].sum())
    case_freq = None if freq is None else freq[cases]
    counts = totals = squares = np.bincount(case_unit, case_freq).astype(float)
    case_weight = None
    if weights is not None:
        copies = 1.0 if case_freq is None else case_freq
        case_weight = weights[cases] / weights[cases].max()
        case_weight *= nobs / (copies * case_weight).sum()
        totals = np.bincount(case_unit, copies * case_weight)
        squares = np.bincount(case_unit, copies * case_weight**2)
    survey = None
    if settings.complex_sample or settings.subpop is not None:
        survey = weighting.survey(frame, settings, chosen.used | chosen.outside, cases, freq)
        findings += weighting.few_clusters(survey, settings)
    weighing = case_unit, case_freq, case_weight, counts, totals, squares
    return schema, Sample(frame, rows, row_unit, records, owner, *weighing, nobs, survey), findings


def by_persons(
    plan: Plan, records: Records, person: Array, ids: pd.Index, settings: Settings
) -> tuple[Records, Array, Array]:
    """The records sorted by person, each row's person from 0, and the order that sorts them."""
    for prior in plan.priors:
        if prior.predictors in records.designs:
            what = f"A predictor of {prior.latent.name} ({prior.predictors})"
            for row in records.designs[prior.predictors]:
                row[:] = weighting.by_person(row, person, ids, what)
    if records.group is not None:
        known = np.where(records.group < 0, np.nan, records.group)
        known = weighting.by_person(known, person, ids, f"group={settings.group!r}")
        records.group.flags.writeable = True
        records.group[:] = np.nan_to_num(known, nan=-1)
    order = np.lexsort((patterns.collapse(records.arrays(), records.rows)[1], person))
    return records.take(order), np.unique(person[order], return_inverse=True)[1], order


def _check_persons(
    frame: pd.DataFrame, settings: Settings, rows: Array, person: Array, ids: pd.Index
) -> None:
    for option in ("freq", "weights", "cluster", "strata"):
        if (name := getattr(settings, option)) is not None:
            codes = weighting.identifiers(frame, name, option)[0]
            weighting.by_person(codes[rows], person[rows], ids, f"{option}={name!r}")


def _groups(reader: Reader, settings: Settings, rows: Array | slice) -> tuple[Level, ...] | None:
    if settings.group is None:
        return None
    levels = reader.columns[settings.group].take(rows).levels
    if levels is None or len(levels) > limits.GROUPS:
        raise ModelError(
            f"group={settings.group!r} has more than {limits.GROUPS} values. Merge some, or use "
            "cluster= for sampling units and id= for persons."
        )
    if len(levels) < 2:
        raise DataError(f"group={settings.group!r} has one value, so there are no groups.")
    return levels
