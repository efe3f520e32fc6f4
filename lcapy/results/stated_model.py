"""Data from a model whose parameters are stated, not fitted."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design import constraints as restrictions
from lcapy.design import settings as options
from lcapy.design.binding import bind, specify
from lcapy.design.columns import Level, Reader
from lcapy.design.components.dependent import Correlated
from lcapy.design.components.regressed import family_extras
from lcapy.design.frames import as_frame
from lcapy.design.plan import RECORDED, Plan, Rule, resolve
from lcapy.design.records import Records
from lcapy.design.responses import WITH_LEVELS, describe, stated_family
from lcapy.design.settings import Settings
from lcapy.design.spec import Spec
from lcapy.engine.space.base import Restriction, equations, solve
from lcapy.errors import DataError, ModelError, listing
from lcapy.graph import ModelGraph, Span
from lcapy.results import simulation
from lcapy.syntax.formula import parse

_ROWS_FOR_A_LEVEL = 10
_ROUNDING = 1e-9


def simulate(
    formula: str | ModelGraph,
    params: Mapping[str, float] | pd.Series,
    n: int | None = None,
    *,
    data: Any = None,
    classes: int | None = None,
    constraints: Sequence[str] | str | None = None,
    group: str | None = None,
    id: str | None = None,
    invariant: str | Sequence[str] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Draw data from a stated model, with the true class in a column such as `true_C`.

    Parameters
    ----------
    formula : str or ModelGraph
        The model. A run such as ``y1..y6`` counts through the numbers. A response without
        `family` is Gaussian if its variance is stated, and discrete if its levels are.
    params : dict or Series
        Values by parameter name, or probabilities such as ``"P(y1=1)[2]"`` and ``"P(C=1)"``.
        None may be left out, unless the others imply it: a parameter that is held equal, or the
        last of a set of probabilities.
    n : int, optional
        The number of cases, for a model without predictors.
    data : DataFrame, optional
        Predictors, and columns that options name. One case is drawn for each row. To censor
        durations, give the end of each row's follow-up as its time, with an event of 0.
    classes, constraints, group, id, invariant
        As in `fit`.
    seed : int
        The same seed gives the same data.

    Examples
    --------
    >>> import lcapy as lc
    >>> params = {"P(C=1)": 0.7, "y~1[1]": 0, "y~1[2]": 5, "var(y)[1]": 1}
    >>> data = lc.simulate("y ~ 1 | C(2)", params, 5000)
    >>> data.groupby("true_C")["y"].mean().round().abs().tolist()
    [0.0, 5.0]
    """
    rng = simulation.generator(seed)
    if (n is None) == (data is None):
        raise ModelError("Give either n, or data with one row for each case.")
    frame = simulation.blank_rows(n) if data is None else as_frame(data)
    if not len(frame):
        raise DataError("The data have no rows.")
    values = _checked(params)
    settings = Settings(group=group, id=id, invariant=options.invariances(invariant, group))
    stated = (*options.constraint_texts(constraints), *(f"{k} = {v!r}" for k, v in values.items()))
    with np.errstate(all="ignore"):
        spec = _specified(parse(formula, classes), frame, settings, list(values), stated)
        theta = _solved(spec)
    _check_possible(spec, theta)
    return simulation.with_classes(spec, *simulation.draw(spec, theta, frame, rng, False), {})


def _checked(params: object) -> dict[str, float]:
    if not isinstance(params, Mapping | pd.Series):
        raise ModelError('params takes values by name, such as {"P(C=1)": 0.6, "y~x[1]": 2}.')
    for name, value in params.items():
        if not isinstance(value, Real) or not math.isfinite(value):
            raise ModelError(
                f"The value of {name} must be a finite number, not {value!r}. State a boundary "
                "as a probability of 0 or 1."
            )
    return {str(name): float(value) for name, value in params.items()}


def _specified(
    graph: ModelGraph,
    frame: pd.DataFrame,
    settings: Settings,
    names: Sequence[str],
    stated: tuple[str, ...],
) -> Spec:
    """The model with each stated value as a constraint, bound to placeholder responses."""
    frame = frame.assign(**dict.fromkeys(_new_responses(graph, frame), np.nan))
    plan = resolve(graph, frame)
    levels = {name: _levels(name, rules, names) for name, rules in plan.rules.items()}
    most = max([3, *(len(own or ()) for own in levels.values())])
    copies = math.ceil(
        max([_ROWS_FOR_A_LEVEL * most, *(v.classes for v in graph.latents)]) / len(frame)
    )
    rows = frame.iloc[np.tile(np.arange(len(frame)), copies)].reset_index(drop=True)
    design = bind(graph, _with_placeholders(plan, rows, levels), settings)
    for finding in design.findings:
        if finding.code == "collinear":
            raise DataError(f"{finding.message} Every term must vary in data=.")
    schema = design.spec.schema
    for terms in schema.terms.values():
        learns = terms.model_spec is not None and terms.model_spec.transform_state
        if learns and (copies > 1 or set(terms.variables) & set(plan.rules)):
            raise ModelError(
                f"{terms.text!r} learns a transformation from a response, or from too few rows. "
                "Write it with numbers, as in I(x - 5)."
            )
    schema = replace(schema, settings=replace(settings, constraints=stated))
    return specify(graph, plan, schema, design.sample)


def _new_responses(graph: ModelGraph, frame: pd.DataFrame) -> list[str]:
    """The responses that `frame` lacks, with the members of each run side by side."""
    responses = [response for equation in graph.equations for response in equation.responses]
    names = [name for own in responses if isinstance(own, Span) for name in _run(own, frame)]
    names += [own for own in responses if isinstance(own, str)]
    return [name for name in dict.fromkeys(names) if name not in frame]


def _run(span: Span, frame: pd.DataFrame) -> list[str]:
    if span.first in frame and span.last in frame:
        return []
    first, last = (re.fullmatch(r"(.*?)(\d{1,4})", end) for end in (span.first, span.last))
    if not first or not last or first[1] != last[1] or int(first[2]) > int(last[2]):
        raise ModelError(f"{span} is not a numbered run such as y1..y6. List its responses with +.")
    numbers = range(int(first[2]), int(last[2]) + 1)
    names = [f"{first[1]}{number:0{len(first[2])}}" for number in numbers]
    if present := [name for name in names if name in frame]:
        raise ModelError(f"The data have only {listing(present)} of {span}. Drop those columns.")
    return names


def _levels(name: str, rules: Sequence[Rule], names: Sequence[str]) -> list[Level] | None:
    """A discrete response's levels, from `levels=` or else from the names of its parameters."""

    def named(pattern: str) -> list[str]:
        own = re.compile(pattern.format(rf"\s*`?{re.escape(name)}`?\s*"))
        return list(dict.fromkeys(found[1].strip() for n in names if (found := own.match(n))))

    options = {key: value for rule in rules for key, value in rule.options.items()}
    families = {stated_family(rule) for rule in rules} - {"pointmass"}
    if "levels" in options:
        return list(options["levels"])
    if not families & {None, *WITH_LEVELS} or (None in families and named(r"var\(({})\)")):
        return None
    found = [_level(text) for text in named(r"P\({}=(.*)\)") or named(r"{}=([^~]*)~")]
    if "base" in options and options["base"] not in found:
        found.insert(0, options["base"])
    if set(found) <= {0, 1} and (found or families == {"bernoulli"}):
        return [0.0, 1.0]
    if not found and families == {"ordinal"} and (cuts := named(r"cut\({},\s*(\d+)\)")):
        return [float(level) for level in range(1, len(cuts) + 2)]
    if len(found) < 2 or ("base" not in options and not named(r"P\({}=(.*)\)")):
        raise ModelError(
            f"Nothing says what values {name!r} takes. State family= or levels=[...], or give "
            f"var({name}) if it is Gaussian, or its probabilities, as in P({name}=1)."
        )
    return found


def _level(text: str) -> Level:
    return float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else text


def _with_placeholders(
    plan: Plan, frame: pd.DataFrame, levels: Mapping[str, Sequence[Level] | None]
) -> pd.DataFrame:
    """`frame` with responses that fit their families. They set only the internal scale."""
    rng, rows = np.random.default_rng(0), len(frame)
    columns: dict[str, Any] = {}
    for name, own in levels.items():
        if own is None:
            columns[name] = rng.random(rows)
            continue
        codes = rng.permutation(rows) % len(own)
        is_text = any(isinstance(level, str) for level in own)
        columns[name] = (
            pd.Categorical.from_codes(codes, own, True) if is_text else np.take(own, codes)
        )
    reader = Reader(frame.assign(**columns), ())
    responses = describe(plan, {name: reader(name, "a response") for name in levels})
    for name, response in responses.items():
        for rule, family in zip(response.rules, response.families, strict=True):
            if response.levels is not None or family.name == "pointmass":
                continue
            read = {
                column: reader(column, f"named by {option}=").numbers(f"named by {option}=")
                for option, column in rule.columns.items()
                if isinstance(column, str) and option not in RECORDED
            }
            # Positive, so that a later equation may take their logarithm.
            linear = np.full(rows, 10.0 if family.link == "identity" else 1.0)
            eta = [linear, *np.ones((len(family.auxiliary), rows))]
            extras = family_extras(rule, Records(rows, columns=read))
            for key, values in family.sample(rng, eta, np.full(rows, np.nan), extras).items():
                if isinstance(column := name if key == "y" else rule.options[key], str):
                    columns[column] = values
    return frame.assign(**columns)


def _solved(spec: Spec) -> Array:
    """The one parameter vector that meets the constraints."""
    simplex, ties, stated = spec.constraints
    rows = [*stated, *(Restriction(pair, np.array([1.0, -1.0]), 0.0, "") for pair in ties.T)]
    for first in np.unique(simplex[simplex >= 0]):
        members = np.flatnonzero(simplex == first)
        rows.append(Restriction(members, np.ones(len(members)), 1.0, ""))
    try:
        found = solve(*equations(rows, np.arange(spec.size), spec.size), [r.text for r in rows])
    except ModelError as error:
        raise ModelError(
            f"{error} Probabilities must sum to 1 over the levels that are named or listed in "
            "levels=, and classes share their variances unless equal=none."
        ) from None
    if found.free.size:
        raise ModelError(f"params gives no value for {listing(_unstated(spec, found.free), 12)}.")
    theta: Array = np.where((simplex >= 0) & (np.abs(found.origin) < 1e-13), 0, found.origin)
    return theta


def _unstated(spec: Spec, free: Array) -> list[str]:
    """The names of the values that change along the directions `free`."""
    names = [
        name
        for name, (_, at) in restrictions.probability_names(spec.parameters).items()
        if at is not None and np.abs(free[at]).max() > _ROUNDING
    ]
    for parameter in spec.parameters.all:
        row = spec.components[parameter.component].row(parameter.at, parameter.index_)
        if row is not None:
            change = np.abs(row.coefficients @ free[row.positions]).max()
            names += [parameter.name] if change > _ROUNDING * np.abs(row.coefficients).max() else []
    return names


def _check_possible(spec: Spec, theta: Array) -> None:
    for name, (_, at) in restrictions.probability_names(spec.parameters).items():
        if at is not None and theta[at] < 0:
            raise ModelError(f"These values make {name} {theta[at]:.6g}, which is no probability.")
    cuts: dict[tuple[int, int], float] = {}
    for parameter, value in zip(spec.parameters.all, spec.report(theta), strict=True):
        if parameter.label.kind == "var" and value <= 0:
            raise ModelError(f"{parameter.name} must be positive.")
        if parameter.label.kind == "cut":
            if value < cuts.get((parameter.component, parameter.at), -np.inf):
                raise ModelError(f"{parameter.name} lies below the cutpoint before it.")
            cuts[parameter.component, parameter.at] = value
    for own in spec.components:
        if isinstance(own, Correlated) and not all(map(own.is_definite, theta[own.positions])):
            raise ModelError(
                f"The covariances of {listing(r.name for r in own.responses)} are too large for "
                "their variances: the matrix must be positive definite."
            )
