"""Class probabilities and class means, averaged over rows, as functions of the parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Measurement, Output
from lcapy.design.components.membership import Membership
from lcapy.design.components.regressed import Predicted
from lcapy.design.records import Records
from lcapy.design.sample import Sample
from lcapy.design.spec import Spec
from lcapy.inference.covariance import Local, differentiate
from lcapy.results.network import Network
from lcapy.results.predicted_means import predicted_means

_ROWS, _NARROW_ROWS = 4_096, 32_768  # in a chunk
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

    def chunks(self, size: int = _ROWS) -> Iterator[Rows]:
        for start in range(0, self.records.rows, size):
            run = slice(start, start + size)
            yield Rows(self.records.take(run), self.weights[run])


ONE_ROW = Rows(Records(1), np.ones(1))  # enough for what does not depend on predictors


def fitted_rows(sample: Sample, by_person: bool = False) -> Rows:
    """The fitted rows; `by_person`, weighted so that each person counts once."""
    weights = sample.row_weights
    if by_person and sample.owner is not None:
        weights = weights / np.bincount(sample.owner)[sample.owner]
    return Rows(sample.records, weights)


def unit_weights(sample: Sample, group: int | None) -> Array:
    """The weight of each unit, or zero if it is outside the group."""
    inside = sample.records.in_group(group)
    if sample.owner is not None:
        inside = inside[np.flatnonzero(np.diff(sample.owner, prepend=-1))]
    return np.asarray(sample.weights * inside)


def memberships(spec: Spec, group: int | None) -> list[Membership]:
    return [own for own in spec.memberships if own.group in (None, group)]


def measurements(spec: Spec, group: int | None) -> list[Measurement]:
    return [own for own in spec.measurements if own.group in (None, group)]


def shares_vary(spec: Spec) -> bool:
    return any(own.terms.variables for own in spec.memberships)


def average(function: Callable[[Records], Array], rows: Rows, size: int = _ROWS) -> Array:
    """The weighted mean of (..., rows), over the rows in which it is not NaN."""
    total: Any = 0.0
    weight: Any = 0.0
    for records, weights in rows.chunks(size):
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
    network = Network(spec, theta, ancestry(spec, group, kept))
    size = _chunk_size(network, kept)
    return average(lambda records: network.joint(network.factors(records), kept), rows, size)


def _chunk_size(network: Network, kept: Sequence[str]) -> int:
    """Rows to take at once: more if they have few terms, and fewer if they have many cells."""
    most = _ELEMENTS // network.cells(kept)
    terms = max(len(own.terms.names) for own in network.owners)
    return max(min(most, _ROWS), min(most // terms, _NARROW_ROWS), 64)


def shares(spec: Spec, theta: Array, rows: Rows, group: int | None, kept: Sequence[str]) -> Local:
    """The mean prior probability of each joint class of `kept`, with its derivatives."""
    return mean_product(Network(spec, theta, ancestry(spec, group, kept)), rows, kept)


def ancestry(spec: Spec, group: int | None, kept: Sequence[str]) -> list[Membership]:
    """The membership models of `kept` and of all that lead to them. The others sum to one."""
    owners, needed = memberships(spec, group), set(kept)
    for _ in owners:
        needed |= {name for own in owners if own.latent in needed for name in own.prior.parents}
    return [own for own in owners if own.latent in needed]


def mean_product(network: Network, rows: Rows, kept: Sequence[str]) -> Local:
    """The mean of the network's probabilities of `kept`, with its derivatives."""
    if not any(own.terms.variables for own in network.owners):
        rows = Rows(rows.records.take(slice(1)), np.ones(1))
    values: Any = 0.0
    slopes: Any = 0.0
    for records, weights in rows.chunks(_chunk_size(network, kept)):
        own, derivatives = network.totals(records, weights / rows.weights.sum(), kept)
        values, slopes = values + own, slopes + derivatives
    return Local(values, slopes, network.positions)


def set_means(own: Measurement, theta: Array, rows: Rows) -> list[Local]:
    """For each of a component's parameter sets, the means of its outputs, with derivatives."""
    if isinstance(own, Predicted) and rows.records.rows > 1:
        size = min(max(_ELEMENTS // (own.sets * len(own.outputs)), 256), _ROWS)
        return predicted_means(own, theta, rows.chunks(size))

    def function(batch: Array) -> Array:
        return average(lambda records: own.means(batch[:, None], records), rows)

    most = max(_ELEMENTS // (min(rows.records.rows, _ROWS) * len(own.outputs)), 1)
    return [differentiate(function, theta, at, own.relative(), most) for at in own.positions]


def by_output(own: Measurement, sets: Sequence[Local]) -> Iterator[tuple[int, Output, Local]]:
    """The result of `set_means`, for one class and output at a time."""
    for number, (values, slopes, positions) in zip(own.classes, sets, strict=True):
        for at, output in enumerate(own.outputs):
            yield number, output, Local(values[at, None], slopes[at, None], positions)


def means(own: Measurement, theta: Array, rows: Rows) -> Iterator[tuple[int, Output, Local]]:
    """Each class's mean of each of a component's outputs, with its derivatives."""
    return by_output(own, set_means(own, theta, rows))
