"""Class probabilities and means at chosen values of the predictors, and marginal effects."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lcapy.design.columns import Column, Level, Reader, label
from lcapy.design.components.base import Measurement
from lcapy.design.settings import choice
from lcapy.engine import threads
from lcapy.errors import DataError, ModelError, listing, suggest
from lcapy.inference.covariance import Local, stack
from lcapy.inference.intervals import critical
from lcapy.report.table import Table
from lcapy.results import averages, labels, marginals
from lcapy.results.averages import Rows
from lcapy.results.scenarios import Inputs, Population, Scenario, inputs_of, population
from lcapy.results.tables import derived_table
from lcapy.syntax.rhs import names_in

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_MOST_POINTS = 10_000


class _Entry(NamedTuple):
    order: tuple[int, ...]
    key: tuple[Hashable, ...]
    shown: tuple[Hashable, ...]
    is_probability: bool


class _Target(NamedTuple):
    """Quantities that are averaged over the same rows, and the variables that can move them."""

    inputs: Inputs
    moved_by: Iterable[str]
    group: int | None
    entries: list[_Entry]
    average: Callable[[Rows], list[Local]]


class _Effect(NamedTuple):
    """A derivative, or with `levels` the change to the first from the second."""

    name: str
    variable: str
    levels: tuple[Level, Level] | None = None


def margins(
    fit: Fit,
    at: Mapping[str, Any] | None = None,
    *,
    dydx: str | Sequence[str] | bool | None = None,
    kind: str | None = None,
    latent: str | None = None,
    response: str | None = None,
    level: float = 0.95,
) -> Table:
    """Class probabilities or class means at chosen predictor values, or marginal effects.

    Predictors that are not set keep their values, and predictions are averaged over the fitted
    rows with their weights, as by Stata's `margins`. Each group is averaged over its own rows.

    Parameters
    ----------
    at : dict, optional
        One value or a list for each of some predictors; lists are crossed. A numeric predictor
        also takes "mean".
    dydx : str, list of str or True, optional
        Give the average marginal effects of these predictors, or of all. A number's is the
        derivative, through every term that uses it. A categorical or 0/1 predictor's is the
        change from its base level.
    kind : {"prior", "mean"}, optional
        Class probabilities, or each class's response means. The default is "prior" if there is
        a latent variable.
    latent, response : str, optional
        Only this latent variable's classes, or only this response's means.
    level : float
        The confidence level.

    Returns
    -------
    Table
        Indexed by each `at` variable, then "term" with `dydx`, then as `lcprob` or `lcmean` is.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("LIEEXAM..COPYEXAM ~ 1 | C(2); C ~ GPA", lc.datasets.load("cheating"))
    >>> fit.margins({"GPA": [1, 5]}).frame["estimate"].xs(2, level="class").round(2).to_dict()
    {1: 0.33, 5: 0.02}
    >>> fit.margins(dydx="GPA").frame["estimate"].round(2).tolist()
    [0.11, -0.11]
    """
    spec = fit.spec
    critical(level, None)
    default = "prior" if fit.graph.latents else "mean"
    kind = choice("kind", default if kind is None else kind, ("prior", "mean"))
    latents = list(spec.latents) if latent is None else [labels.one_latent(spec, latent)]
    if kind == "prior":
        if response is not None or not fit.graph.latents:
            cause = "response= is given" if fit.graph.latents else "There is no latent variable"
            raise ModelError(f'{cause}, so use kind="mean".')
        targets = list(_shares(fit, latents))
    else:
        targets = list(_means(fit, latents, response))
    predictors = _Predictors(fit, targets, kind)
    grid, effects = predictors.grid(at), predictors.effects(dydx)
    if fixed := [own.variable for own in effects if own.levels and own.variable in grid]:
        raise ModelError(f"The effect of {fixed[0]!r} compares its levels, so leave it out of at=.")
    entries, parts = [], []
    with threads.numerics():
        for number, values in enumerate(itertools.product(*grid.values())):
            point = dict(zip(grid, values, strict=True))
            for place, effect in enumerate(effects or [None]):
                key: tuple[Hashable, ...] = tuple(map(labels.natural, values))
                shown: tuple[str, ...] = tuple(f"{n}={label(v)}" for n, v in point.items())
                if effect is not None:
                    key, shown = (*key, effect.name), (*shown, effect.name)
                for target, scenario in predictors.scenarios(point, effect):
                    parts += _combined(target, scenario)
                    entries += [
                        _Entry((number, place, *o), key + k, shown + s, p and effect is None)
                        for o, k, s, p in target.entries
                    ]
        order = sorted(range(len(entries)), key=lambda own: entries[own].order)
        estimates = fit.covariance.delta(stack(parts, spec.size, np.array(order)))
    _, keys, rows, probabilities = zip(*(entries[own] for own in order), strict=True)
    names = [*grid, *["term"] * bool(effects), *["group"] * (spec.schema.groups is not None)]
    names += [*["latent"] * (len(spec.latents) > 1), "class"]
    names += ["response", "level"] if kind == "mean" else []
    subject = "class probabilities" if kind == "prior" else "means"
    subject = f"class {subject}" if kind == "mean" and fit.graph.latents else subject
    title = f"Average marginal effects on {subject}" if effects else f"Predicted {subject}"
    return derived_table(
        fit,
        estimates,
        labels.index(keys, names),
        title,
        level,
        np.array(probabilities),
        rows=list(rows),
        estimate_label="dy/dx" if effects else "Margin",
        notes=_notes(predictors, grid, effects),
    )


def _combined(target: _Target, scenario: Scenario) -> list[Local]:
    factors = np.array([factor for factor, _ in scenario])
    return [
        Local(
            np.sum([f * own.values for f, own in zip(factors, alike, strict=True)], axis=0),
            np.sum([f * own.slopes for f, own in zip(factors, alike, strict=True)], axis=0),
            alike[0].positions,
        )
        for alike in zip(*(target.average(rows) for _, rows in scenario), strict=True)
    ]


def _notes(predictors: _Predictors, grid: Iterable[str], effects: Sequence[_Effect]) -> list[str]:
    rest = [name for name in predictors.levels if name not in grid]
    notes = [f"Averaged over the fitted rows' values of {listing(rest, 12)}."] if rest else []
    bases = dict.fromkeys(f"{e.variable}={label(e.levels[1])}" for e in effects if e.levels)
    return notes + ([f"Discrete changes are from {listing(bases, 12)}."] if bases else [])


def _sections(
    fit: Fit, latents: Sequence[str]
) -> Iterator[tuple[int | None, str, Callable[[int], _Entry]]]:
    """Each group and latent variable, with the entry of each of its classes."""
    spec = fit.spec

    def entry(group: int | None, prefix: tuple[Hashable, ...], latent: str, at: int) -> _Entry:
        own = (*[latent] * (len(spec.latents) > 1), labels.classes(fit, latent)[at])
        shown = [f"{spec.schema.settings.group}={value}" for value in prefix]
        shown += [f"{latent}={own[-1]}"] if latent else []
        return _Entry((group or 0, latents.index(latent), at), (*prefix, *own), tuple(shown), True)

    for (group, prefix), latent in itertools.product(labels.groups(spec), latents):
        yield group, latent, partial(entry, group, prefix, latent)


def _shares(fit: Fit, latents: Sequence[str]) -> Iterator[_Target]:
    def average(group: int | None, latent: str, rows: Rows) -> list[Local]:
        return [averages.shares(fit.spec, fit.theta, rows, group, [latent])]

    for group, latent, entry in _sections(fit, latents):
        owners = {own.latent: own for own in averages.memberships(fit.spec, group)}
        causes = [latent]
        for name in causes:
            causes += [parent for parent in owners[name].prior.parents if parent not in causes]
        moved_by = inputs_of([owners[name] for name in causes]).variables
        entries = [entry(at) for at in range(fit.spec.latents[latent])]
        inputs = inputs_of(list(owners.values()))
        yield _Target(inputs, moved_by, group, entries, partial(average, group, latent))


def _means(fit: Fit, latents: Sequence[str], response: str | None) -> Iterator[_Target]:
    spec = fit.spec
    responses = [name for name, own in spec.schema.responses.items() if own.latent in latents]
    if response is not None:
        choice("response", response, tuple(responses))

    def average(own: Measurement, rows: Rows) -> list[Local]:
        found = averages.means(own, fit.theta, rows)
        return [local for _, output, local in found if response in (None, output.response)]

    for group, latent, entry in _sections(fit, latents):
        for own in averages.measurements(spec, group):
            outputs = [output for output in own.outputs if response in (None, output.response)]
            entries = [
                _Entry(
                    (*head.order, responses.index(output.response)),
                    (*head.key, output.response, marginals.output_level(spec, output)),
                    (*head.shown, marginals.output_name(spec, output)),
                    output.is_probability,
                )
                for head in (map(entry, own.classes) if own.latent == latent else ())
                for output in outputs
            ]
            if entries:
                inputs = inputs_of([own])
                yield _Target(inputs, inputs.variables, group, entries, partial(average, own))


class _Predictors:
    """Checks what is asked of the targets' predictors, and sets them."""

    def __init__(self, fit: Fit, targets: Sequence[_Target], kind: str) -> None:
        self.fit, self.targets, self.kind = fit, targets, kind
        self.levels = {name: t.inputs.variables[name] for t in targets for name in t.moved_by}
        self._populations: dict[tuple[Inputs, int | None, frozenset[str] | None], Population] = {}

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
            sample, schema, chosen = self.fit.design.sample, self.fit.spec.schema, None
            if group is not None:
                known = schema.encode(self._reader, sample.rows, responses=(), texts=())
                chosen = known.in_group(group)
            self._populations[key] = population(inputs, sample, self._reader, chosen)
        return self._populations[key]

    def _observed(self, name: str) -> Population:
        inputs = next(own.inputs for own in self.targets if name in own.inputs.variables)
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

    def effects(self, dydx: str | Sequence[str] | bool | None) -> list[_Effect]:
        if dydx is None or dydx is False:
            return []
        names: Any = self.levels if dydx is True else [dydx] if isinstance(dydx, str) else dydx
        if not np.iterable(names) or not (names := list(names)):
            raise ModelError(f"dydx= needs predictors.{suggest('', self.levels)}")
        found = []
        for name in names:
            self._check("dydx", name)
            if (levels := self.levels[name]) is not None:
                base = self._base(name, levels)
                others = (own for own in levels if own != base)
                found += [_Effect(f"{name}={label(own)}", name, (own, base)) for own in others]
            else:
                binary = np.isin(self._observed(name).numbers(name), (0, 1)).all()
                found.append(_Effect(name, name, (1.0, 0.0) if binary else None))
        return list(dict.fromkeys(found))

    def _base(self, name: str, levels: Sequence[Level]) -> Level:
        """The one level that has no dummy, or else the first."""
        dummies = [
            column
            for terms in self._observed(name).inputs.terms
            for column, factors in zip(terms.names, terms.term_of, strict=True)
            if len(factors) == 1 and name in names_in(factors[0])
        ]
        left = [own for own in levels if not any(d.endswith(f"[T.{label(own)}]") for d in dummies)]
        return left[0] if len(left) == 1 else levels[0]

    def scenarios(
        self, point: Mapping[str, Level], effect: _Effect | None
    ) -> Iterator[tuple[_Target, Scenario]]:
        fixed = frozenset([*point, *([effect.variable] if effect and effect.levels else [])])
        made: dict[tuple[Inputs, int | None], Scenario] = {}
        for target in self.targets:
            if effect is not None and effect.variable not in target.moved_by:
                continue
            key = target.inputs, target.group
            if key not in made:
                rows = self._population(*key, fixed).at(point)
                if effect is None:
                    made[key] = rows.level()
                elif effect.levels:
                    made[key] = rows.contrast(effect.variable, *effect.levels)
                else:
                    observed = self._population(target.inputs, None)
                    made[key] = rows.derivative(effect.variable, observed)
            yield target, made[key]
