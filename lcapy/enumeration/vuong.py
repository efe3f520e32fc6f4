"""The Vuong-Lo-Mendell-Rubin test of one class count against the next."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg

from lcapy.arrays import Array
from lcapy.engine import threads
from lcapy.engine.information import unit_scores
from lcapy.inference import sandwich

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

FORMS = ("mplus", "vuong")
_UNITS = 20_000


class Vlmr(NamedTuple):
    """The ratio, the mean and SD of its reference distribution, and both tests."""

    ratio: float
    mean: float
    sd: float
    p: float
    adjusted: float
    adjusted_p: float


def vlmr(null: Fit, alternative: Fit, form: str) -> Vlmr:
    """Refer the likelihood ratio to a weighted sum of chi-squares (Lo, Mendell and Rubin 2001)."""
    with threads.numerics():
        weights = _eigenvalues(null, alternative, form)
        ratio = max(2 * (alternative.llf - null.llf), 0.0)
        added = alternative.n_params - null.n_params
        adjusted = ratio / (1 + 1 / (added * math.log(alternative.nobs)))
        mean, sd = float(weights.sum()), math.sqrt(2 * weights @ weights)
        return Vlmr(ratio, mean, sd, tail(weights, ratio), adjusted, tail(weights, adjusted))


def too_few_clusters(null: Fit, alternative: Fit) -> bool:
    """Whether the clusters' score totals span fewer directions than the test has parameters."""
    survey = alternative.design.sample.survey
    if survey is None or survey.cluster is None:
        return False
    spanned = survey.sizes.sum() - np.count_nonzero(survey.sizes)
    return bool(spanned < alternative.n_params - null.n_params)


def _eigenvalues(null: Fit, alternative: Fit, form: str) -> Array:
    """Of [[B1 V1, C V0], [-C' V1, -B0 V0]], for score products B and C and covariances V."""
    fits, sample = (alternative, null), alternative.design.sample
    inverses = [fit.covariance.geometry.inverse for fit in fits]
    edge, size = len(inverses[0]), sum(map(len, inverses))
    first, second = slice(0, edge), slice(edge, size)

    def scores(units: Array | None) -> Iterator[tuple[slice, Array]]:
        every = np.arange(len(sample.weights)) if units is None else units
        for start in range(0, len(every), _UNITS):
            run = slice(start, start + _UNITS)
            yield run, np.vstack([free_scores(fit, every[run]) for fit in fits])

    settings = alternative.spec.schema.settings
    if settings.cluster is not None or settings.strata is not None:
        products = sandwich.meat(sample, scores, size)
    else:
        products = sandwich.outer_product(scores, sample.squares, size)
        if form == "mplus" and settings.weights is not None:  # it leaves C's weights unsquared
            between = sandwich.outer_product(scores, sample.weights, size)[first, second]
            products[first, second], products[second, first] = between, between.T
    if form == "mplus":
        own = products[first, first], products[second, second]
        inverses = [bread @ meat @ bread for bread, meat in zip(inverses, own, strict=True)]
    products[second] *= -1
    return np.asarray(np.linalg.eigvals(products @ linalg.block_diag(*inverses)).real)


def free_scores(fit: Fit, units: Array) -> Array:
    """Some units' scores in the directions that are off the boundary, (directions, units)."""
    model, free = fit.design.problem.model.take(units), fit.covariance.geometry.free
    return np.hstack([own for _, own in unit_scores(model, fit.theta, free)])


def tail(weights: Array, x: float) -> float:
    """P(Q > x) for x >= 0, where Q is a sum of chi-squares of 1 df times `weights` of any sign.

    This is Imhof's (1961) inversion integral, moved onto a ray from the saddlepoint. There it
    does not oscillate, so the trapezoid rule converges fast and small tails keep their digits.
    """
    if not (weights > 0).any():
        return 0.0
    weights, x = weights / (2 * weights.max()), x / (2 * weights.max())  # the first pole is at 1

    def log_integrand(s: Array) -> Array:
        return np.asarray(
            -0.5 * np.log(1 - 2 * s[:, None] * weights).sum(axis=1) - s * x - np.log(s)
        )

    grid = 1 / (1 + np.exp(np.linspace(-14, 14, 141)))
    saddle = grid[log_integrand(grid).argmin()]
    width = (2 * ((weights / (1 - 2 * saddle * weights)) ** 2).sum() + saddle**-2) ** -0.5
    step = 0.1
    nodes = np.arange(-3.2, 30, step)
    along = width * np.exp(nodes - np.exp(-nodes) + 0.375j * np.pi)
    values = np.exp(log_integrand(saddle + along)) * along * (1 + np.exp(-nodes))
    return float(np.clip(values.sum().imag * step / np.pi, 0, 1))
