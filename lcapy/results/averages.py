"""Class probabilities and class means, averaged over rows, as functions of the parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Measurement, Output
from lcapy.design.components.membership import Membership
from lcapy.design.records import Records
from lcapy.design.sample import Sample
from lcapy.design.spec import Spec
from lcapy.inference.covariance import Local, differentiate

_ROWS = 4_096
_ELEMENTS = 400_000


class Rows(NamedTuple):
    """Records to average over, with their weights."""

    records: Records
    weights: Array

    def in_group(self, group: int | None) -> Rows:
        if group is None:
            return self
        rows = np.flatnonzero(self.records.in_group(group))
        return Rows(self.records.take(rows), self.weights[rows])

    def chunks(self) -> Iterator[Rows]:
        for start in range(0, self.records.rows, _ROWS):
            run = slice(start, start + _ROWS)
            yield Rows(self.records.take(run), self.weights[run])


ONE_ROW = Rows(Records(1), np.ones(1))  # enough for what does not depend on predictors


def fitted_rows(sample: Sample, by_person: bool = False) -> Rows:
    """The fitted rows; `by_person`, weighted so that each person counts once."""
    weights = sample.row_weights
    if by_person and sample.owner is not None:
        weights = weights / np.bincount(sample.owner)[sample.owner]
    return Rows(sample.records, weights)


def memberships(spec: Spec, group: int | None) -> list[Membership]:
    return [own for own in spec.memberships if own.group in (None, group)]


def measurements(spec: Spec, group: int | None) -> list[Measurement]:
    return [own for own in spec.measurements if own.group in (None, group)]


def shares_vary(spec: Spec) -> bool:
    return any(own.terms.variables for own in spec.memberships)


def prior(
    spec: Spec, values: Sequence[Array], records: Records, group: int | None, kept: Sequence[str]
) -> Array:
    """Prior probabilities of the latent variables `kept`, (..., their classes, rows or 1).

    `values` holds the parameters (..., sets, size) of each of `memberships(spec, group)`.
    """
    axis = {name: at for at, name in enumerate(spec.latents)}
    operands: list[Any] = []
    for own, parameters in zip(memberships(spec, group), values, strict=True):
        names = (*own.prior.parents, own.latent)
        operands += [
            own.probabilities(parameters, records),
            [..., *map(axis.get, names), len(axis)],
        ]
    wanted: list[Any] = [..., *map(axis.get, kept), len(axis)]
    found: Array = np.einsum(*operands, wanted, optimize=len(axis) > 2)
    return found


def average(function: Callable[[Records], Array], rows: Rows) -> Array:
    """The weighted mean of (..., rows), over the rows in which it is not NaN."""
    total: Any = 0.0
    weight: Any = 0.0
    for records, weights in rows.chunks():
        values = function(records)
        if values.shape[-1] == 1 < records.rows:
            return values[..., 0]
        own = values @ weights
        if np.isnan(own).any():
            known = ~np.isnan(values)
            total, weight = total + np.where(known, values, 0) @ weights, weight + known @ weights
        else:
            total, weight = total + own, weight + weights.sum()
    return np.asarray(total / weight)


def share_values(
    spec: Spec, theta: Array, rows: Rows, group: int | None, kept: Sequence[str]
) -> Array:
    """The mean prior probabilities alone, in the shape of the latent variables `kept`."""
    values = [theta[own.positions] for own in memberships(spec, group)]
    return average(lambda records: prior(spec, values, records, group, kept), rows)


def shares(spec: Spec, theta: Array, rows: Rows, group: int | None, kept: Sequence[str]) -> Local:
    """The mean prior probability of each joint class of `kept`, with its derivatives."""
    owners = memberships(spec, group)
    positions = np.concatenate([own.positions.ravel() for own in owners])
    edges = np.cumsum([own.positions.size for own in owners])[:-1]

    def function(batch: Array) -> Array:
        parts = zip(np.split(batch, edges, axis=1), owners, strict=True)
        values = [part.reshape(len(batch), *own.positions.shape) for part, own in parts]
        return average(lambda records: prior(spec, values, records, group, kept), rows)

    most = _most(rows, max(own.sets * len(own.classes) for own in owners))
    return differentiate(function, theta, positions, spec.relative()[positions], most)


def means(own: Measurement, theta: Array, rows: Rows) -> Iterator[tuple[int, Output, Local]]:
    """Each class's mean of each of a component's outputs, with its derivatives."""
    outputs = own.outputs

    def function(batch: Array) -> Array:
        return average(lambda records: own.means(batch[:, None], records), rows)

    for number, positions in zip(own.classes, own.positions, strict=True):
        found = differentiate(function, theta, positions, own.relative(), _most(rows, len(outputs)))
        for at, output in enumerate(outputs):
            yield number, output, Local(found.values[at, None], found.slopes[at, None], positions)


def _most(rows: Rows, elements: int) -> int:
    return max(_ELEMENTS // (min(rows.records.rows, _ROWS) * elements), 1)
