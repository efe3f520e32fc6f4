"""Tells apart the reasons why an estimate at the edge of its range has no standard error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.regressed import Predicted
from lcapy.design.constraints import probability_names
from lcapy.design.parameters import Parameter
from lcapy.errors import Diagnostic, listing
from lcapy.inference.covariance import BOUNDARY, Local
from lcapy.inference.identification import Geometry
from lcapy.results import unobserved

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_ROUNDING, _UNDERFLOW = 1e-10, 1e-100  # in a central difference, and in its square


def unsaturated(geometry: Geometry, parts: list[Local]) -> list[Local]:
    """Predictions, where one that has run to 0 or 1 still depends on the direction that took it.

    Its derivatives round to zero there, so it would pass for constrained.
    """
    withheld = unobserved.directions(geometry)
    if not (withheld.any() or geometry.boundary.shape[1]):
        return parts
    arbitrary, edge = geometry.free @ withheld.astype(float), geometry.boundary.sum(axis=1)

    def restored(values: Array, slopes: Array, at: Array) -> Local:
        along = arbitrary[at] if (abs(arbitrary[at]) > 1e-6).any() else edge[at]
        lost = abs(slopes).sum(axis=-1) <= _ROUNDING * np.minimum(abs(values), 1) + _UNDERFLOW
        return Local(values, slopes + lost[:, None] * along, at)

    return [restored(*own) for own in parts]


def findings(fit: Fit) -> Iterator[Diagnostic]:
    spec = fit.spec
    yield from unobserved.findings(fit)
    if not fit.covariance.geometry.boundary.shape[1]:
        return
    marked = [
        parameter
        for parameter, status in zip(spec.parameters.all, fit.estimates.status, strict=True)
        if status == BOUNDARY
        and spec.constraints.simplex[spec.components[parameter.component].start] < 0
    ]
    arbitrary = [own for own in marked if _cannot_diverge(fit, own)]
    slopes = [own for own in marked if own.label.kind == "coef" and own.label.term != "1"]
    separating = [own for own in slopes if own not in arbitrary]
    if separating:
        yield _separation(separating)
    if arbitrary:
        yield Diagnostic(
            "not_identified",
            f"The data say nothing about {listing(own.name for own in arbitrary)}, since no case "
            "of the class has the values that it would take. What is printed is arbitrary. Hold "
            "them equal across classes, fix them, or simplify the model.",
        )
    separated = {own.component for own in separating}
    others = [own for own in marked if own.component not in separated and own not in arbitrary]
    yield from _limits(fit, others)


def _cannot_diverge(fit: Fit, parameter: Parameter) -> bool:
    """Whether it describes an uncensored Gaussian response, whose estimates are always finite."""
    own = fit.spec.components[parameter.component]
    return isinstance(own, Predicted) and all(
        family.name == "gaussian" and family.link == "identity" and not rule.columns
        for response in own.responses
        for rule, family in zip(response.rules, response.families, strict=True)
    )


def _separation(slopes: Sequence[Parameter]) -> Diagnostic:
    terms: dict[str, dict[str, None]] = {}
    for own in slopes:
        terms.setdefault(own.label.response, {})[own.label.term] = None
    causes = "; ".join(f"{listing(own)} predicts {name}" for name, own in terms.items())
    return Diagnostic(
        "separation",
        f"In some rows, {causes} perfectly, unless the class is empty or the outcome never varies "
        f"in it. So {listing(own.name for own in slopes)} has no finite estimate, standard error "
        "or Wald test. Merge the term's levels or drop it, or test it with lc.lrtest.",
    )


def _limits(fit: Fit, others: Sequence[Parameter]) -> Iterator[Diagnostic]:
    lifted = np.asarray(abs(fit.covariance.geometry.boundary).sum(axis=1)).ravel() > 0
    zeros = [
        f"{name} = 0"
        for name, (_, position) in probability_names(fit.spec.parameters).items()
        if position is not None and lifted[position] and fit.theta[position] < 1e-7
    ]
    cuts = [own.name for own in others if own.label.kind == "cut"]
    infinite = [own.name for own in others if own.label.kind != "cut"]
    parts = [listing(zeros, 12)] if zeros else []
    parts += [f"{listing(cuts)} beside a level that the class never gives"] if cuts else []
    parts += [f"{listing(infinite)} without limit"] if infinite else []
    if parts:
        yield Diagnostic(
            "boundary",
            f"Some estimates lie at a boundary (the class is in brackets): {'; '.join(parts)}. "
            "They have no standard errors, and the other standard errors treat them as known. "
            "Report them as such, or fix them with constraints=.",
            warns=False,
        )
