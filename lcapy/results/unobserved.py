"""Withholds a class's parameters for a response that none of its members gave.

The few cases that have the response and a trace of posterior in the class push such an estimate
to 0 or 1, where the likelihood alone cannot tell it from a true boundary.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from lcapy.arrays import Array
from lcapy.design.components.base import Measurement
from lcapy.design.parameters import Parameter
from lcapy.errors import Diagnostic, listing
from lcapy.inference.covariance import BOUNDARY, NOT_IDENTIFIED, Covariance, Estimates
from lcapy.inference.identification import Geometry
from lcapy.report.table import Table
from lcapy.results import coefficients

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

# Expected members who have the response. Traces of posterior add up to a few cases, which leaves
# an interior estimate with an honestly wide interval, but a boundary one with none.
_TOO_FEW, _TOO_FEW_AT_A_BOUNDARY = 0.5, 5.0
_RARELY = 0.1  # of the class's members; a class that is merely small has its own finding


def withhold(fit: Fit, members: Callable[[], Array] | None = None) -> Fit:
    """The fit, with those parameters marked as not identified.

    `members` gives each unit's class weights (cells, units), if they are not its posterior.
    """
    records, geometry = fit.design.sample.records, fit.covariance.geometry
    if fit.run.degenerate or all(records.observed(n).all() for n in fit.spec.schema.responses):
        return fit
    support = _support(fit, fit.unit_posteriors[1] if members is None else members())
    if not (support < _TOO_FEW_AT_A_BOUNDARY).any():
        return fit
    jacobian = coefficients.reported(fit.spec, fit.theta).jacobian
    reach = abs(jacobian).T

    def confined(directions: sparse.csr_array, least: float) -> Array:
        """The directions that move nothing but parameters with less support than that."""
        private = reach @ (support >= least) == 0
        squares = directions.multiply(directions).T
        return np.asarray(squares @ private > 0.999 * squares.sum(axis=1))

    free = confined(geometry.free, _TOO_FEW) & ~directions(geometry)
    edge = confined(geometry.boundary, _TOO_FEW_AT_A_BOUNDARY)
    if not (free.any() or edge.any()):
        return fit
    supported = np.flatnonzero((support >= _TOO_FEW) & (fit.estimates.status != BOUNDARY))
    covariance = _apart(fit.covariance, free, jacobian[supported])
    return replace(fit, covariance=_without(covariance, free, edge))


def _support(fit: Fit, members: Array) -> Array:
    """For each parameter, the cases behind it if its class rarely has the response, or else inf."""
    spec, sample, model = fit.spec, fit.design.sample, fit.design.problem.model
    members = members * sample.counts
    members = members if sample.owner is None else members[:, sample.owner]
    by_latent = {name: model.marginal(members, (at,)) for at, name in enumerate(spec.latents)}
    cases = {}
    for at, own in enumerate(spec.components):
        if isinstance(own, Measurement):
            classes, inside = by_latent[own.latent], sample.records.in_group(own.group)
            for response in own.responses:
                seen = classes @ (inside & sample.records.observed(response.name))
                cases[at, response.name] = np.where(
                    seen < _RARELY * (classes @ inside), seen, np.inf
                )
    support = np.full(len(spec.parameters.all), np.inf)
    for at, parameter in enumerate(spec.parameters.all):
        label = parameter.label
        for name in (label.response, label.term) if label.kind == "cov" else (label.response,):
            if (parameter.component, name) in cases:
                support[at] = min(support[at], cases[parameter.component, name][parameter.class_])
    return support


def _apart(covariance: Covariance, free: Array, supported: sparse.csr_array) -> Covariance:
    """The same covariance, in directions of which those `free` move no `supported` parameter.

    An axis of the information moves what its class shares with others, such as a slope, a little.
    """
    old = covariance.geometry
    loadings = supported @ old.free
    if not loadings[:, np.flatnonzero(free)].count_nonzero():
        return covariance
    moved = loadings.toarray() / ((abs(supported) @ abs(old.free)).sum(axis=1)[:, None] + 1e-300)
    leak = np.zeros((len(free), len(free)))
    leak[np.ix_(~free, free)] = np.linalg.lstsq(moved[:, ~free], moved[:, free], rcond=1e-8)[0]
    turn, back = (sparse.csr_array(np.eye(len(free)) + sign * leak) for sign in (-1, 1))
    geometry = replace(
        old, free=old.free @ turn, inverse=back @ old.inverse @ back.T, flat=back @ old.flat
    )
    return replace(covariance, geometry=geometry, matrix=back @ covariance.matrix @ back.T)


def _without(covariance: Covariance, free: Array, edge: Array) -> Covariance:
    """Those free and boundary directions become flat ones, with unit scale and no variance."""
    old, added = covariance.geometry, int(edge.sum())
    gone = np.append(free, np.ones(added, bool))

    def cleared(matrix: Array) -> Array:
        return np.where(gone | gone[:, None], 0.0, np.pad(matrix, (0, added)))

    flat = np.pad(old.flat, ((0, added), (0, 0)))
    flat = flat[:, np.linalg.norm(flat[~gone], axis=0) > 1e-3]
    # A direction off a boundary is as short as the root of the probability, too short to notice.
    lifting = old.boundary[:, np.flatnonzero(edge)]
    lifting = lifting @ sparse.diags_array(1 / abs(lifting).sum(axis=0))
    geometry = replace(
        old,
        free=sparse.hstack([old.free, lifting], format="csr"),
        scale=np.where(gone, 1.0, np.pad(old.scale, (0, added))),
        boundary=old.boundary[:, np.flatnonzero(~edge)],
        inverse=cleared(old.inverse),
        flat=np.hstack([flat, np.eye(len(gone))[:, gone]]),
        rank=old.rank + old.flat.shape[1] - flat.shape[1],
    )
    return replace(covariance, geometry=geometry, matrix=cleared(covariance.matrix))


def directions(geometry: Geometry) -> Array:
    """Which of the free directions were withheld."""
    unscaled = geometry.flat.any(axis=1) & (geometry.scale == 1)
    return np.asarray(unscaled & ~geometry.inverse.any(axis=1))


def otherwise_identified(geometry: Geometry) -> bool:
    """Whether all the rest is identified, and with it every case's class."""
    return geometry.rank == geometry.count and not geometry.flat[~directions(geometry)].any()


def affected(geometry: Geometry, estimates: Estimates) -> Array:
    """Which quantities are arbitrary because they depend on a withheld direction."""
    reach = abs(estimates.loadings) @ directions(geometry).astype(float)
    return np.asarray((reach > 0) & (estimates.status == NOT_IDENTIFIED))


def blanked(fit: Fit, table: Table) -> pd.DataFrame:
    """A table's frame without its arbitrary estimates, for a figure, which has no remarks."""
    if not directions(fit.covariance.geometry).any():
        return table.frame
    marks = [(table.remarks or {}).get(at, "") for at in range(len(table.frame))]
    arbitrary = np.array([NOT_IDENTIFIED in own for own in marks])
    return table.frame.assign(estimate=table.frame["estimate"].mask(arbitrary))


def caution(fit: Fit, responses: Collection[str], result: str) -> None:
    """Warn if a `result` that cannot mark them uses withheld parameters of these responses."""
    from lcapy.results.estimation import warn

    if names := [own.name for own in _parameters(fit) if own.label.response in responses]:
        message = (
            f"{result} on {listing(names)}, about which the data say nothing. Leave that "
            "response out, or fit again with those fixed by constraints=."
        )
        warn([Diagnostic("not_identified", message)])


def _parameters(fit: Fit) -> list[Parameter]:
    geometry = fit.covariance.geometry
    if not directions(geometry).any():
        return []
    return [fit.spec.parameters.all[at] for at in affected(geometry, fit.estimates).nonzero()[0]]


def findings(fit: Fit) -> Iterator[Diagnostic]:
    if not (parameters := _parameters(fit)):
        return
    responses = listing(dict.fromkeys(own.label.response for own in parameters))
    yield Diagnostic(
        "not_identified",
        f"The data say nothing about {listing(own.name for own in parameters)}, because the class "
        f"in brackets has next to no members for whom {responses} is observed. What is printed "
        "for that class is arbitrary, even if it is 0 or 1. Leave it out of the report, or fix it "
        "with constraints=.",
    )
