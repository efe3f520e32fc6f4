"""Estimates the measurement model again, together with a structural model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lcapy.arrays import Array
from lcapy.design import assemble
from lcapy.design.components.membership import Membership
from lcapy.design.spec import Spec
from lcapy.engine.model import Model
from lcapy.engine.newton import Solution
from lcapy.engine.problem import Problem
from lcapy.engine.space.space import Constraints, Space
from lcapy.errors import ModelError
from lcapy.graph import quote
from lcapy.inference import identification
from lcapy.inference.covariance import Covariance
from lcapy.stepwise import solving
from lcapy.stepwise.first_step import Classes, FirstStep, regrouped
from lcapy.stepwise.links import Assigned, Link, Smoothed
from lcapy.stepwise.structure import Structure, option_columns, predictors_of
from lcapy.syntax.rhs import names_in

_NODES = 15


def refit(first: FirstStep, structure: Structure) -> tuple[FirstStep, Solution]:
    """The joint model as a new first step, on the cases that have the structure's predictors.

    Its parameters are the structure's and then the measurement model's. It starts from the first
    step's classes, and so keeps their order.
    """
    present, own = structure.present, structure.design.problem
    first_unit, size = structure.first_unit[present], len(own.initial)
    measuring = size + np.arange(len(first.measuring))
    moved = np.full(len(first.theta), -1)
    moved[first.measuring] = measuring
    items = [
        replace(t, positions=moved[t.positions]) for t in first.items.model.take(first_unit).terms
    ]
    last = replace(structure.model, weights=structure.sample.weights[present])
    model = replace(last, terms=(*last.terms, *items))
    start = solving.rough(replace(own, model=last), first.posterior[:, first_unit])
    start = np.concatenate([start, first.theta[first.measuring]])
    constraints = _joined(structure.design.spec.constraints, first, moved)
    problem = Problem(model, Space(model.terms, constraints), start)
    solution = solving.maximum(problem, start)
    geometry = identification.geometry(solution)
    number = np.cumsum(structure.own_unit >= 0) - 1
    kept = structure.own_unit[structure.sample.case_unit] >= 0
    by_person = first.spec.schema.settings.id is not None
    sample = regrouped(structure.sample, number[structure.sample.case_unit[kept]], kept, by_person)
    refitted = replace(
        first,
        problem=problem,
        theta=solution.theta,
        covariance=Covariance(geometry, geometry.inverse, "oim"),
        sample=sample,
        measuring=measuring,
        plain=False,
        estimated=True,
    )
    return refitted, solution


def _joined(own: Constraints, first: FirstStep, moved: Array) -> Constraints:
    """The structure's constraints, and those among the measurement parameters."""
    simplex, ties, restrictions = first.spec.constraints
    simplex, ties = simplex[first.measuring], moved[ties]
    kept = tuple(
        row._replace(positions=moved[row.positions])
        for row in restrictions
        if (moved[row.positions] >= 0).all()
    )
    return Constraints(
        np.concatenate([own.simplex, np.where(simplex < 0, -1, moved[simplex])]),
        np.hstack([own.ties, ties[:, (ties >= 0).all(axis=0)]]),
        own.restrictions + kept,
    )


def inclusive_terms(spec: Spec) -> str:
    """Every variable of a structural model, as predictors of membership."""
    plan, responses = spec.plan, spec.schema.responses
    terms = [
        f"C({quote(name)})" if len(own.levels or ()) > 2 else quote(name)
        for name, own in responses.items()
    ]
    terms += map(quote, option_columns(plan))
    texts = [rule.predictors for rules in plan.rules.values() for rule in rules]
    terms += [f"({text})" for text in (*texts, plan.priors[0].predictors) if names_in(text)]
    return " + ".join(dict.fromkeys(terms)) or "1"


def check_lanza(spec: Spec, kernel: bool) -> None:
    plan = spec.plan
    if not plan.rules or predictors_of(plan) or names_in(plan.priors[0].predictors):
        raise ModelError(
            'Lanza\'s method takes outcomes alone, with no predictors. Use method="two-step" or '
            '"bch", or "proportional" with inclusive=True.'
        )
    if any(rule.columns for rules in plan.rules.values() for rule in rules):
        raise ModelError(
            "Lanza's method reverses the outcome's observed distribution, so it cannot allow for "
            'censoring, truncation, trials or exposure. Use method="bch" or "two-step".'
        )
    families = [(f.name, f.link) for own in spec.schema.responses.values() for f in own.families]
    if kernel and families != [("gaussian", "identity")]:
        raise ModelError('density="kernel" takes one Gaussian outcome. Use density="empirical".')


def lanza(first: FirstStep, included: Structure, structure: Structure, kernel: bool) -> Link:
    """Weights P(class | outcome), from the model in which `included` predicts membership."""
    model = first.problem.model
    if not kernel:
        terms = model.terms[: len(included.design.problem.model.terms)]
        return Assigned(first, structure, "proportional", Classes(replace(model, terms=terms)))
    points, shares = np.polynomial.hermite_e.hermegauss(_NODES)
    sample, (name,) = structure.design.sample, structure.design.spec.schema.responses
    values, weights = sample.records.values[name], sample.weights
    spread = np.sqrt(np.cov(values, aweights=weights, ddof=0))
    unit = np.repeat(structure.present, _NODES)
    shifts = np.resize(1.06 * spread * sample.nobs**-0.2 * points, len(unit))
    outcomes = sample.records.take(structure.own_unit[unit])
    outcomes.values[name] += shifts
    membership: Membership = included.design.spec.memberships[0]
    own_unit = included.own_unit[included.present][structure.first_unit[unit]]
    predictors = included.design.sample.records.take(own_unit)
    predictors.designs[membership.terms.text][1] += shifts
    prior, last = (
        _on(own.design.spec, records)
        for own, records in ((included, predictors), (structure, outcomes))
    )
    return Smoothed(first, structure, "proportional", Classes(prior), last, shares / shares.sum())


def _on(spec: Spec, records: assemble.Records) -> Model:
    return assemble.model(spec, assemble.Units(records, np.ones(records.rows)))
