"""Proportions strictly between 0 and 1."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from lcapy.arrays import Array
from lcapy.families.base import Derivatives, Extras, Family
from lcapy.families.links import LINKS, Curve
from lcapy.families.numerics import (
    HALF_LOG_2PI,
    bounded_exponent,
    moments,
    squarable,
    stirling,
)


@dataclass(frozen=True)
class Beta(Family):
    """Beta with shapes mu s and (1 - mu) s, for mu = cdf(eta) and s = exp(logs)."""

    name = "beta"
    is_probability = True

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return ("logs",)

    def invalid(self, y: Array, extras: Extras) -> tuple[Array, str]:
        return (y <= 0) | (y >= 1), "numbers strictly between 0 and 1"

    def is_density(self, y: Array, extras: Extras) -> Array:
        return np.ones(len(y), bool)

    def prepare(self, y: Array, extras: Extras) -> Array:
        log_y, log_rest = np.log(y), np.log1p(-y)
        return np.array([log_y - log_rest, log_y, log_rest], float)

    def initial(self, prepared: Array, weights: Array) -> Array:
        mean, variance = moments(np.exp(prepared[1]), weights)
        shares = np.clip([mean, 1 - mean], 1e-12, 1)
        precision = max(shares.prod() / variance - 1, 0.1)
        return np.append(LINKS[self.link].quantile(shares[:1], shares[1:]), np.log(precision))

    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        logs = eta[1]
        tails = LINKS[self.link].log_tails(eta[0])
        total = _shape_terms(prepared[1], tails[0], logs, exact)
        for term, other in zip(
            total, _shape_terms(prepared[2], tails[1], logs, exact), strict=True
        ):
            term += other
        value, slope, pull, bend, cross, curve = total
        rest, rest_first, rest_second = stirling(np.exp(logs), exact)
        value += rest + 1.5 * logs - HALF_LOG_2PI
        value -= prepared[1] + prepared[2]
        pull += rest_first - 0.5
        curve += rest_second + 0.5
        if exact:
            curve += pull
        return Derivatives(value, [slope, pull], {(0, 0): bend, (0, 1): cross, (1, 1): curve})

    def _shapes(self, eta: Sequence[Array]) -> tuple[Array, Array]:
        link, precision = LINKS[self.link], np.exp(eta[1])
        return link.cdf(eta[0]) * precision, link.sf(eta[0]) * precision

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        return [LINKS[self.link].cdf(eta[0])]

    def survival(self, y: Array, eta: Sequence[Array], extras: Extras) -> Array:
        return special.betaincc(*self._shapes(eta), y.clip(0, 1))

    def sample(
        self, rng: np.random.Generator, eta: Sequence[Array], y: Array, extras: Extras
    ) -> dict[str, Array]:
        tiny = np.finfo(float).tiny
        a, b = (shape.clip(tiny) for shape in self._shapes(eta))
        return {"y": rng.beta(a, b, len(y)).clip(tiny, np.nextafter(1, 0))}

    def spread(self, auxiliary: Sequence[Array]) -> Array:
        """The variance of logit(y) at a mean of one half, where it is least."""
        return 4 * np.exp(-auxiliary[0])


def _shape_terms(log_y: Array, log_share: Curve, logs: Array, exact: bool) -> list[Array]:
    """One shape's part of the log density, of its two derivatives and of its three curvatures."""
    log_mu, rate, rate_slope = log_share
    log_shape = bounded_exponent(log_mu + logs)
    shape = np.exp(log_shape)
    rest, pull, curve = stirling(shape, exact)
    value = log_y - log_mu
    value *= shape
    np.subtract(value, pull, out=pull)
    pull += 0.5
    value -= rest
    value += log_mu
    log_shape *= 0.5
    value -= log_shape
    slope = pull * rate
    np.subtract(-0.5, curve, out=curve)
    if exact:
        cross = (pull + curve) * rate
        bend = pull * rate_slope + (cross - shape * rate) * rate
    else:
        rate = squarable(rate)
        cross = curve * rate
        bend = np.subtract(curve, shape, out=shape)
        bend *= rate
        bend *= rate
    return [value, slope, pull, bend, cross, curve]
