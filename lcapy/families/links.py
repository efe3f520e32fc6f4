"""The logistic, normal and extreme-value distributions behind the logit, probit and cloglog links.

They are also the error distributions of the location-scale families.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cache

import numpy as np
from scipy import special

from lcapy.arrays import Array
from lcapy.errors import ModelError, suggest
from lcapy.families.base import Derivatives
from lcapy.families.numerics import (
    HALF_LOG_2PI,
    bounded_exp,
    is_single,
    log1p,
    odds_of,
    polynomial,
)

# A function of one variable, then its first and second derivatives: three fresh arrays.
Curve = tuple[Array, Array, Array]

# Added to the open end of an interval: as good as infinite, but its square fits float32.
FAR = 1e9


class Link(ABC):
    """A standard distribution with a log-concave density. All methods hold in both far tails."""

    is_symmetric = True

    @abstractmethod
    def cdf(self, x: Array) -> Array:
        """P(X <= x)."""

    def sf(self, x: Array) -> Array:
        """P(X > x)."""
        return self.cdf(-x)

    @abstractmethod
    def quantile(self, lower: Array, upper: Array) -> Array:
        """The x with cdf(x) = lower and sf(x) = upper, read from the smaller of the two."""

    @abstractmethod
    def inverse_log_sf(self, log_upper: Array) -> Array:
        """The x with log sf(x) = log_upper."""

    @abstractmethod
    def log_pdf(self, x: Array) -> Curve: ...

    @abstractmethod
    def log_cdf(self, x: Array) -> Curve: ...

    def log_sf(self, x: Array) -> Curve:
        value, first, second = self.log_cdf(-x)
        return value, np.negative(first, out=first), second

    def log_tails(self, x: Array) -> tuple[Curve, Curve]:
        return self.log_cdf(x), self.log_sf(x)

    @abstractmethod
    def log_interval(self, lower: Array, upper: Array) -> Derivatives:
        """log P(lower < X <= upper) and its derivatives in the two ends; NaN if lower > upper."""

    def draw(self, rng: np.random.Generator, lower: Array, upper: Array) -> Array:
        """Draws that are truncated to (lower, upper), either of which may be infinite."""
        sign = np.where(self.is_symmetric & (upper < -lower), -1.0, 1.0)
        near, far = np.sort([sign * lower, sign * upper], axis=0).clip(-FAR, FAR)
        start, end = self.log_sf(near)[0], self.log_sf(far)[0]
        drawn = start + np.log1p(rng.random(len(start)) * np.expm1(end - start))
        return (sign * self.inverse_log_sf(drawn)).clip(lower, upper)


class Logistic(Link):
    def cdf(self, x: Array) -> Array:
        return special.expit(x)

    def quantile(self, lower: Array, upper: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(lower) - np.log(upper)

    def inverse_log_sf(self, log_upper: Array) -> Array:
        return np.log(-np.expm1(log_upper)) - log_upper

    def log_pdf(self, x: Array) -> Curve:
        value, first, second = self.log_cdf(x)
        return 2 * value - x, 2 * first - 1, 2 * second

    def log_cdf(self, x: Array) -> Curve:
        odds = bounded_exp(-x)
        value = log1p(odds)
        np.negative(value, out=value)
        np.minimum(value, x, out=value)  # right even where the odds were capped
        second = -1 - odds
        odds /= second
        first = np.negative(odds, out=odds)
        return value, first, np.divide(first, second, out=second)

    def log_tails(self, x: Array) -> tuple[Curve, Curve]:
        value, first, second = lower = self.log_cdf(x)
        return lower, (value - x, second / first, second.copy())

    def log_interval(self, lower: Array, upper: Array) -> Derivatives:
        # F(b) - F(a) = F(b) S(a) (1 - exp(a - b))
        value, odds, bend = _log_gap(lower, upper)
        low, high = self.log_sf(lower), self.log_cdf(upper)
        value += low[0]
        value += high[0]
        second = {(0, 0): low[2] - bend, (0, 1): bend, (1, 1): high[2] - bend}
        return Derivatives(value, [low[1] - odds, high[1] + odds], second)


class Normal(Link):
    def cdf(self, x: Array) -> Array:
        return special.ndtr(x)

    def quantile(self, lower: Array, upper: Array) -> Array:
        return np.where(lower < upper, special.ndtri(lower), -special.ndtri(upper))

    def inverse_log_sf(self, log_upper: Array) -> Array:
        return -special.ndtri_exp(log_upper)

    def log_pdf(self, x: Array) -> Curve:
        first = -x
        value = x * first
        value *= 0.5
        value -= HALF_LOG_2PI
        return value, first, np.full(1, -1, x.dtype)

    def log_cdf(self, x: Array) -> Curve:
        # With Mills' ratio M(|x|), Φ is φ M below zero and 1 - φ M above.
        above = (x > 0).astype(x.dtype)
        value = x * x
        value *= -0.5
        value -= HALF_LOG_2PI
        first = value * above
        value -= first
        first = bounded_exp(first)
        rest = _mills_ratio(np.abs(x))
        rest *= first
        rest -= above
        np.abs(rest, out=rest)
        first /= rest
        value += np.log(rest, out=rest)
        second = np.add(x, first, out=rest)
        second *= first
        np.negative(second, out=second)
        return value, first, second.clip(-1, 0, out=second)

    def log_interval(self, lower: Array, upper: Array) -> Derivatives:
        # Densities are taken relative to that at the interval's highest point, so none underflows.
        peak = np.maximum(lower, -upper).clip(0, np.inf)
        peak *= peak
        (low, low_tail), (high, high_tail) = _normal_end(lower, peak), _normal_end(upper, peak)
        mass = np.subtract(low_tail, high_tail, out=low_tail)
        mass += (np.signbit(lower) > np.signbit(upper)) * lower.dtype.type(np.sqrt(2 * np.pi))
        mass += 1e-14 if is_single(mass) else 1e-100  # in case rounding closed the interval
        np.copysign(mass, upper - lower, out=mass)
        low /= mass
        high /= mass
        value = np.log(mass, out=mass)
        peak *= 0.5
        value -= peak
        value -= HALF_LOG_2PI
        low_bend, high_bend = lower - low, upper + high
        low_bend *= low
        high_bend *= -high
        second = {(0, 0): low_bend, (0, 1): low * high, (1, 1): high_bend}
        return Derivatives(value, [np.negative(low, out=low), high], second)


class ExtremeValue(Link):
    """The distribution of the log of a unit exponential: cdf(x) = 1 - exp(-exp(x))."""

    is_symmetric = False

    def cdf(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return -np.expm1(-np.exp(x))

    def sf(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(x))

    def quantile(self, lower: Array, upper: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.inverse_log_sf(np.where(lower < upper, np.log1p(-lower), np.log(upper)))

    def inverse_log_sf(self, log_upper: Array) -> Array:
        return np.log(-log_upper)

    def log_pdf(self, x: Array) -> Curve:
        second = -bounded_exp(x)
        return x + second, 1 + second, second

    def log_cdf(self, x: Array) -> Curve:
        hazard = bounded_exp(x)
        odds = odds_of(hazard)
        first = hazard * odds
        second = 1 - hazard
        second -= first
        second *= first
        value = log1p(odds)
        np.negative(value, out=value)
        return np.minimum(value, x, out=value), first, second.clip(-np.inf, 0, out=second)

    def log_sf(self, x: Array) -> Curve:
        value = -bounded_exp(x)
        return value, value.copy(), value.copy()

    def log_interval(self, lower: Array, upper: Array) -> Derivatives:
        # S(a) - S(b) = S(a) F(c), where exp(c) = exp(b) - exp(a)
        log_share, odds, bend = _log_gap(lower, upper)
        value, slope, curve = self.log_cdf(upper + log_share)
        hazard = bounded_exp(lower)
        more = 1 + odds
        bend *= slope
        curve_low = curve * odds
        second = {
            (0, 0): curve_low * odds - bend - hazard,
            (0, 1): bend - curve_low * more,
            (1, 1): curve * more * more - bend,
        }
        return Derivatives(value - hazard, [-(slope * odds + hazard), slope * more], second)


def _log_gap(lower: Array, upper: Array) -> Curve:
    """log(1 - exp(lower - upper)), its derivative in `upper`, and minus the second."""
    gap = upper - lower
    gap += 1e-14 if is_single(gap) else 1e-100  # in case rounding closed the interval
    odds = odds_of(gap)
    value = log1p(odds)
    return np.negative(value, out=value), odds, odds * (1 + odds)


def _normal_end(x: Array, peak: Array) -> tuple[Array, Array]:
    """exp((peak - x²) / 2), and that times Mills' ratio with the sign of x."""
    density = x * x
    density -= peak
    density *= -0.5
    density = bounded_exp(density)
    tail = _mills_ratio(np.abs(x))
    tail *= density
    return density, np.copysign(tail, x, out=tail)


def _mills_ratio(x: Array) -> Array:
    """(1 - Φ(x)) / φ(x) for x >= 0; overwrites `x`."""
    x += 4
    t = np.divide(4, x, out=x)
    ratio = polynomial(t - 0.5, _mills_polynomial(8 if is_single(x) else 20))
    ratio *= t
    return ratio


@cache
def _mills_polynomial(degree: int) -> list[float]:
    """Mills' ratio over t = 4 / (4 + x), in powers of t - 1/2; several times quicker than erfcx.

    Its relative error is 2e-6 at degree 8, and 5e-15 at degree 20.
    """

    def scaled(u: Array) -> Array:
        t = (u + 1) / 2
        return np.sqrt(np.pi / 2) * special.erfcx((4 / t - 4) * np.sqrt(0.5)) / t

    series = np.polynomial.Chebyshev.interpolate(scaled, degree)
    powers = series.convert(kind=np.polynomial.Polynomial).coef
    return [float(c) * 2**power for power, c in enumerate(powers)]


LINKS: dict[str, Link] = {"logit": Logistic(), "probit": Normal(), "cloglog": ExtremeValue()}


def binary_link(name: str) -> Link:
    """The distribution whose CDF is the inverse of the link `name`.

    Examples
    --------
    >>> float(binary_link("probit").quantile(1.0, 1e-20).round(4))
    9.2623
    """
    if name not in LINKS:
        raise ModelError(f"{name!r} is not a link for probabilities.{suggest(name, LINKS)}")
    return LINKS[name]
