"""What `margins` is asked for: values of predictors, and effects."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lcapy.design.columns import Column, Level, Reader, label
from lcapy.errors import DataError, ModelError, listing, suggest
from lcapy.inference.covariance import Estimates
from lcapy.results.held import NOTHING_HELD, Held
from lcapy.results.scenarios import Inputs, Population, Scenario, inputs_of, population
from lcapy.syntax.rhs import names_in

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_MOST_POINTS = 10_000
_OMITTED = (
    "A blank estimate depends on a term that was omitted as collinear: the rows that its "
    "equation was fitted to have no such level or combination of predictors."
)
_NO_ROWS = "A blank estimate is of a group in which no row has all of its predictors."


class Effect(NamedTuple):
    """A derivative, or with `levels` the change to the first from the second."""

    name: str
    variable: str
    levels: tuple[Level, Level] | None = None


class Predictors:
    """Checks what is asked of the predictors in some `inputs`, and sets them."""

    def __init__(self, fit: Fit, inputs: Sequence[Inputs], kind: str) -> None:
        self.fit, self.inputs, self.kind = fit, inputs, kind
        self.levels = {name: levels for own in inputs for name, levels in own.variables.items()}
        self._populations: dict[tuple[Inputs, int | None, frozenset[str] | None], Population] = {}
        self._blanks: dict[str, None] = {}  # why some averages were withheld

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.fit.design.sample.frame, self.fit.spec.schema.settings.na_values)

    def _population(
        self, inputs: Inputs, group: int | None, fixed: frozenset[str] | None = None
    ) -> Population:
        """The fitted rows; with `fixed`, merged for predictions at which those are set."""
        if fixed is not None and fixed >= set(inputs.variables):
            return Population(inputs, {}, np.ones(1))
        key = inputs, group, fixed
        if key not in self._populations and fixed is not None:
            self._populations[key] = self._population(inputs, group).merged(fixed)
        elif key not in self._populations:
            self._populations[key] = population(inputs, self.fit.design.sample, self._reader, group)
        return self._populations[key]

    def _rows_at(self, point: Mapping[str, Level], inputs: Inputs, group: int | None) -> Population:
        """The fitted rows at `point`, less those that have a prediction neither there nor as is."""
        merged = self._population(inputs, group, frozenset(point))
        if not (inputs.reduced and merged.columns and len(merged.weights)):
            return merged.at(point)
        rows = self._population(inputs, group)
        if not rows.estimable.all():
            kept = rows.estimable | rows.at(point).estimable
            if kept.any():  # or else all stay, and their average is withheld
                merged = rows.take(np.flatnonzero(kept)).merged(point)
        return merged.at(point)

    def _observed(self, name: str) -> Population:
        inputs = next(own for own in self.inputs if name in own.variables)
        return self._population(inputs, None)

    def _check(self, option: str, name: object) -> None:
        if isinstance(name, str) and name in self.levels:
            return
        spec = self.fit.spec
        subject = "these class probabilities" if self.kind == "prior" else "these means"
        others = spec.measurements if self.kind == "prior" else spec.memberships
        remedy = suggest(name, self.levels) or " They have no predictors."
        if name == spec.schema.settings.group:
            remedy = " The table has rows for each group already."
        elif isinstance(name, str) and name in inputs_of(others).variables:
            remedy = f' Try kind="{"mean" if self.kind == "prior" else "prior"}".'
        raise ModelError(f"{option}= names {name!r}, which does not predict {subject}.{remedy}")

    def grid(self, at: Mapping[str, Any] | None) -> dict[str, list[Level]]:
        if at is not None and not isinstance(at, Mapping):
            raise ModelError(f'at= takes a dict such as {{"age": [20, 40]}}, not {at!r}.')
        found = {}
        for name, given in (at or {}).items():
            self._check("at", name)
            values = given if np.iterable(given) and not isinstance(given, str) else [given]
            found[name] = list(dict.fromkeys(self._value(name, value) for value in values))
        if not 0 < math.prod(map(len, found.values())) <= _MOST_POINTS:
            raise ModelError(f"at= must give from 1 to {_MOST_POINTS:,} combinations of values.")
        return found

    def _value(self, name: str, value: Any) -> Level:
        levels = self.levels[name]
        value = value.item() if isinstance(value, np.generic | np.ndarray) else value
        if levels is not None and isinstance(value, str | int | float):
            code = Column(name, np.zeros(1, np.int8), (value,)).coded(levels, strict=False)[0]
            if code >= 0:
                return levels[code]
        elif levels is None and isinstance(value, Real) and math.isfinite(value):
            return float(value)
        elif levels is None and value == "mean":
            rows = self._observed(name)
            return float(np.average(rows.numbers(name), weights=rows.weights))
        valid = 'finite numbers or "mean"' if levels is None else listing(map(label, levels), 12)
        raise DataError(f"at= sets {name!r} to {value!r}, but it takes {valid}.")

    def effects(self, dydx: str | Sequence[str] | bool | None) -> list[Effect]:
        if dydx is None or dydx is False:
            return []
        names: Any = self.levels if dydx is True else [dydx] if isinstance(dydx, str) else dydx
        if not np.iterable(names) or not (names := list(names)):
            remedy = suggest("", self.levels) or f' There are none for kind="{self.kind}".'
            raise ModelError(f"dydx= needs the names of predictors.{remedy}")
        found = []
        for name in names:
            self._check("dydx", name)
            if (levels := self.levels[name]) is not None:
                base = self._base(name, levels)
                others = (own for own in levels if own != base)
                found += [Effect(f"{name}={label(own)}", name, (own, base)) for own in others]
            else:
                binary = np.isin(self._observed(name).numbers(name), (0, 1)).all()
                found.append(Effect(name, name, (1.0, 0.0) if binary else None))
        return list(dict.fromkeys(found))

    def _base(self, name: str, levels: Sequence[Level]) -> Level:
        """The one level that has no dummy, or else the first."""
        dummies = [
            column
            for terms in self._observed(name).inputs.terms
            for column, factors in zip(terms.names, terms.term_of, strict=True)
            if len(factors) == 1 and name in names_in(factors[0])
        ]
        endings = {own: f"[T.{label(own)}]" for own in levels}
        left = [own for own, end in endings.items() if not any(d.endswith(end) for d in dummies)]
        return left[0] if len(left) == 1 else levels[0]

    def scenarios(
        self,
        points: Sequence[Mapping[str, Level]],
        slope: str | None,
        inputs: Inputs,
        group: int | None,
    ) -> Iterator[tuple[Scenario, Held]]:
        """The scenario at each of `points`, which set the same predictors; shared if it can be."""
        first = self.scenario(points[0], slope, inputs, group)
        still = inputs.still(points[0]) if len(points) > 1 and slope not in points[0] else None
        if not still:
            yield first, NOTHING_HELD
            yield from ((self.scenario(p, slope, inputs, group), NOTHING_HELD) for p in points[1:])
            return
        for at, held in enumerate(self._rows_at(points[0], inputs, None).held(points, still)):
            if not at:
                first = [(factor, held.narrowed(rows)) for factor, rows in first]
            yield first, held

    def scenario(
        self, point: Mapping[str, Level], slope: str | None, inputs: Inputs, group: int | None
    ) -> Scenario:
        """Predictions at `point`, or their derivative in the predictor `slope`.

        If some row's depends on an omitted term, the weights are NaN, and so is every average.
        """
        rows = self._rows_at(point, inputs, group)
        if not len(rows.weights):
            return self._withheld(self._rows_at(point, inputs, None).level(), _NO_ROWS)
        found = (
            rows.level()
            if slope is None
            else rows.derivative(slope, self._population(inputs, None))
        )
        if all(inputs.estimable(own.records).all() for _, own in found):
            return found
        return self._withheld(found, _OMITTED)

    def _withheld(self, scenario: Scenario, reason: str) -> Scenario:
        self._blanks[reason] = None
        return [(factor, own._replace(weights=np.nan * own.weights)) for factor, own in scenario]

    def marked(self, estimates: Estimates) -> tuple[Estimates, list[str]]:
        """Averages over the scenarios, with those that were withheld marked, and a note on them."""
        return estimates.with_blanks_marked(), [*self._blanks]
