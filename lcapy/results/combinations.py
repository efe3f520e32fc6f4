"""Linear combinations of parameters and probabilities, read from text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array
from lcapy.design.components.base import Component, Measurement
from lcapy.design.components.membership import Membership
from lcapy.design.constraints import probability_names
from lcapy.design.parameters import Linear
from lcapy.errors import FormulaError, ModelError
from lcapy.inference.covariance import (
    BOUNDARY,
    CONSTRAINED,
    NOT_IDENTIFIED,
    Derived,
    Estimates,
    Local,
    stack,
)
from lcapy.results import boundaries, coefficients, marginals, unobserved
from lcapy.syntax.scanner import check_text, scan

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


class Combinations(NamedTuple):
    """Expressions with their estimates, and the names in them that allow no inference."""

    rows: list[Linear]
    estimates: Estimates
    magnitudes: Array  # of the terms that were added up
    at_boundary: list[str]
    probabilities: dict[str, Component]  # those that are named


def read(fit: Fit, texts: str | Sequence[str]) -> list[Linear]:
    """The expressions in a text or several; commas separate them, as in statsmodels."""
    listed = [texts] if isinstance(texts, str) else list(texts) if np.iterable(texts) else []
    if not listed:
        raise ModelError(f'Give text such as "y~x[1] - y~x[2]", or a list of such, not {texts!r}.')
    parameters = fit.spec.parameters
    others, rows = probability_names(parameters), []
    for text in listed:
        check_text(text, "y~x[1] - y~x[2]")
        try:  # whole first, since a level's label may hold a comma
            rows += parameters.linear(text, others)
        except FormulaError:
            for piece in scan(text).split(","):
                wrapped = piece.text[:1] == "(" and not piece.outline[1:-1].strip("_")
                rows += parameters.linear((piece.inside() if wrapped else piece).text, others)
    return rows


def combine(fit: Fit, rows: list[Linear]) -> Combinations:
    spec = fit.spec
    known = probability_names(spec.parameters)
    names = list(dict.fromkeys(name for row in rows for name in row.coefficients))
    named = {name: known[name][0] for name in names if name in known}
    values, jacobian = coefficients.reported(spec, fit.theta)
    place = {name: at for at, name in enumerate([*spec.parameters.names, *named])}
    if named:
        parts = [_probability(fit, name, known) for name in named]
        more = stack(boundaries.unsaturated(fit.covariance.geometry, parts), spec.size)
        values = np.append(values, more.values)
        jacobian = sparse.vstack([jacobian, more.jacobian], format="csr")
    used = np.array([place[name] for name in names], int)
    values, jacobian = values[used], jacobian[used]
    each = fit.covariance.delta(Derived(values, jacobian))
    status, arbitrary = each.status, unobserved.affected(fit.covariance.geometry, each)
    extreme = np.isin(names, list(named)) & (np.minimum(values, 1 - values) < 1e-10)
    edge = (status == BOUNDARY) | ~np.isfinite(values) | (extreme & (status == ""))
    weights = sparse.csr_array([[row.coefficients.get(n, 0.0) for n in names] for row in rows])
    constants = np.array([row.constant for row in rows])
    derived = Derived(weights @ values + constants, sparse.csr_array(weights @ jacobian))
    estimates = fit.covariance.delta(derived)
    # What is left when equal parameters are subtracted is rounding, not variation.
    reach = abs(weights) @ (abs(jacobian) @ abs(fit.covariance.geometry.free)).sum(axis=1)
    estimates.status[abs(estimates.loadings).sum(axis=1) <= 1e-9 * reach] = CONSTRAINED
    estimates.status[abs(weights) @ arbitrary > 0] = NOT_IDENTIFIED  # however level it is there
    estimates.status[abs(weights) @ edge > 0] = BOUNDARY
    estimates.std_err[estimates.status != ""] = np.nan
    magnitudes = abs(weights) @ abs(values) + abs(constants)
    at_boundary = [name for name, own in zip(names, edge, strict=True) if own]
    return Combinations(rows, estimates, magnitudes, at_boundary, named)


def _probability(fit: Fit, name: str, known: dict[str, tuple[Component, int | None]]) -> Local:
    """A probability; with predictors, its mean over the sample as `lcprob` or `lcmean` gives it."""
    own, position = known[name]
    if position is not None:
        return Local(fit.theta[[position]], np.ones((1, 1)), np.array([position]))
    varies = own.varies if isinstance(own, Measurement) else True
    if varies and own.group is None and fit.spec.schema.groups is not None:
        raise ModelError(f"{name} differs between groups through its predictors. Use margins().")
    at = [other for other, (owner, _) in known.items() if owner is own].index(name)
    if isinstance(own, Membership):
        orders = (*own.parent_classes, own.classes)
        sets = np.unravel_index(at, [len(order) for order in orders])
        *given, number = (order[index] for order, index in zip(orders, sets, strict=True))
        joint = marginals.mean_shares(fit, own.group, (*own.prior.parents, own.latent))
        table = np.column_stack([joint.values, joint.slopes])
        table = table.reshape(*map(len, orders), -1)[*given]
        total = table.sum(axis=0)
        rate = table[number, 0] / total[0]
        slopes = (table[number, 1:] - rate * total[1:]) / total[0]
        return Local(np.array([rate]), slopes[None], joint.positions)
    assert isinstance(own, Measurement)
    levels = [(response.name, level) for response in own.responses for level in response.labels]
    number, (response, level) = at // len(levels), levels[at % len(levels)]
    values, slopes, positions = marginals.mean_outputs(fit, own, own.group)[number]
    mine = {out.level: i for i, out in enumerate(own.outputs) if out.response == response}
    if "" in mine:
        raise ModelError(f"{name} is fixed by the response's family, so it is not estimated.")
    if level in mine:
        return Local(values[[mine[level]]], slopes[[mine[level]]], positions)
    return Local(1 - values[[*mine.values()]], -slopes[[*mine.values()]], positions)
