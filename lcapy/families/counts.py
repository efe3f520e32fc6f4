"""Poisson and negative binomial counts, which may be truncated from below."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from lcapy.arrays import Array
from lcapy.errors import ModelError
from lcapy.families.base import Derivatives, Extras
from lcapy.families.incomplete_gamma import log_gamma_tail, log_normalizer
from lcapy.families.limited import Limited, first_failure, limit_rows
from lcapy.families.links import LINKS
from lcapy.families.numerics import (
    bounded_exp,
    bounded_exponent,
    is_count,
    is_single,
    log1p,
    log_complement,
    moments,
    polynomial,
    squarable,
    stirling,
)

# Up to this count, a sum of logs is quicker than Stirling's series.
_FEW = 6
_LOG_FACTORIALS = special.gammaln(np.arange(_FEW + 1) + 1)

# The arguments of `NegativeBinomial._chain`; the last two are given only if they must be exact.
_Terms = tuple[Array, Array, Array, Array, Array | None, Array | None]


@dataclass(frozen=True)
class _Count(Limited):
    """A count with the latent mean exp(eta), seen only if it exceeds `ltrunc`."""

    @property
    def ratio(self) -> str:
        return "Incidence-rate ratio"

    def _floor(self, extras: Extras, n: int) -> Array:
        """The largest count that is never seen, or -inf. With no column, truncation is at zero."""
        if not self.is_limited:
            return np.full(n, -np.inf)
        floor = np.floor(extras.get("ltrunc", np.zeros(n)))
        return np.where(floor >= 0, floor, -np.inf)

    def _checks(self, y: Array, extras: Extras) -> dict[str, Array]:
        return {
            "whole numbers >= 0": is_count(y),
            "counts above the truncation point ltrunc": y > self._floor(extras, len(y)),
        }

    def invalid(self, y: Array, extras: Extras) -> tuple[Array, str]:
        return first_failure(self.observed(y, extras), self._checks(y, extras))

    def prepare(self, y: Array, extras: Extras) -> Array:
        # Measured from log y, the terms of a large count's density stay small.
        positive = np.maximum(y, 1.0)
        log_y = np.log(positive)
        rounding = np.exp(log_y) - positive
        constant = (log_normalizer(positive)[0] - log_y + rounding) * (y > 0)
        limits = limit_rows(y, y, self._floor(extras, len(y)), np.full(len(y), np.inf))
        return np.array([y, log_y, constant, *(limits if self.is_limited else [])], float)

    def initial(self, prepared: Array, weights: Array) -> Array:
        return np.log([max(moments(prepared[0], weights)[0], 0.5 / len(weights))])

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        return [np.exp(eta[0])]


@dataclass(frozen=True)
class Poisson(_Count):
    """A Poisson count. With `ltrunc`, the mean is that of the count before truncation."""

    name = "poisson"

    def log_density(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        y, log_y, constant = prepared[:3]
        second = bounded_exp(eta[0])
        np.negative(second, out=second)
        first = y + second
        value = eta[0] - log_y
        value *= y
        value += first
        value += constant
        return Derivatives(value, [first], {(0, 0): second})

    def log_probability(
        self, lower: Array | None, upper: Array | None, eta: Sequence[Array], exact: bool
    ) -> Derivatives:
        assert lower is not None
        if not lower.any():
            value, first, second = LINKS["cloglog"].log_cdf(eta[0])
            return Derivatives(value, [first], {(0, 0): second})
        # A count exceeds c if arrival c + 1, a gamma variable, comes before the mean.
        shape = 1 + (lower if np.ptp(lower) else lower[:1])
        tail = log_gamma_tail(eta[0] - np.log(shape), shape, upper=False, exact=False)
        return tail._replace(first=tail.first[:1])

    def survival(self, y: Array, eta: Sequence[Array], extras: Extras) -> Array:
        return np.where(y < 0, 1.0, special.gammainc(np.floor(y) + 1, np.exp(eta[0])))

    def sample(
        self, rng: np.random.Generator, eta: Sequence[Array], y: Array, extras: Extras
    ) -> dict[str, Array]:
        mean, least = np.exp(eta[0]), self._floor(extras, len(y)).clip(-1) + 1
        if self.is_limited:
            # Draw when the least count is reached, given that it is, and then count on.
            uniform, chance = rng.random(len(y)), special.gammainc(least, mean)
            arrival = special.gammaincinv(least, uniform * chance)
            arrival = np.where(chance > 1e-290, arrival, mean * uniform ** (1 / (least - mean)))
            mean = (mean - np.where(least > 0, arrival, 0)).clip(0)
        return {"y": least + _poisson(rng, np.broadcast_to(mean, len(y)))}


@dataclass(frozen=True)
class NegativeBinomial(_Count):
    """Variance over mean is 1 + alpha mu, or 1 + delta if `dispersion` is "constant".

    It may be truncated at zero, and the mean is then that of the count before truncation.
    """

    dispersion: str = "mean"

    name = "nbinomial"

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return ("lnalpha" if self.dispersion == "mean" else "lndelta",)

    def _checks(self, y: Array, extras: Extras) -> dict[str, Array]:
        at_zero = self._floor(extras, len(y)) <= 0
        need = "ltrunc=0, since only family=poisson can be truncated above zero"
        return {**super()._checks(y, extras), need: at_zero}

    def initial(self, prepared: Array, weights: Array) -> Array:
        (log_mean,) = super().initial(prepared, weights)
        log_delta = np.log(max(moments(prepared[0], weights)[1] / np.exp(log_mean) - 1, 0.2))
        return np.array([log_mean, log_delta - log_mean * (self.dispersion == "mean")])

    def _size(self, eta: Sequence[Array]) -> Array:
        return bounded_exp(-eta[1] if self.dispersion == "mean" else eta[0] - eta[1])

    def kinds(self, prepared: Array) -> Array:
        if self.dispersion == "mean":
            return super().kinds(prepared)
        return 3 * super().kinds(prepared) + np.searchsorted([1, _FEW], prepared[0])

    def log_density(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        is_small = self.dispersion == "constant" and prepared[0].max(initial=0) <= _FEW
        terms = self._small_count if is_small else self._any_count
        value, slope, pull, bend, cross, curve = terms(prepared, eta, exact)
        if curve is None:
            # The squared score, with a term that bounds the step as the dispersion nears zero.
            curve = np.abs(squarable(pull))
            curve *= -0.03 - curve
        return self._chain(value, slope, pull, bend, cross, curve)

    def _any_count(self, prepared: Array, eta: Sequence[Array], exact: bool) -> _Terms:
        y, log_y, constant = prepared[:3]
        log_mu = bounded_exponent(eta[0])
        mu, size = np.exp(log_mu), self._size([log_mu, eta[1]])
        residual, total, pooled = y - mu, size + y, size + mu
        relative = residual / pooled
        # log1p(relative), kept accurate as `relative` nears -1
        log_ratio = log1p(np.abs(residual) / np.minimum(total, pooled))
        np.copysign(log_ratio, residual, out=log_ratio)
        rising = _rising(y, size, exact)
        value = total * log_ratio
        value += y * (log_mu - log_y)
        value += rising[0]
        value += constant
        slope = size * relative
        pull = _log1p_excess(relative, log_ratio)
        pull *= size
        pull += rising[1]
        share = mu / pooled
        bend = -size / pooled * share * total
        if not exact:
            return value, slope, pull, bend, None, None
        return value, slope, pull, bend, slope * share, pull + slope * (slope / total) + rising[2]

    def _small_count(self, prepared: Array, eta: Sequence[Array], exact: bool) -> _Terms:
        """With constant dispersion, and the rising factorial multiplied out."""
        # Below this, delta changes nothing, and the size would leave its bounds while the mean
        # still matters: these counts would then follow another distribution than larger ones.
        y, log_delta = prepared[0], np.maximum(eta[1], -40)
        value = bounded_exponent(bounded_exponent(eta[0]) - log_delta)
        size, share, rest = np.exp(value), special.expit(log_delta), special.expit(-log_delta)
        log_rest, total = special.log_expit(-log_delta), size + y
        value += special.log_expit(log_delta)
        value *= y
        value += size * log_rest
        value -= _LOG_FACTORIALS.astype(y.dtype).take(y.astype(np.intp))
        excess = size * _log1p_excess(-share, log_rest)
        pull = excess + y * share
        squares = np.zeros(1, y.dtype)
        for step in range(1, int(y.max(initial=0))):
            rise = (y > step).astype(y.dtype) * step / size
            value += log1p(rise)
            pull -= np.divide(rise, rise + 1, out=rise)
            if exact:
                squares = squares + rise * rise
        slope, bend = y - total * share, total * (-share * rest)
        if not exact:
            return value, slope, pull, bend, None, None
        curve = 2 * excess - pull + total * share**2 - squares
        return value, slope, pull, bend, slope * share, curve

    def _chain(
        self,
        value: Array,
        slope: Array,
        pull: Array,
        bend: Array,
        cross: Array | None,
        curve: Array,
    ) -> Derivatives:
        """From derivatives in log(mean) and log(size) to those in the parameters."""
        second = {(0, 0): bend, (1, 1): curve}
        if self.dispersion == "constant":
            slope = slope + pull
            second[0, 0] = bend + curve if cross is None else bend + 2 * cross + curve
            cross = curve if cross is None else cross + curve
        if cross is not None:
            second[0, 1] = -cross
        return Derivatives(value, [slope, -pull], second)

    def log_probability(
        self, lower: Array | None, upper: Array | None, eta: Sequence[Array], exact: bool
    ) -> Derivatives:
        mu, size = bounded_exp(eta[0]), self._size([bounded_exponent(eta[0]), eta[1]])
        log_zero, share = -size * log1p(mu / size), mu / (size + mu)
        slope = -size * share
        pull = size * _log1p_excess(-share, log_zero / size)
        bend = slope * (size / (size + mu))
        return log_complement(
            self._chain(log_zero, slope, pull, bend, slope * share, pull - slope * share)
        )

    def survival(self, y: Array, eta: Sequence[Array], extras: Extras) -> Array:
        mu, size = np.exp(eta[0]), self._size(eta)
        return np.where(y < 0, 1.0, special.betainc(np.floor(y) + 1, size, mu / (size + mu)))

    def sample(
        self, rng: np.random.Generator, eta: Sequence[Array], y: Array, extras: Extras
    ) -> dict[str, Array]:
        size = self._size(eta)
        scale, least = np.exp(eta[0]) / size, self._floor(extras, len(y)).clip(-1) + 1
        # If truncated, draw the time in (0, 1) of the first arrival, and then count on.
        log_none = np.log1p(rng.random(len(y)) * np.expm1(-size * np.log1p(scale)))
        arrival = least * np.expm1(-log_none / size) / scale
        rate = rng.gamma(size + least, 1 / (1 / scale + arrival))
        return {"y": least + _poisson(rng, rate * (1 - arrival).clip(0))}


def _poisson(rng: np.random.Generator, mean: Array) -> Array:
    if not (mean < 1e18).all():
        raise ModelError(
            "A count's mean is too large to draw from. Its coefficients are on the log scale: "
            "check them, and the predictors."
        )
    return np.asarray(rng.poisson(mean))


def _log1p_excess(x: Array, log: Array) -> Array:
    """log1p(x) - x; in float64 it keeps its digits near zero, which is the Poisson limit."""
    excess = log - x
    if not is_single(x):
        small = np.nonzero(np.abs(x) < 1e-3)
        excess[small] = polynomial(x[small], (0, 0, -1 / 2, 1 / 3, -1 / 4, 1 / 5, -1 / 6))
    return excess


def _rising(y: Array, size: Array, exact: bool) -> list[Array]:
    """What is left of lgamma(y + size) - lgamma(size) beside the deviance.

    Also size times its derivative and, if `exact`, size² times its second derivative.
    """
    largest = y.max(initial=0)
    if size.shape[-1] == 1 and 4 * (largest + 1) < len(y):
        tables = _rising(np.arange(largest + 1, dtype=size.dtype), size, exact)
        index = y.astype(np.intp)
        return [table.take(index, -1) for table in tables]
    total = size + y
    above, below = stirling(total, exact), stirling(size, exact)
    share, rest = size / total, y / total
    terms = [
        above[0] - below[0] - 0.5 * log1p(y / size),
        share * above[1] - below[1] + 0.5 * rest,
    ]
    if exact:
        terms.append(share * share * above[2] - below[2] - 0.5 * rest * (1 + share))
    return terms
