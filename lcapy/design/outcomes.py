"""Every set of answers that the fitted cases could have given, if the responses are discrete."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.assemble import Units
from lcapy.design.binding import Design
from lcapy.design.columns import Column, Reader, compact
from lcapy.design.patterns import collapse
from lcapy.design.records import Records
from lcapy.design.responses import Response
from lcapy.design.sample import by_persons
from lcapy.design.spec import Spec
from lcapy.design.terms import variables_in
from lcapy.errors import ModelError


def are_finite(spec: Spec) -> bool:
    """Whether every response has a finite number of possible values."""
    return all(own.levels or _trials(own) is not None for own in spec.schema.responses.values())


def _trials(response: Response) -> str | float | None:
    """A binomial response's trials, as a column or a number, if all its classes agree."""
    pairs = zip(response.rules, response.families, strict=True)
    stated = {rule.columns.get("trials") for rule, own in pairs if own.name != "pointmass"}
    return stated.pop() if len(stated) == 1 else None


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The outcomes of some cases, each with its own predictors and missing answers.

    Attributes
    ----------
    variables
        The columns of the right-hand sides that read a response, and so change with the outcome.
    choices
        How many values each response can take in each row, (responses, rows); 1 if it is missing.
    cases
        The rows of each case, padded with -1, (slots, cases).
    counts
        The number of outcomes of each case.
    """

    spec: Spec
    records: Records
    variables: dict[str, Column]
    choices: Array
    cases: Array
    counts: Array

    def batches(self, size: int) -> Iterator[Units | None]:
        """All outcomes, shuffled so that each batch is typical; None if a term refuses one."""
        ends = self.counts.cumsum()
        order = np.random.default_rng(0).permutation(ends[-1])
        for start in range(0, len(order), size):
            numbers = order[start : start + size]
            case = ends.searchsorted(numbers, side="right")
            yield self._units(self.cases[:, case], numbers - (ends - self.counts)[case])

    def _units(self, slots: Array, numbers: Array) -> Units | None:
        """The cases whose rows are `slots`, with the digits of `numbers` as their answers."""
        radices = np.where(slots < 0, 1, self.choices[:, slots]).reshape(-1, len(numbers))
        digits = numbers // (radices.cumprod(axis=0) // radices) % radices
        owner, slot = np.nonzero(slots.T >= 0)
        rows, answers = slots[slot, owner], digits.reshape(-1, *slots.shape)[:, slot, owner]
        schema, records = self.spec.schema, self.records.take(rows)
        variables = {n: replace(own, values=own.values[rows]) for n, own in self.variables.items()}
        for (name, response), own in zip(schema.responses.items(), answers, strict=True):
            seen, levels = records.observed(name), response.levels
            records.values[name][seen] = own[seen]
            if name in variables:  # where it lacks its own predictors, the fit takes it as given
                given = np.where(seen, own, response.encode(variables[name], False))
                values = given if levels is None else compact(given, len(levels))
                variables[name] = replace(variables[name], values=values, levels=levels)
        for text in _endogenous(self.spec):
            try:
                records.designs[text] = schema.terms[text].evaluate(variables, records.rows, False)
            except ModelError:  # a spline ends with the values that occurred
                return None
        for name, response in schema.responses.items():
            for rule in response.rules:  # a term may be undefined at a value that never occurred
                lost = np.isnan(records.design(rule.predictors)[:1]).any(axis=0)
                if lost.any():
                    records.values[name][lost] = np.nan if response.levels is None else -1
                    records.seen[name] = records.observed(name) & ~lost
        return Units(records, np.ones(len(numbers)), None if len(slots) == 1 else owner)


def outcomes(design: Design, most: int) -> Outcomes | None:
    """The outcomes of the cases that differ, or None if there are more than `most`."""
    spec = design.spec
    records, owner, variables = _rows(design)
    choices = np.array([_choices(own, records) for own in spec.schema.responses.values()])
    bits = np.bincount(owner, np.log2(choices).sum(axis=0))
    if bits.max() > np.log2(most):
        return None
    kinds = collapse(_given(spec, records, variables), records.rows)[1]
    rows = np.lexsort((kinds, owner))
    rows = rows[choices.max(axis=0)[rows] > 1]
    if not len(rows):
        return None
    slot = np.arange(len(rows)) - owner[rows].searchsorted(owner[rows])
    cases = np.full((slot.max() + 1, len(bits)), -1)
    cases[slot, owner[rows]] = rows
    answered = ((choices > 1)[:, cases] & (cases >= 0)).reshape(-1, len(bits))
    kept = _telling(collapse(np.append(kinds, -1)[cases], len(bits))[1], answered)
    kept = kept[bits[kept] > 0]
    counts = np.rint(2 ** bits[kept]).astype(int)
    if counts.sum() > most:
        return None
    return Outcomes(spec, records, variables, choices, cases[:, kept], counts)


def _telling(kind: Array, answered: Array) -> Array:
    """One case of each kind and pattern of answers, unless its kind's fullest case covers it."""
    distinct = collapse([kind, *answered], len(kind))[0]
    distinct = distinct[np.lexsort((-answered[:, distinct].sum(axis=0), kind[distinct]))]
    fullest = distinct[kind[distinct].searchsorted(kind[distinct])]
    adds = (answered[:, distinct] & ~answered[:, fullest]).any(axis=0)
    return np.asarray(distinct[adds | (distinct == fullest)])


def _endogenous(spec: Spec) -> list[str]:
    """The right-hand sides that read a response."""
    schema = spec.schema
    return [text for text, own in schema.terms.items() if schema.responses.keys() & own.variables]


def _rows(design: Design) -> tuple[Records, Array, dict[str, Column]]:
    """The fitted rows, the case of each, and the variables of the `_endogenous` terms."""
    spec, sample = design.spec, design.sample
    records, owner, variables = sample.records, sample.owner, {}
    if texts := _endogenous(spec):  # records hold only the terms' values, so read the frame again
        settings, rows = spec.schema.settings, sample.rows
        reader = Reader(sample.frame, settings.na_values)
        records = spec.schema.encode(reader, rows)
        if owner is not None:
            ids = pd.RangeIndex(sample.row_unit.max() + 1)
            records, owner, order = by_persons(spec.plan, records, sample.row_unit, ids, settings)
            rows = rows[order]
        for text in texts:
            for name, own in variables_in(text, reader).items():
                variables[name] = replace(own, values=own.values[rows])
    return records, np.arange(records.rows) if owner is None else owner, variables


def _choices(response: Response, records: Records) -> Array:
    count: Array | int = len(response.levels or ())
    if not count and (trials := _trials(response)) is not None:
        count = records.extras({"trials": trials})["trials"] + 1
    return np.where(records.observed(response.name), count, 1).astype(int)


def _given(spec: Spec, records: Records, variables: dict[str, Column]) -> Iterator[Array]:
    """All that tells rows apart, other than their answers."""
    endogenous = _endogenous(spec)
    designs = {text: own for text, own in records.designs.items() if text not in endogenous}
    yield from replace(records, values={}, designs=designs, seen={}).arrays()
    for name, own in variables.items():
        if name in spec.schema.responses:
            yield np.where(records.observed(name), -1, own.values)
        else:
            yield own.values
