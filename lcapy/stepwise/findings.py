"""What is worth knowing about a stepwise analysis before its numbers are published."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.design.binding import Design
from lcapy.design.components.item import Item
from lcapy.engine.expectation import log_joint, normalize
from lcapy.errors import Diagnostic, ModelError, listing
from lcapy.results import classification, labels, pair_statistics
from lcapy.stepwise.first_step import FirstStep
from lcapy.stepwise.options import Method
from lcapy.stepwise.steps import Steps
from lcapy.stepwise.structure import direct_causes

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_SINGULAR, _NEARLY_SINGULAR = 1e-6, 0.1  # the error matrix's smallest singular value
_LARGE_SHIFT = 0.2
_UNEVEN = 0.05  # the change in items answered for a variable's standard deviation, over their mean
_OF_ANY_FIT = ("not_converged", "not_identified", "boundary", "separation")


class Shift(NamedTuple):
    """How the classes differ between the first step and a model that includes the structure."""

    moves: Array  # the share of each first-step modal class in each new one
    before: Array  # class shares
    after: Array
    drift: Array  # the share of each class's expected members that it has gained or lost
    probabilities: float | None  # the largest change in one of the items', if they were refitted


def error_matrix(first: FirstStep, method: Method) -> tuple[Array, list[Diagnostic]]:
    """P(assigned | true); an error if it is singular, and a finding if it nearly is."""
    assigned = first.assigned(method.assignment)
    errors = classification.error_matrix(first.posterior, assigned, first.sample.weights)
    least = np.linalg.svd(np.nan_to_num(errors), compute_uv=False)[-1]
    other = ' or assignment="proportional"' if method.assignment == "modal" else ""
    if least < _SINGULAR:
        empty = np.flatnonzero(~assigned.any(axis=1)) + 1
        cause = (
            f"no case is assigned to class {listing(empty)}" if len(empty) else "classes coincide"
        )
        raise ModelError(
            f"The error matrix is singular, because {cause}, so {method.name} cannot undo the "
            f'errors of classification. Use method="two-step"{other}.'
        )
    message = (
        f"The error matrix is nearly singular (its least singular value is {least:.3f}): the "
        "assignments hardly tell some classes apart, so the corrected estimates are unstable. "
        'Compare method="two-step", or use fewer classes.'
    )
    return errors, [Diagnostic("near_singular", message)] * bool(least < _NEARLY_SINGULAR)


def shift(steps: Steps, method: Method) -> Shift | None:
    """None for a method whose class weights are fixed by the first step."""
    first, outer, model = steps.first, steps.outer, steps.problem.model
    largest = None
    if steps.refitted is not None:
        unit, after = outer.first_unit[outer.present], steps.refitted.posterior
        weights = steps.refitted.sample.weights
        change = steps.refitted.theta[steps.refitted.measuring] - first.theta[first.measuring]
        discrete = first.spec.constraints.simplex[first.measuring] >= 0
        largest = float(np.abs(change[discrete]).max()) if discrete.any() else None
    elif model.assigned is None and steps.given is not None:
        unit, weights = outer.first_unit[steps.given.unit], model.weights
        after = normalize(log_joint(model, steps.solution.theta))[1]
    else:
        return None
    before, assigned = first.posterior[:, unit], first.assigned("modal")[:, unit]
    moves = classification.error_matrix(assigned, classification.modal(after), weights)
    # If the structural model is right, its posteriors average to the first step's, given the items.
    expected = classification.cross_classification(before, assigned, weights)
    if method.name == "ml" and method.assignment == "proportional":
        assert steps.given is not None
        assigned = np.eye(len(before))[:, steps.given.column]
        expected = classification.cross_classification(before, assigned, weights)
    found = classification.cross_classification(after, assigned, weights)
    drift = np.abs(found - expected).sum(axis=1) / expected.sum(axis=1)
    shares = (own @ weights / weights.sum() for own in (before, after))
    return Shift(moves, next(shares), next(shares), drift, largest)


def of_fit(fit: Fit, steps: Steps, method: Method, moved: Shift | None) -> list[Diagnostic]:
    bound = [*steps.outer.design.findings, *fit.design.findings]
    found = [own for own in bound if own.code != "direct_effects"]
    if steps.refitted is not None and steps.link is not None:
        found = [
            own for own in found if own.code != "suspicious_code" or own in fit.design.findings
        ]
    found += [own for own in fit.diagnostics if own.code in _OF_ANY_FIT]
    found += _missing(fit)
    if method.name == "bch":
        found += _out_of_range(fit, steps)
    if moved is not None:
        found += _shifted(fit, moved)
    if method.name in ("bch", "ml") and (direct := direct_causes(steps.first.spec)):
        message = (
            f"The items depend on {listing(direct)}, and one error matrix serves all its values. "
            'If it is related to these variables within a class, use method="two-step" with it.'
        )
        found.append(Diagnostic("direct_effects", message, warns=False))
    if method.name in ("bch", "ml"):
        found += _uneven(steps)
    return list(dict.fromkeys(found))


def _uneven(steps: Steps) -> Iterator[Diagnostic]:
    """Variables that, within classes, go with how many items a case has, and so with its errors."""
    first, structure = steps.first, steps.structure
    present, unit = structure.present, structure.first_unit[structure.present]
    answered = first.answered[unit]
    if answered.std() < _UNEVEN * answered.mean():
        return
    members = first.posterior[:, unit] * structure.sample.weights[present]
    names: dict[str, None] = {}
    for name, values in _variables(structure.design):
        values = values[structure.own_unit[present]]
        weights = members * ~np.isnan(values)
        sizes, pair = weights.sum(axis=1), np.array([np.nan_to_num(values), answered])
        mean = pair @ weights.sum(axis=0) / sizes.sum()
        pair -= mean[:, None]
        sums = pair @ weights.T
        within = (pair * weights.sum(axis=0)) @ pair.T - sums / (sizes + 1e-300) @ sums.T
        explained = within[0, 1] ** 2 / (within[0, 0] + 1e-300)
        beyond_chance = explained * sizes.sum() > 16 * within[1, 1]
        if beyond_chance and explained > (_UNEVEN * mean[1]) ** 2 * sizes.sum():
            names[name] = None
    if names:
        yield Diagnostic(
            "uneven_items",
            f"Within classes, {listing(names)} goes with how many items a case has, and so with "
            "its errors of classification. One error matrix serves all cases, so its relation to "
            'class may be biased. Use method="two-step".',
        )


def _variables(design: Design) -> Iterator[tuple[str, Array]]:
    """Each outcome, or its levels' indicators, and each term, by unit; NaN where missing."""
    records, schema = design.sample.records, design.spec.schema
    for name, response in schema.responses.items():
        for own in pair_statistics.outcomes(response, records):
            yield name, np.where(records.observed(name), own, np.nan)
    for text, terms in schema.terms.items():
        rows = zip(terms.names, records.design(text), strict=True)
        yield from (row for row in rows if row[0] != "1")


def missing_counts(fit: Fit) -> dict[str, float]:
    """How many cases lack each outcome that any lack."""
    sample = fit.design.sample
    counts = {
        name: sample.counts[~sample.records.observed(name)].sum()
        for name in fit.spec.schema.responses
    }
    return {name: count for name, count in counts.items() if count}


def _missing(fit: Fit) -> Iterator[Diagnostic]:
    sample = fit.design.sample
    if lacking := [f"{count:,.10g} lack {name!r}" for name, count in missing_counts(fit).items()]:
        message = (
            f"Of {sample.counts.sum():,.10g} cases, {listing(lacking, 20)} or what it needs. Each "
            "outcome uses the cases that have it."
        )
        yield Diagnostic("missing_outcomes", message, warns=False)


def _out_of_range(fit: Fit, steps: Steps) -> Iterator[Diagnostic]:
    """BCH's weighted proportions that are negative, and so were held at zero."""
    model, structure = steps.problem.model, steps.structure
    assert model.assigned is not None
    weights, negative = model.assigned * model.weights, []
    for own in fit.spec.measurements:
        if isinstance(own, Item):
            (response,) = own.responses
            codes = fit.design.sample.records.values[response.name]
            codes = codes[structure.own_unit[structure.present]]
            counts = weights @ (codes[:, None] == np.arange(own.size))
            raw, names = counts / counts.sum(axis=1, keepdims=True), labels.classes(fit, own.latent)
            negative += [
                f"P({response.name}={response.labels[level]}) is {raw[at, level]:.3g} "
                f"in class {names[at]}"
                for at, level in np.argwhere(raw < -1e-12)
            ]
    if negative:
        yield Diagnostic(
            "out_of_range",
            f"By BCH's weights, {listing(negative)}. The table holds it at 0, with no standard "
            'error or test. Use method="two-step" or "ml", which stay in range.',
        )


def _shifted(fit: Fit, moved: Shift) -> Iterator[Diagnostic]:
    names = labels.classes(fit, next(iter(fit.spec.latents)))
    if len(far := np.flatnonzero(moved.drift > _LARGE_SHIFT)):
        changes = (f"{moved.drift[at]:.0%} of class {names[at]}" for at in far)
        yield Diagnostic(
            "class_shift",
            f"The classes are no longer the first step's: the expected members change by "
            f"{listing(changes)}. The structural model is reshaping them, as a wrong family or a "
            'direct effect on an item does. Use method="bch", whose classes cannot move.',
        )
    elif len(far := np.flatnonzero(moved.moves.diagonal() < 1 - _LARGE_SHIFT)):
        changes = (f"{1 - moved.moves[at, at]:.0%} of class {names[at]}" for at in far)
        yield Diagnostic(
            "class_shift",
            f"The most probable class changes for {listing(changes)}. Informative variables do "
            'that, but so does a wrong model for them: compare method="bch".',
            warns=False,
        )
