"""Positive responses and survival times, with right censoring and late entry."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from lcapy.arrays import Array
from lcapy.families.base import Derivatives, Extras
from lcapy.families.follow_up import censoring_times, follow_up_checks, is_followed
from lcapy.families.incomplete_gamma import log_gamma_tail, log_normalizer
from lcapy.families.limited import EXACT, FLOOR, Limited, first_failure, limit, limit_rows
from lcapy.families.links import FAR, LINKS
from lcapy.families.location_scale import LocationScale
from lcapy.families.numerics import bounded_exp, bounded_exponent, expm1, moments


@dataclass(frozen=True)
class _Duration(Limited):
    """A time that is censored where `event` is 0, and known to exceed `entry`.

    Its mean is that of the latent time, with no censoring or late entry. Limits are held as logs.
    """

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return ("logs",)

    @property
    def ratio(self) -> str:
        return "Time ratio"

    def observed(self, y: Array, extras: Extras) -> Array:
        return is_followed(y, extras)

    def invalid(self, y: Array, extras: Extras) -> tuple[Array, str]:
        return first_failure(self.observed(y, extras), follow_up_checks(y, extras))

    def interval(self, y: Array, extras: Extras) -> tuple[Array, Array]:
        return y, np.where(self.is_density(y, extras), y, np.inf)

    def is_density(self, y: Array, extras: Extras) -> Array:
        return limit(extras, "event", 1, len(y)) == 1

    def prepare(self, y: Array, extras: Extras) -> Array:
        log_y = np.log(y)
        if not self.is_limited:
            return np.array([log_y], float)
        with np.errstate(divide="ignore"):
            floor = np.log(limit(extras, "entry", 0, len(y)))
        upper = np.where(self.is_density(y, extras), log_y, np.inf)
        return np.array([log_y, *limit_rows(log_y, upper, floor, np.full(len(y), np.inf))], float)

    def _log_mean(self, prepared: Array, weights: Array, power: float = 1.0) -> float:
        """The log of the total of time ** power for each event: an exponential's estimate."""
        weights = np.abs(weights)
        events = weights @ prepared[EXACT] if self.is_limited else weights.sum()
        total = special.logsumexp(power * prepared[0], b=weights)
        return float(total - np.log(max(events, 0.5 * weights.mean())))

    @abstractmethod
    def _draw(self, rng: np.random.Generator, eta: Sequence[Array], entry: Array) -> Array:
        """Times beyond `entry`."""

    def sample(
        self, rng: np.random.Generator, eta: Sequence[Array], y: Array, extras: Extras
    ) -> dict[str, Array]:
        entry = limit(extras, "entry", 0, len(y))
        time = self._draw(rng, eta, entry).clip(np.nextafter(entry, np.inf), np.finfo(float).max)
        if "event" not in self.columns:
            return {"y": time}
        end = censoring_times(rng, y, extras)
        return {"y": np.minimum(time, end), "event": (time <= end).astype(float)}

    def spread(self, auxiliary: Sequence[Array]) -> Array | None:
        return np.exp(2 * auxiliary[0])


@dataclass(frozen=True)
class _LogLocationScale(_Duration):
    @property
    @abstractmethod
    def _log_time(self) -> LocationScale:
        """The distribution of log(y)."""

    def log_density(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        result = self._log_time.log_density(prepared[0], eta, exact)
        np.subtract(result.value, prepared[0], out=result.value)
        return result

    def log_probability(
        self, lower: Array | None, upper: Array | None, eta: Sequence[Array], exact: bool
    ) -> Derivatives:
        return self._log_time.log_probability(lower, upper, eta, exact)

    def survival(self, y: Array, eta: Sequence[Array], extras: Extras) -> Array:
        return self._log_time.errors.sf(self._log_time.standardized(np.log(y.clip(0)), eta)[0])

    def _draw(self, rng: np.random.Generator, eta: Sequence[Array], entry: Array) -> Array:
        model = self._log_time
        floor = model.standardized(np.log(entry), eta)[0]
        return np.exp(model.restored(model.errors.draw(rng, floor, np.full(len(entry), FAR)), eta))


@dataclass(frozen=True)
class LogNormal(_LogLocationScale):
    """log y is normal with mean eta and standard deviation exp(logs)."""

    name = "lognormal"

    @property
    def _log_time(self) -> LocationScale:
        return LocationScale(LINKS["probit"])

    def initial(self, prepared: Array, weights: Array) -> Array:
        mean, variance = moments(prepared[0], weights)
        return np.array([mean, 0.5 * np.log(variance)])

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        return [np.exp(eta[0] + 0.5 * np.exp(2 * eta[1]))]


@dataclass(frozen=True)
class LogLogistic(_LogLocationScale):
    """log y is logistic about eta with scale s = exp(logs); the mean is infinite if s >= 1."""

    name = "loglogistic"

    @property
    def _log_time(self) -> LocationScale:
        return LocationScale(LINKS["logit"])

    def evaluate_alike(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        total = super().evaluate_alike(prepared, eta, exact)
        if exact or "entry" not in self.columns or np.isfinite(prepared[FLOOR, :1]).any():
            return total
        # The search is quicker if rows that enter on time share the stand-in of the late ones.
        return total._replace(second=self.truncated_curvature(total))

    def initial(self, prepared: Array, weights: Array) -> Array:
        mean, variance = moments(prepared[0], weights)
        return np.array([mean, 0.5 * np.log(3 * variance / np.pi**2)])

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        return [np.where(eta[1] >= 0, np.inf, np.exp(eta[0]) / np.sinc(np.exp(eta[1])))]


@dataclass(frozen=True)
class Weibull(_LogLocationScale):
    """The cumulative hazard is exp(eta) y ** p, or (y / exp(eta)) ** p if `metric` is "aft"."""

    metric: str = "ph"

    name = "weibull"

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return ("ln_p",)

    @property
    def ratio(self) -> str:
        return "Hazard ratio" if self.metric == "ph" else "Time ratio"

    @property
    def _log_time(self) -> LocationScale:
        return LocationScale(LINKS["cloglog"], sign=1, proportional=self.metric == "ph")

    def initial(self, prepared: Array, weights: Array) -> Array:
        power = np.pi / np.sqrt(6 * moments(prepared[0], weights)[1]) if self.auxiliary else 1.0
        log_mean = self._log_mean(prepared, weights, power)
        linear = -log_mean if self.metric == "ph" else log_mean / power
        return np.array([linear, np.log(power)])[: 1 + len(self.auxiliary)]

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        log_gamma = special.gammaln(1 + np.exp(-eta[1])) if self.auxiliary else 0.0
        return [np.exp(self._log_time.restored(np.zeros_like(eta[0]), eta) + log_gamma)]

    def spread(self, auxiliary: Sequence[Array]) -> Array | None:
        return np.exp(-2 * auxiliary[0]) if self.auxiliary else None


@dataclass(frozen=True)
class Exponential(Weibull):
    """The hazard is exp(eta), or exp(-eta) if `metric` is "aft"."""

    name = "exponential"

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return ()


@dataclass(frozen=True)
class Gamma(_Duration):
    """The gamma distribution with mean exp(eta) and shape 1 / s², for s = exp(logs)."""

    name = "gamma"

    @property
    def ratio(self) -> str:
        return "Time ratio" if self.is_limited else "Mean ratio"

    def initial(self, prepared: Array, weights: Array) -> Array:
        # The variance of log y is trigamma(shape), which is near s² + s⁴ / 2.
        variance = moments(prepared[0], weights)[1]
        square = 2 * variance / (np.sqrt(1 + 2 * variance) + 1)
        return np.array([self._log_mean(prepared, weights), 0.5 * np.log(square)])

    def log_density(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        shape, w = bounded_exp(-2 * eta[1]), prepared[0] - eta[0]
        constant, constant_slope, constant_bend = log_normalizer(shape)
        slope = shape * expm1(bounded_exponent(w))
        value = shape * w
        value -= slope
        pull = value + constant_slope
        pull *= -2
        value += constant
        value -= prepared[0]
        bend = -shape * bounded_exp(w)
        if exact:
            second = {(0, 0): bend, (0, 1): -2 * slope, (1, 1): 4 * constant_bend - 2 * pull}
        elif self.is_limited:
            second = _stretched(bend, w, shape)
            # What the information in logs has beyond the mean of the stretch, shape ψ'(shape + 1).
            second[1, 1] += 4 * constant_bend + 1 - (constant_bend + 1) / shape
        else:
            second = {(0, 0): bend, (1, 1): 4 * constant_bend}
        return Derivatives(value, [slope, pull], second)

    def log_probability(
        self, lower: Array | None, upper: Array | None, eta: Sequence[Array], exact: bool
    ) -> Derivatives:
        assert lower is not None
        shape, w = bounded_exp(-2 * eta[1]), lower - eta[0]
        value, (slope, pull), bend = log_gamma_tail(w, shape, upper=True, exact=exact)
        if exact:
            second = {(0, 0): bend[0, 0], (0, 1): 2 * bend[0, 1], (1, 1): 4 * bend[1, 1]}
        else:
            second = _stretched(bend[0, 0].clip(-np.inf, 0), w, shape)
        return Derivatives(value, [-slope, -2 * pull], second)

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        return [np.exp(eta[0])]

    def survival(self, y: Array, eta: Sequence[Array], extras: Extras) -> Array:
        shape = np.exp(-2 * eta[1])
        return special.gammaincc(shape, shape * y.clip(0) * np.exp(-eta[0]))

    def _draw(self, rng: np.random.Generator, eta: Sequence[Array], entry: Array) -> Array:
        shape = np.exp(-2 * eta[1])
        scale = np.exp(eta[0]) / shape
        if not entry.any():
            return rng.gamma(shape, scale, len(entry))
        hazard, beyond = rng.exponential(size=len(entry)), self.survival(entry, eta, {})
        drawn = scale * special.gammainccinv(shape, beyond * np.exp(-hazard))
        # So far out that survival underflows, the hazard is all but constant.
        return np.where(beyond > 1e-280, drawn, entry + hazard / (1 / scale - (shape - 1) / entry))


def _stretched(bend: Array, w: Array, shape: Array) -> dict[tuple[int, int], Array]:
    """A stand-in curvature that treats logs as stretching w about ψ(shape + 1) - log(shape)."""
    lever = w - (1 - log_normalizer(shape)[1]) / shape
    cross = bend * lever
    return {(0, 0): bend, (0, 1): cross, (1, 1): cross * lever}
