"""Covariances from the units' scores: the outer product, and the sandwich of a survey design."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from lcapy.arrays import Array
from lcapy.design.binding import Design
from lcapy.design.sample import Sample
from lcapy.engine.information import unit_scores
from lcapy.inference.covariance import Covariance
from lcapy.inference.identification import Geometry, invert

# Given some units, or None for all: runs of positions among them, with scores (directions, n).
Scores = Callable[[Array | None], Iterable[tuple[slice, Array]]]
_MOST_ELEMENTS = 5_000_000


def covariance(design: Design, theta: Array, geometry: Geometry, kind: str) -> Covariance:
    """The covariance of `kind` "oim", "opg" or "robust"."""
    if kind == "oim":
        return Covariance(geometry, geometry.inverse, kind)
    model, size = design.problem.model, len(geometry.inverse)

    def scores(units: Array | None) -> Iterable[tuple[slice, Array]]:
        return unit_scores(model if units is None else model.take(units), theta, geometry.free)

    if kind == "robust":
        matrix = geometry.inverse @ meat(design.sample, scores, size) @ geometry.inverse
        return Covariance(geometry, matrix, kind, design_df(design))
    inverse, flat = invert(outer_product(scores, design.sample.weights, size))
    if flat.shape[1] > geometry.flat.shape[1]:  # too few distinct rows for so many parameters
        geometry = replace(geometry, flat=flat)
    return Covariance(geometry, inverse, kind)


def design_df(design: Design) -> float | None:
    """Sampling units less strata, if the design is stratified."""
    survey = design.sample.survey
    if survey is None or design.spec.schema.settings.strata is None:
        return None
    return float(survey.sizes.sum() - np.count_nonzero(survey.sizes))


def outer_product(scores: Scores, weights: Array, size: int) -> Array:
    total = np.zeros((size, size))
    for units, own in scores(None):
        total += (own * weights[units]) @ own.T
    return total


def meat(sample: Sample, scores: Scores, size: int) -> Array:
    """The design's variance of the total score.

    Scores are totalled by sampling unit and centred within stratum, and each stratum's sum of
    squares is multiplied by m / (m - 1) for its m units, as in Stata.
    """
    survey = sample.survey
    if survey is None:
        return (
            outer_product(scores, sample.squares, size) * sample.nobs / max(sample.nobs - 1, 1e-9)
        )
    sizes = np.maximum(survey.sizes, 1 + 1e-9)
    root = np.sqrt(sizes / (sizes - 1))[survey.stratum]
    weight = np.ones(len(root)) if sample.case_weight is None else sample.case_weight
    mass = root * weight * (1 if sample.case_freq is None else sample.case_freq)
    centres = mass / np.sqrt(sizes[survey.stratum])
    centring = _squared_totals(sample, scores, size, survey.stratum, centres)
    if survey.cluster is None:
        return outer_product(scores, sample.total(root**2 * weight), size) - centring
    return _squared_totals(sample, scores, size, survey.cluster, mass) - centring


def _squared_totals(sample: Sample, scores: Scores, size: int, sets: Array, mass: Array) -> Array:
    """The sum over sets of cases of the outer product of their total of mass * score."""
    members = sparse.csr_array((mass, (sets, sample.case_unit)))
    found, most = np.zeros((size, size)), max(_MOST_ELEMENTS // max(size, 1), 1)
    for start in range(0, members.shape[0], most):
        some = members[start : start + most]
        units = np.unique(some.indices)
        by_unit = some[:, units].tocsc()
        totals = np.zeros((some.shape[0], size))
        for run, own in scores(units) if len(units) else ():
            part = by_unit[:, run].tocsr()
            touched = np.flatnonzero(np.diff(part.indptr))
            totals[touched] += part[touched] @ own.T
        found += totals.T @ totals
    return found
