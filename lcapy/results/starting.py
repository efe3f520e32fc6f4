"""`start=`: Stata's one default start, or the user's own values or classes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design import assemble
from lcapy.design.binding import Design
from lcapy.design.constraints import probability_names
from lcapy.design.feasible import feasible
from lcapy.design.settings import choice
from lcapy.design.spec import Spec
from lcapy.engine.collapse import spreads
from lcapy.engine.expectation import Workspace, log_joint, normalize
from lcapy.engine.race import PILOT
from lcapy.engine.space.base import Step
from lcapy.engine.starts import Pilot, fit_partition
from lcapy.errors import ModelError, suggest
from lcapy.results import ordering
from lcapy.results.group_search import Searcher

_STATA_EM_STEPS = 21
_ORDERS = 32
_NARROW = 0.05  # of the sample's variance, or of a wider class's


def starting_values(design: Design, start: Any) -> Array:
    if isinstance(start, str):
        choice("start", start, ("stata",))
        return _stata(design)
    if hasattr(start, "params") and hasattr(start, "spec"):
        spec = ordering.as_stated(start.spec) if restates(design, start) else start.spec
        for latent in spec.latents:
            spec = spec.with_base(latent, 0)
        values = pd.Series(spec.report(start.theta), spec.parameters.names)
        shared = values.index.intersection(design.spec.parameters.names)
        if not len(shared):
            raise ModelError("The fit given as start= has no parameter in common with this model.")
        start = values[shared]
    if isinstance(start, pd.Series | pd.DataFrame):
        start = _by_name_or_row(start, design.sample.frame.index)
    if not isinstance(start, Mapping):
        return from_classes(design, [_class_weights(design, start)])
    problem = design.problem
    theta = from_values(design.spec, Pilot(problem, 2_000).null, start)
    probabilities = design.spec.constraints.simplex >= 0
    theta[probabilities] += 1e-6  # EM cannot move a probability off zero
    return problem.space.project(theta[None])[0]


def for_narrow_classes(design: Design, searcher: Searcher, seed: int) -> Array | None:
    """Starts from the model without its constraints, if those fix a class to be narrow.

    Such a class sees only the rows next to it, so it stays wherever a random start puts it.
    """
    spec, problem = design.spec, design.problem
    if problem.fixed is None or problem.model.cells == 1:
        return None
    found = [own.values for own in spreads(problem.model, problem.initial[None])]
    if not any(own.min() < _NARROW * max(own.max(), 1) for own in found):
        return None
    unrestricted = replace(spec, constraints=spec.constraints._replace(restrictions=()))
    relaxed = assemble.problem(unrestricted, design.units)
    best, pilot = searcher(relaxed, None).solution.theta, Pilot(relaxed, PILOT)
    joint, rng = normalize(log_joint(pilot.model, best))[1], np.random.default_rng(seed)
    posteriors = [pilot.model.marginal(joint, (axis,)) for axis in range(len(spec.shape))]
    # The constraints name classes by number, so each class is tried in other roles.
    orders = [np.stack([rng.permutation(own) for _ in range(_ORDERS)], 1) for own in posteriors]
    varied = pilot.fit(np.tile(pilot.null, (_ORDERS, 1)), orders, steps=50, smoothing=0)
    return np.array([feasible(spec.components, problem.space, own) for own in varied])


def restates(design: Design, start: Any) -> bool:
    """Whether `start` is a fit whose model tells the same classes apart as this one does."""

    def roles(spec: Spec) -> tuple[object, ...]:
        specific = [own for own in spec.graph.equations if own.classes]
        return spec.latents, spec.schema.settings.constraints, specific

    return hasattr(start, "spec") and roles(start.spec) == roles(design.spec)


def _by_name_or_row(start: pd.Series | pd.DataFrame, rows: pd.Index) -> Any:
    """Values by parameter name as a dict, and values for the rows in the order of the rows."""
    if start.index.equals(rows):
        return start
    if start.index.is_unique and rows.isin(start.index).all():
        return start.reindex(rows)
    named = isinstance(start, pd.Series) and all(isinstance(name, str) for name in start.index)
    return start.to_dict() if named else start


def from_values(spec: Spec, theta: Array, values: Mapping[str, float]) -> Array:
    """`theta` with some parameters or probabilities set by name.

    Where only some of a set of probabilities are named, the rest share what is left.
    """
    parameters, probabilities = spec.parameters, probability_names(spec.parameters)
    reported = dict(zip(parameters.names, spec.report(theta), strict=True))
    spellings = {n.replace(" ", ""): n for n in (*reported, *parameters.aliases, *probabilities)}
    direct: dict[int, float] = {}
    for given, value in values.items():
        name = spellings.get(str(given).replace(" ", ""))
        if name is None:
            raise ModelError(
                f"There is no parameter {given!r}.{suggest(given, spellings.values())}"
            )
        if not isinstance(value, Real) or np.isnan(float(value)):
            raise ModelError(f"The value of {name} must be a number, not {value!r}.")
        if name not in probabilities:
            reported.update(dict.fromkeys(parameters.aliases.get(name, [name]), float(value)))
        elif (position := probabilities[name][1]) is None:
            raise ModelError(f"{name} depends on predictors, so give its coefficients instead.")
        else:
            direct[position] = float(value)
    with np.errstate(all="ignore"):
        theta = spec.internal(np.nan_to_num(list(reported.values()), posinf=700, neginf=-700))
    simplex = spec.constraints.simplex
    for first in set(simplex[list(direct)]):
        members = np.flatnonzero(simplex == first)
        named = np.isin(members, list(direct))
        theta[members[named]] = [direct[at] for at in members[named]]
        left, rest = 1 - theta[members[named]].sum(), theta[members[~named]] + 1e-300
        if left < -1e-3 or (named.all() and left > 1e-3) or (theta[members] < 0).any():
            name = next(n for n, (_, at) in probabilities.items() if at == members[named][0])
            raise ModelError(f"{name} and the rest of its set must be probabilities that sum to 1.")
        theta[members[~named]] = rest * max(left, 0) / rest.sum()
        theta[members] /= theta[members].sum()
    if not (theta[spec.relative()] >= 0).all():
        raise ModelError(
            "These values give a negative variance, or cutpoints that do not increase."
        )
    return theta


def from_classes(design: Design, assigned: list[Array]) -> Array:
    """The model fitted to each latent variable's class weights, (classes, units)."""
    problem = design.problem
    possible = Pilot(problem, problem.model.units, problem.initial).possible
    allowed = [(own + 1e-9) * mask for own, mask in zip(assigned, possible, strict=True)]
    weights = [(own / own.sum(axis=0))[:, None] for own in allowed]
    return fit_partition(problem, Workspace(problem.model), problem.initial[None], weights, 50)[0]


def _class_weights(design: Design, start: Any) -> Array:
    sample, shape = design.sample, design.spec.shape
    try:
        values = pd.DataFrame(start).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        values = np.zeros((0, 0))
    if len(shape) > 1 or len(values) != len(sample.frame) or values.shape[1] not in (1, shape[0]):
        raise ModelError(
            'start= takes "stata", a dict of values by parameter name, a fit, or, with one latent '
            "variable, a class or a row of class probabilities for each row of the data."
        )
    values = values[sample.rows]
    if values.shape[1] == 1:
        if not np.isin(values[~np.isnan(values)], np.arange(1, shape[0] + 1)).all():
            raise ModelError(f"The classes in start= must be whole numbers from 1 to {shape[0]}.")
        values = (values == np.arange(1, shape[0] + 1)).astype(float)
    if (values < 0).any():
        raise ModelError("The class probabilities in start= cannot be negative.")
    copies = 1.0 if sample.case_freq is None or sample.owner is not None else sample.case_freq
    return np.array([np.bincount(sample.row_unit, np.nan_to_num(own) * copies) for own in values.T])


def _stata(design: Design) -> Array:
    """Equal groups along the first principal component, then Stata's 21 steps of EM."""
    problem = design.problem
    assigned = [_principal_groups(design, name, size) for name, size in design.spec.latents.items()]
    theta, workspace = from_classes(design, assigned)[None], Workspace(problem.model)
    best, best_llf = theta, -np.inf
    for _ in range(_STATA_EM_STEPS):
        found = workspace.expect(theta)
        if not found.llf[0] >= best_llf:
            break
        best, best_llf = theta, found.llf[0]
        theta = problem.space.maximize(theta, found.sums, Step(1e-13))
    return best[0]


def _principal_groups(design: Design, latent: str, classes: int) -> Array:
    sample, records = design.sample, design.sample.records
    columns: dict[str, Array] = {}
    for response in design.spec.schema.responses.values():
        if response.latent == latent:
            stored = records.values[response.name]
            columns[response.name] = np.where(records.observed(response.name), stored, np.nan)
            for rule in response.rules:
                names = design.spec.schema.terms[rule.predictors].names
                columns |= {
                    name: row
                    for name, row in zip(names, records.design(rule.predictors), strict=True)
                    if name not in columns
                }
    values, weights = np.array(list(columns.values())), sample.row_weights
    known = np.isfinite(values) * weights
    values = np.nan_to_num(
        values - (np.nansum(values * known, axis=1) / known.sum(axis=1))[:, None]
    )
    spread = np.sqrt(values**2 @ weights / known.sum(axis=1))
    values = values[spread > 1e-12] / spread[spread > 1e-12, None]
    loadings = np.linalg.eigh((values * weights) @ values.T)[1][:, -1]
    scores = (loadings if loadings.sum() >= 0 else -loadings) @ values
    if sample.owner is not None:
        scores = np.bincount(sample.owner, scores) / np.bincount(sample.owner)
    order = np.argsort(scores, kind="stable")
    upper = np.empty(len(order))
    upper[order] = np.cumsum(sample.weights[order])
    edges = np.linspace(0, upper.max(), classes + 1)[:, None]
    overlap = np.minimum(upper, edges[1:]) - np.maximum(upper - sample.weights, edges[:-1])
    return np.maximum(overlap, 0) / sample.weights
