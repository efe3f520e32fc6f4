"""The sandwich of a last step, from each unit's influence on all the steps' equations."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from lcapy.arrays import Array
from lcapy.design.sample import Sample
from lcapy.engine.expectation import log_joint, normalize
from lcapy.engine.information import unit_scores
from lcapy.engine.model import Model
from lcapy.inference import sandwich
from lcapy.stepwise.links import Given, Link
from lcapy.stepwise.structure import totals


def scores(model: Model, theta: Array, basis: Any) -> Array:
    """(directions, units)."""
    return np.hstack([own for _, own in unit_scores(model, theta, basis)])


def class_scores(model: Model, theta: Array, basis: Any) -> Array:
    """Each unit's score if it were known to be in each class, (directions, classes, units)."""
    each = np.eye(model.cells)[:, :, None].repeat(model.units, axis=2)
    return np.stack([scores(replace(model, assigned=own), theta, basis) for own in each], axis=1)


def meat(sample: Sample, influence: Array) -> Array:
    """The design's variance of the total of `influence` (directions, units)."""

    def some(units: Array | None) -> Iterable[tuple[slice, Array]]:
        own = influence if units is None else influence[:, units]
        return [(slice(0, own.shape[1]), own)]

    return sandwich.meat(sample, some, len(influence))


def score_variance(
    link: Link, given: Given, model: Model, theta: Array, basis: Any, correction: bool, drawn: bool
) -> Array:
    """The variance of the last step's total score.

    With `correction`, each unit also counts for what it does to the first step's estimates and to
    the error matrix. If classes are `drawn` from the weights, it is the mean over all such draws.
    """
    first, structure = link.first, link.structure
    by_class = class_scores(model, theta, basis)
    weights = normalize(log_joint(model, theta))[1] if model.assigned is None else model.assigned
    own = np.einsum("dkn,kn->dn", by_class, weights)
    influence = totals(own * given.part[0], given.unit, len(structure.first_unit))
    added: Any = 0.0
    if drawn:
        spread = (by_class - own[:, None]) * np.sqrt(weights * structure.sample.squares[given.unit])
        added = np.tensordot(spread, spread, ((1, 2), (1, 2)))
    if correction:
        slopes = by_class if link.weighs else (by_class - own[:, None]) * weights
        slopes = totals(slopes * model.weights, given.column, given.values.shape[-1])
        direct, cross = link.sensitivity(slopes)
        geometry = first.covariance.geometry
        if direct is not None:
            influence += direct[:, structure.first_unit]
        if first.estimated:
            moved = (
                cross @ geometry.inverse @ scores(first.problem.model, first.theta, geometry.free)
            )
            influence += moved[:, structure.first_unit]
        else:  # the rest has mean zero given the items, so it matters not if the samples overlap
            added = added + cross @ first.covariance.matrix @ cross.T
    return np.asarray(meat(structure.sample, influence) + added)
