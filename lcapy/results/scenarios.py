"""The fitted rows with some predictors set to other values, to average predictions over."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lcapy.arrays import Array
from lcapy.design.columns import Column, Level, Reader
from lcapy.design.components.base import Component, Measurement
from lcapy.design.components.dependent import Correlated
from lcapy.design.components.membership import Membership
from lcapy.design.components.regressed import Predicted, Side
from lcapy.design.patterns import collapse
from lcapy.design.plan import SHIFTS
from lcapy.design.records import Records
from lcapy.design.sample import Sample
from lcapy.design.terms import Terms, variables_in
from lcapy.errors import ModelError
from lcapy.results.averages import Rows, unit_weights
from lcapy.results.held import Held
from lcapy.results.persons import holders
from lcapy.syntax.rhs import names_in

# A quantity that is a sum of averages, each with its factor.
Scenario = list[tuple[float, Rows]]
_POINTS = 1_000  # whose terms are evaluated together
_STEP, _LARGEST_CHANGE = 2e-4, 2e-3  # in standard deviations of a predictor, and of a term


class NoDerivative(ModelError):
    """A marginal effect that does not exist."""

    def __init__(self, variable: str) -> None:
        super().__init__(variable)
        self.variable = variable

    def __str__(self) -> str:
        return (
            f"A term jumps or is infinitely steep at some values of {self.variable!r}, so there is "
            f"no derivative. Compare chosen values instead, with at={{{self.variable!r}: [...]}}."
        )


def terms_of(component: Component) -> list[Terms]:
    if isinstance(component, Membership):
        return [component.terms]
    return [side.terms for side in component.sides] if isinstance(component, Predicted) else []


@dataclass(frozen=True)
class Inputs:
    """What a prediction reads: right-hand sides, and the columns that options name."""

    terms: tuple[Terms, ...]
    options: tuple[str, ...]
    by_person: bool
    reduced: tuple[Side | Membership, ...]  # the equations from which terms were omitted

    def estimable(self, records: Records) -> Array:
        return np.all(
            [np.ones(records.rows), *(o.estimable(records) for o in self.reduced)], axis=0
        )

    def still(self, fixed: Collection[str]) -> dict[str, Array] | None:
        """Which terms of each right-hand side have one value once the `fixed` columns are set.

        None if those columns act in any other way, as in an interaction with one that is not set.
        """
        if self.reduced or not set(self.options).isdisjoint(fixed):
            return None
        found = {}
        for terms in (own for own in self.terms if own.variables):
            read = {factors: _read_by(factors, terms) for factors in set(terms.term_of)}
            if any(own.intersection(fixed) and own.difference(fixed) for own in read.values()):
                return None
            found[terms.text] = np.array([read[own] <= set(fixed) for own in terms.term_of], bool)
        return found

    @cached_property
    def variables(self) -> dict[str, tuple[Level, ...] | None]:
        """Each column, with its levels if it is categorical."""
        found: dict[str, tuple[Level, ...] | None] = dict.fromkeys(self.options)
        for terms in self.terms:
            found |= {name: own or found.get(name) for name, own in terms.variables.items()}
        return found


def _read_by(factors: Sequence[str], terms: Terms) -> set[str]:
    """The columns that a term may read. A call's text drops the quotes of some odd names."""
    found = set()
    for factor in factors:
        if factor in terms.variables:
            found.add(factor)
            continue
        odd = (name for name in terms.variables if names_in(f"({name})") != [name])
        found |= {*names_in(factor), *(name for name in odd if name in factor)}
    return found & terms.variables.keys()


def inputs_of(components: Sequence[Component]) -> Inputs:
    sides = [side for own in components if isinstance(own, Predicted) for side in own.sides]
    terms = dict.fromkeys(terms for own in components for terms in terms_of(own))
    priors = [own for own in components if isinstance(own, Membership)]
    by_person = isinstance(components[0], Membership)
    return Inputs(tuple(terms), _options(sides), by_person, _reduced([*sides, *priors]))


def _reduced(equations: Sequence[Side | Membership]) -> tuple[Side | Membership, ...]:
    return tuple(own for own in equations if own.omitted)


def _options(sides: Sequence[Side]) -> tuple[str, ...]:
    columns = (
        column
        for side in sides
        for option, column in side.rule.columns.items()
        if isinstance(column, str) and option in (*SHIFTS, "trials")
    )
    return tuple(dict.fromkeys(columns))


def responses_by_inputs(own: Measurement) -> dict[Inputs, list[str]]:
    """Responses whose errors covary still have means that read their own predictors alone."""
    if not isinstance(own, Correlated):
        return {inputs_of([own]): [response.name for response in own.responses]}
    found: dict[Inputs, list[str]] = {}
    for side in own.sides:
        inputs = Inputs((side.terms,), _options([side]), False, _reduced([side]))
        found.setdefault(inputs, []).append(side.response)
    return found


def padded(rows: Rows, inputs: Inputs) -> Rows:
    """The rows, with ones for whichever of `inputs` they lack."""
    records = rows.records
    designs = {
        own.text: np.ones((len(own.names), records.rows))
        for own in inputs.terms
        if own.text not in records.designs
    }
    columns = dict.fromkeys(inputs.options, np.ones(records.rows))
    filled = replace(records, designs=designs | records.designs, columns=columns | records.columns)
    return Rows(filled, rows.weights)


@dataclass(frozen=True, eq=False)
class Population:
    """Rows of predictors, with their weights."""

    inputs: Inputs
    columns: Mapping[str, Column]
    weights: Array

    def merged(self, ignored: Collection[str]) -> Population:
        """One row for each pattern of the columns that are not about to be set."""
        if not len(self.weights):
            return self
        kept = [column.values for name, column in self.columns.items() if name not in ignored]
        first, pattern = collapse(kept, len(self.weights))
        return replace(self.take(first), weights=np.bincount(pattern, self.weights))

    @cached_property
    def estimable(self) -> Array:
        """The rows that have a prediction, unlike those at a level that a response lacks."""
        if not self.inputs.reduced:
            return np.ones(len(self.weights), bool)
        return self.inputs.estimable(self.records(strict=False))

    def at(self, values: Mapping[str, Level | Array]) -> Population:
        columns, rows = dict(self.columns), len(self.weights)
        for name, value in values.items():
            if name not in self.inputs.variables:
                continue
            if isinstance(value, np.ndarray) or self.inputs.variables[name] is None:
                columns[name] = Column(name, np.full(rows, value, float))
            else:
                columns[name] = Column(name, np.zeros(rows, np.int8), (value,))
        return replace(self, columns=columns)

    def held(
        self, points: Sequence[Mapping[str, Level]], still: dict[str, Array]
    ) -> Iterator[Held]:
        """The values of the `still` terms at each point."""
        for start in range(0, len(points), _POINTS):
            some = points[start : start + _POINTS]
            rows = self.take(np.zeros(len(some), int))
            columns = dict(rows.columns)
            for name in some[0].keys() & self.inputs.variables:
                values = [point[name] for point in some]
                if (levels := self.inputs.variables[name]) is None:
                    columns[name] = Column(name, np.array(values, float))
                else:
                    columns[name] = Column(name, np.array([*map(levels.index, values)]), levels)
            designs = replace(rows, columns=columns).records().designs
            for at in range(len(some)):
                yield Held(still, {text: designs[text][:, at, None] for text in still})

    def numbers(self, name: str) -> Array:
        return self.columns[name].numbers("a numeric predictor")

    def records(self, strict: bool = True) -> Records:
        rows = len(self.weights)
        designs = {own.text: own.evaluate(self.columns, rows, strict) for own in self.inputs.terms}
        return Records(rows, {}, designs, {n: self.numbers(n) for n in self.inputs.options})

    def level(self) -> Scenario:
        return [(1.0, Rows(self.records(), self.weights))]

    def derivative(self, name: str, observed: Population) -> Scenario:
        """A central difference, with a shorter step in the rows where a term is steep.

        `observed` gives the predictor's range, and the spread of it and of its terms.
        """
        values, seen, spreads = self.numbers(name), observed.numbers(name), observed.spreads
        steps = np.full(len(values), _STEP * (seen.std() or 1.0))
        limits: tuple[Array | float, Array | float] = -np.inf, np.inf
        try:
            beyond = np.array([seen.min() - steps[0], seen.max() + steps[0]])
            observed.take(np.zeros(2, int)).at({name: beyond}).records(strict=False)
        except ModelError:  # a spline ends with the data
            limits = seen.min(), seen.max()
        for _ in range(12):
            ends = [np.clip(values + sign * steps, *limits) for sign in (1, -1)]
            above, below = (self.at({name: end}).records(strict=False) for end in ends)
            steep, moved = np.zeros(len(values), bool), False
            for high, low, spread in zip(above.arrays(), below.arrays(), spreads, strict=True):
                steep |= ~(np.abs(high - low) <= _LARGEST_CHANGE * (spread or np.inf))
                moved = moved or bool((high != low).any())
            if not moved and observed.only_jumps(name, steps.max()):
                break
            if not steep.any() and (ends[0] > ends[1]).all():
                weights = self.weights / (ends[0] - ends[1])
                factor = weights.sum() / self.weights.sum()
                return [(factor, Rows(above, weights)), (-factor, Rows(below, weights))]
            steps[steep] /= 10
        raise NoDerivative(name)

    def only_jumps(self, name: str, step: float) -> bool:
        """Whether a predictor enters only through steps, such as I(age > 64.5)."""
        values = self.numbers(name)
        inward = values + np.where(values < values.mean(), step, -step)
        before, after = (self.at({name: own}).records(strict=False) for own in (values, inward))
        return all((a == b).all() for a, b in zip(before.arrays(), after.arrays(), strict=True))

    def take(self, rows: Array) -> Population:
        columns = {n: replace(own, values=own.values[rows]) for n, own in self.columns.items()}
        return Population(self.inputs, columns, self.weights[rows])

    @cached_property
    def spreads(self) -> Array:
        """The standard deviation of each of the records' arrays."""
        return np.array([row.std() for row in self.records().arrays()])


def population(inputs: Inputs, sample: Sample, reader: Reader, group: int | None) -> Population:
    """The fitted rows, or a group's, that have all of `inputs`."""
    read = {name: reader(name, "a predictor") for name in inputs.options}
    for terms in inputs.terms:
        read |= variables_in(terms.text, reader)
    kept = np.ones(len(sample.rows), bool)
    if group is not None:
        kept = unit_weights(sample, group)[sample.row_unit] > 0
    for name, column in read.items():
        rows = sample.rows
        if sample.owner is not None and inputs.by_person:
            rows = rows[holders(column.missing[rows], sample.row_unit)]
        read[name] = replace(column, values=column.values[rows])
        kept &= ~read[name].missing
    if sample.owner is None:
        weights = np.ones(kept.sum())
        for factor in (sample.case_freq, sample.case_weight):
            weights *= 1 if factor is None else factor[kept]
    else:
        person = sample.row_unit[kept]
        weights = sample.weights[person] / (np.bincount(person)[person] if inputs.by_person else 1)
    everyone = Population(inputs, read, np.ones(len(kept)))
    return replace(everyone.take(np.flatnonzero(kept)), weights=weights)
