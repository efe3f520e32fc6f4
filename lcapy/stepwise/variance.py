"""The sandwich of a last step, from each unit's influence on all the steps' equations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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
    found = np.empty((basis.shape[1], model.units))
    for run, own in unit_scores(model, theta, basis):
        found[:, run] = own
    return found


def class_scores(model: Model, theta: Array, basis: Any) -> Iterator[tuple[slice, Array]]:
    """Runs of units, with their scores if known to be in each class, (directions, classes, n)."""
    each = np.broadcast_to(np.eye(model.cells)[..., None], (model.cells, model.cells, model.units))
    runs = (unit_scores(replace(model, assigned=own), theta, basis) for own in each)
    for by_class in zip(*runs, strict=True):
        yield by_class[0][0], np.stack([own for _, own in by_class], axis=1)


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
    weights = normalize(log_joint(model, theta))[1] if model.assigned is None else model.assigned
    size, columns = basis.shape[1], given.values.shape[-1]
    own = np.empty((size, model.units))
    slopes = np.zeros((size, model.cells, columns if correction else 0))
    added: Any = 0.0
    for run, by_class in class_scores(model, theta, basis):  # in runs, which stay in cache
        own[:, run] = np.einsum("dkn,kn->dn", by_class, weights[:, run])
        if drawn:
            roots = np.sqrt(weights[:, run] * structure.sample.squares[given.unit[run]])
            spread = ((by_class - own[:, None, run]) * roots).reshape(size, roots.size)
            added = added + spread @ spread.T
        if correction:
            if not link.weighs:
                by_class -= own[:, None, run]
                by_class *= weights[:, run]
            by_class *= model.weights[run]
            column = given.column[run]
            low, high = column.min(), column.max() + 1
            slopes[..., low:high] += totals(by_class, column - low, high - low)
    own *= given.part[0]
    influence = totals(own, given.unit, len(structure.first_unit))
    if correction:
        direct, cross = link.sensitivity(slopes)
        geometry = first.covariance.geometry
        if direct is not None:
            influence += direct.take(structure.first_unit, axis=1)
        if first.estimated:
            moved = scores(
                first.problem.model, first.theta, geometry.free @ (cross @ geometry.inverse).T
            )
            influence += moved.take(structure.first_unit, axis=1)
        else:  # the rest has mean zero given the items, so it matters not if the samples overlap
            added = added + cross @ first.covariance.matrix @ cross.T
    return np.asarray(meat(structure.sample, influence) + added)
