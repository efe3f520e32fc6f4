"""Binds a graph to a frame: the one way in which data reach the engine."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lcapy.design import assemble, constraints, equalities, symmetry
from lcapy.design.components.base import Component
from lcapy.design.components.build import build, excluded_rows
from lcapy.design.components.item import Item
from lcapy.design.components.membership import Membership
from lcapy.design.components.regressed import Predicted, family_extras
from lcapy.design.parameters import Parameters
from lcapy.design.plan import Plan, resolve
from lcapy.design.records import Records
from lcapy.design.responses import Response
from lcapy.design.sample import Sample, gather
from lcapy.design.schema import Schema
from lcapy.design.settings import Settings
from lcapy.design.spec import Spec
from lcapy.design.weighting import PROPORTIONS
from lcapy.engine.problem import Problem
from lcapy.engine.space.space import Constraints
from lcapy.errors import DataError, Diagnostic, ModelError, listing
from lcapy.graph import ModelGraph, quote
from lcapy.syntax.rhs import names_in


@dataclass(frozen=True, eq=False)
class Design:
    """A spec with its sample, and what was noticed while binding them."""

    spec: Spec
    sample: Sample
    findings: tuple[Diagnostic, ...]

    @property
    def units(self) -> assemble.Units:
        return assemble.Units(self.sample.records, self.sample.weights, self.sample.owner)

    @cached_property
    def problem(self) -> Problem:
        with np.errstate(all="ignore"):
            return assemble.problem(self.spec, self.units)

    def with_spec(self, spec: Spec) -> Design:
        return replace(self, spec=spec)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "problem"}


def bind(
    graph: ModelGraph, frame: pd.DataFrame, settings: Settings, measured: bool = False
) -> Design:
    """Check and encode `frame`, a private frame from `frames.as_frame`, for the model.

    With `measured`, an earlier step measured the classes, so a row needs no response.
    """
    if not len(frame):
        raise DataError("The data have no rows.")
    plan = resolve(graph, frame, measured)
    if settings.group in plan.rules:
        raise ModelError(f"{settings.group!r} cannot be both the group and a response.")
    with np.errstate(all="ignore"):
        schema, sample, findings = gather(plan, frame, settings)
        spec = specify(graph, plan, schema, sample)
        findings += _collinear(spec) + _direct_effects(spec) + _unlike_classes(schema, sample)
        findings += _not_counts(schema, sample)
    return Design(spec, sample, tuple(findings))


def specify(graph: ModelGraph, plan: Plan, schema: Schema, sample: Sample) -> Spec:
    """Lay out the parameters and constraints of a model on a sample that is already encoded."""
    cases = max(math.ceil(sample.nobs), len(sample.case_unit))
    for latent in graph.latents:
        if latent.classes > cases:
            raise DataError(f"{latent.classes} classes cannot be fitted to {cases} case(s).")
    on_link_scale: set[str] = set()
    stated = equalities.Equalities()
    components = build(plan, schema, sample)
    while schema.settings.constraints:
        parameters = Parameters(schema, components)
        rows = constraints.read(parameters, schema.settings.constraints)
        more = constraints.needing_link_scale(plan, parameters, rows) - on_link_scale
        if not more:
            stated = constraints.stated(parameters, rows)
            break
        on_link_scale |= more
        components = build(plan, schema, sample, on_link_scale)
    implied = equalities.structural(plan, schema, components)
    ties = np.hstack([np.zeros((2, 0), int), *implied.ties, *stated.ties])
    required = Constraints(
        _simplexes(components), ties, (*implied.restrictions, *stated.restrictions)
    )
    spec = Spec(graph, plan, schema, components, required, {})
    for name, classes in spec.latents.items():
        if any(spec.latents[other] != classes for other in spec.linked(name)):
            raise ModelError("invariant= needs the same number of classes at every wave.")
        spec.interchangeable[name] = symmetry.interchangeable(
            components, stated, spec.linked(name), classes
        )
    return spec


def _simplexes(components: tuple[Component, ...]) -> np.ndarray:
    """For each parameter, the first of the probabilities that it sums to one with, or -1."""
    firsts, sizes = [], []
    for own in components:
        direct = isinstance(own, Item) or (isinstance(own, Membership) and own.scaling is None)
        size = own.size
        firsts += [own.start + at * size if direct else -1 for at in range(own.sets)]
        sizes += [size] * own.sets
    return np.repeat(firsts, sizes)


def _collinear(spec: Spec) -> list[Diagnostic]:
    omitted: dict[str, list[str]] = {}
    for own in spec.components:
        if isinstance(own, Membership):
            named = [(own.latent, own.omitted)]
        else:
            named = (
                [(s.response, s.omitted) for s in own.sides] if isinstance(own, Predicted) else []
            )
        for subject, terms in named:
            for term in terms:
                omitted.setdefault(term, []).append(subject)
    alike: dict[str, list[str]] = {}
    for term, subjects in omitted.items():
        alike.setdefault(f"the equation for {listing(dict.fromkeys(subjects))}", []).append(term)
    for learnt in spec.schema.terms.values():
        for name, levels in learnt.variables.items():
            if levels is not None and len(levels) == 1:  # it has no dummy to omit
                alike.setdefault(f"the right-hand side {learnt.text}", []).append(name)
    if not alike:
        return []
    places = "; ".join(f"{listing(terms, 12)} from {place}" for place, terms in alike.items())
    message = (
        f"Terms that are constant, or that earlier terms determine, were omitted: {places}. "
        "Remove them, or one of the terms that they repeat."
    )
    return [Diagnostic("collinear", message)]


def _not_counts(schema: Schema, sample: Sample) -> list[Diagnostic]:
    freq, groups = sample.case_freq, len(schema.groups or "1")
    if schema.has_proportions(sample.nobs):
        message = f"{PROPORTIONS} Until then the estimates stand, without standard errors or tests."
        return [Diagnostic("not_counts", message)]
    # Percentages cannot be told from counts for certain, so nothing is withheld.
    percent = any(math.isclose(sample.nobs, total, rel_tol=0.003) for total in (100, 100 * groups))
    pooled = sample.nobs < 10  # as when several samples' proportions are stacked
    if (percent or pooled) and freq is not None and (freq % 1).any():
        guess = "percentages" if percent else "proportions"
        message = (
            f"freq={schema.settings.freq!r} has fractions that sum to {sample.nobs:.4g}. If they "
            f"are {guess}, standard errors, tests and criteria are wrong: turn them into counts."
        )
        return [Diagnostic("not_counts", message)]
    return []


def _unlike_classes(schema: Schema, sample: Sample) -> list[Diagnostic]:
    """A density has units and a probability has none, so classes cannot be compared by them."""
    names = [own.name for own in schema.responses.values() if _is_mixed(own, sample.records)]
    if not names:
        return []
    message = (
        f"Some values of {listing(names)} are exact in one class, and censored or discrete in "
        "another. That sets a density against a probability, so the classes depend on the units. "
        "Give every class the same event=, upper= and censoring limits, and families of one kind."
    )
    return [Diagnostic("unlike_classes", message)]


def _is_mixed(response: Response, records: Records) -> bool:
    """Whether some row contributes a density in one class and a probability in another."""
    if len(response.rules) == 1:
        return False
    densities, probabilities = np.zeros((2, records.rows), bool)
    for rule, family in zip(response.rules, response.families, strict=True):
        if family.name != "pointmass":
            rows = records.observed(response.name) & ~excluded_rows(response, family, rule, records)
            y = response.values(records.values[response.name], family)
            exact = family.is_density(y, family_extras(rule, records))
            densities |= rows & exact
            probabilities |= rows & ~exact
    return bool((densities & probabilities).any())


def _direct_effects(spec: Spec) -> list[Diagnostic]:
    """poLCA's users write `items ~ x` to predict membership, which here predicts the items."""
    found = []
    for prior in spec.plan.priors:
        latent = prior.latent
        if latent.predictors is not None or latent.classes < 2:
            continue
        sharing: dict[str, list[str]] = {}
        for response in spec.schema.responses.values():
            text = response.rules[0].predictors
            if response.latent == latent.name and response.levels and text != "1":
                sharing.setdefault(text, []).append(quote(response.name))
        for text, names in sharing.items():
            if len(names) > 1 and names_in(text):
                items = " + ".join(names) if len(names) < 7 else f"{names[0]} + ... + {names[-1]}"
                message = (
                    f"{text} predicts the responses themselves, within each class. To predict "
                    f'class membership, as poLCA does, write "{items} ~ 1 | {latent.name}'
                    f'({latent.classes}); {latent.name} ~ {text}". Add "{latent.name} ~ 1" if '
                    "this is what you meant."
                )
                found.append(Diagnostic("direct_effects", message))
    return found
