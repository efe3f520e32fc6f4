"""The structural model: outcomes and predictors of classes, bound to the first step's cases."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lcapy.arrays import Array
from lcapy.design import patterns
from lcapy.design.binding import Design
from lcapy.design.plan import RECORDED, Plan, resolve
from lcapy.design.sample import Sample
from lcapy.design.settings import Settings
from lcapy.design.spec import Spec
from lcapy.engine.model import Model
from lcapy.errors import ModelError, listing
from lcapy.graph import Equation, Latent, ModelGraph, quote, unused_name
from lcapy.stepwise.base_class import bind_against
from lcapy.stepwise.cases import case_frame
from lcapy.stepwise.first_step import FirstStep, regrouped
from lcapy.syntax.formula import parse
from lcapy.syntax.rhs import names_in
from lcapy.syntax.scanner import check_text


@dataclass(frozen=True, eq=False)
class Structure:
    """A structural design, and the units in which it meets the first step.

    Attributes
    ----------
    sample
        All of the first step's cases, in units that are alike in both steps.
    first_unit, own_unit
        Each of those units in the first step and in `design`; -1 if it lacks a predictor.
    """

    design: Design
    sample: Sample
    first_unit: Array
    own_unit: Array

    @cached_property
    def present(self) -> Array:
        return np.flatnonzero(self.own_unit >= 0)

    @cached_property
    def model(self) -> Model:
        """The structural terms on the units that are `present`."""
        return self.design.problem.model.take(self.own_unit[self.present])


def totals(values: Array, sets: Array, count: int) -> Array:
    """Add up (..., n) into (..., count), by each one's set. It may return `values` itself."""
    if len(sets) == count and (sets == np.arange(count)).all():
        return values
    rows = values.reshape(-1, len(sets))
    found = np.empty((len(rows), count))
    for at, row in enumerate(rows):
        found[at] = np.bincount(sets, row, count)
    return found.reshape(*values.shape[:-1], count)


def outcome_graph(first: FirstStep, formula: str | ModelGraph) -> ModelGraph:
    """The formula, with the first step's latent variable."""
    if not isinstance(formula, ModelGraph):
        check_text(formula, "y ~ 1")
    name, count = first.latent, first.spec.latents[first.latent]
    text = str(formula) if "~" in str(formula) else f"{formula} ~ 1"
    declared = f"{quote(name)}({count})" in text
    graph = parse(text if declared else f"{text}\n;{quote(name)}({count})")
    if len(graph.latents) > 1:
        raise ModelError(f"The formula may name no latent variable but the fit's {name}.")
    return graph


def predictor_graph(first: FirstStep, formula: str) -> ModelGraph:
    """A membership model alone, from its right-hand side or its whole statement."""
    check_text(formula, "x1 + x2")
    subject, tilde, _ = formula.partition("~")
    graph = parse(formula if tilde and subject.strip() else f"_ ~ {formula.lstrip('~ ')}")
    named = graph.equations[0].sole_subject()
    if len(graph.equations) > 1 or graph.associations or named not in ("_", first.latent):
        raise ModelError(
            f'covariates takes predictors alone, such as "x1 + x2", not {formula!r}. For outcomes '
            f'with them, use fit.distal("y ~ 1; {first.latent} ~ x1 + x2").'
        )
    return membership_graph(first, graph.equations[0].predictors)


def membership_graph(first: FirstStep, predictors: str) -> ModelGraph:
    name = unused_name(first.latent, first.sample.frame.columns)
    return ModelGraph((), (Latent(name, first.spec.latents[first.latent], predictors),))


def with_default_equal(first: FirstStep, graph: ModelGraph, equal: tuple[str, ...]) -> ModelGraph:
    """The graph with `equal` for every outcome whose formula does not say what classes share."""
    plan, name = resolve(graph, first.sample.frame, True), graph.latents[0].name
    added = tuple(
        Equation((outcome,), "1", name, tuple(k + 1 for k in rule.classes), (("equal", equal),))
        for outcome, rules in plan.rules.items()
        for rule in rules
        # A statement that names a point mass's class would replace it.
        if "equal" not in rule.options and rule.options.get("family") != "pointmass"
    )
    return replace(graph, equations=graph.equations + added)


def predictors_of(plan: Plan) -> list[str]:
    """The columns that predict outcomes."""
    texts = (rule.predictors for rules in plan.rules.values() for rule in rules)
    return list(dict.fromkeys(name for text in texts for name in names_in(text)))


def option_columns(plan: Plan) -> list[str]:
    values = (v for rules in plan.rules.values() for rule in rules for v in rule.columns.values())
    return list(dict.fromkeys(value for value in values if isinstance(value, str)))


def direct_causes(spec: Spec) -> list[str]:
    """The columns that the items depend on within a class: predictors, exposures and limits."""
    given = [name for name, option in spec.option_columns().items() if option not in RECORDED]
    return list(dict.fromkeys([*predictors_of(spec.plan), *given]))


def variables(plan: Plan) -> list[str]:
    """Every column that a structural model reads."""
    named = (*plan.rules, *predictors_of(plan), *names_in(plan.priors[0].predictors))
    return list(dict.fromkeys((*named, *option_columns(plan))))


def structure(first: FirstStep, graph: ModelGraph, settings: Settings) -> Structure:
    """Bind the graph to the first step's cases."""
    whole = first.sample.frame
    plan = resolve(graph, whole, True)
    items = {r.name for r in first.spec.schema.responses.values() if r.latent == first.latent}
    items |= set(first.spec.option_columns(RECORDED, items))
    if reused := [name for name in variables(plan) if name in items]:
        raise ModelError(
            f"{listing(reused)} helped to measure the classes, so cannot also be an outcome or a "
            "predictor of them. See fit.lcmean(), or fit the classes without it."
        )
    base = next(own.base for own in first.spec.memberships if own.latent == first.latent)
    design = bind_against(base, graph, case_frame(first, variables(plan), settings), settings)
    first_unit = first.sample.case_unit
    own_unit = np.full(len(first_unit), -1)
    own_unit[design.sample.rows] = design.sample.row_unit
    leaders, unit = patterns.collapse([first_unit, own_unit], len(own_unit))
    return Structure(design, regrouped(first.sample, unit), first_unit[leaders], own_unit[leaders])
