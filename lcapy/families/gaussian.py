"""Normal responses, which may be censored (tobit, intreg) or truncated (truncreg)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import Derivatives, Extras, Units
from lcapy.families.limited import FLOOR, Limited, first_failure, limit, limit_rows
from lcapy.families.links import LINKS
from lcapy.families.location_scale import LocationScale
from lcapy.families.numerics import HALF_LOG_2PI, bounded_exp, holds, moments

_NORMAL = LocationScale(LINKS["probit"])


@dataclass(frozen=True)
class Gaussian(Limited):
    """Y ~ N(mu, var), held internally as (Y - shift) / scale. The mean is that of the latent Y.

    A value at or beyond `lcensor` or `rcensor` is censored at that limit. With `upper`, y is the
    lower end of an interval and NaN an open end. Values must lie between `ltrunc` and `rtrunc`.
    """

    shift: float = 0.0
    scale: float = 1.0

    name = "gaussian"

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return ("var",)

    @property
    def units(self) -> Units:
        return Units(self.shift, 1.0 if self.link == "log" else self.scale, self.scale**2)

    def interval(self, y: Array, extras: Extras) -> tuple[Array, Array]:
        if "upper" in self.columns:
            return np.where(np.isnan(y), -np.inf, y), limit(extras, "upper", np.inf, len(y))
        left, right = _limits(extras, "censor", len(y))
        y = np.where(holds(y, left), left, np.where(holds(y, right), right, y))
        return (
            np.where(y <= left, -np.inf, np.minimum(y, right)),
            np.where(y >= right, np.inf, np.maximum(y, left)),
        )

    def _points(self, y: Array, extras: Extras) -> Array:
        """A finite value for each row: itself, its one limit, or its interval's middle."""
        if not self.columns:
            return y
        lower, upper = self.interval(y, extras)
        lower = np.where(np.isinf(lower), upper, lower)
        return np.where(np.isinf(upper), lower, (lower + upper) / 2)

    def calibrated(self, y: Array, extras: Extras, weights: Array, centre: bool) -> Self:
        seen = self.observed(y, extras)
        mean, variance = moments(self._points(y, extras)[seen], weights[seen])
        shift = mean if centre and self.link != "log" else 0.0
        return replace(self, shift=shift, scale=variance**0.5)

    def observed(self, y: Array, extras: Extras) -> Array:
        if "upper" not in self.columns:
            return ~np.isnan(y)
        lower, upper = self.interval(y, extras)
        return (lower > -np.inf) | (upper < np.inf)

    def invalid(self, y: Array, extras: Extras) -> tuple[Array, str]:
        if not self.columns:
            return np.isinf(y), "finite numbers"
        lower, upper = self.interval(y, extras)
        left, right = _limits(extras, "censor", len(y))
        floor, ceiling = _limits(extras, "trunc", len(y))
        checks = {
            "finite numbers": (lower < np.inf) & (upper > -np.inf),
            "lcensor below rcensor": left < right,
            "a lower end no greater than the upper end": lower <= upper,
            "values strictly between ltrunc and rtrunc": (upper > floor) & (lower < ceiling),
        }
        return first_failure(self.observed(y, extras), checks)

    def is_density(self, y: Array, extras: Extras) -> Array:
        return np.equal(*self.interval(y, extras))

    def prepare(self, y: Array, extras: Extras) -> Array:
        ends = (
            self._points(y, extras),
            *self.interval(y, extras),
            *_limits(extras, "trunc", len(y)),
        )
        points, *limits = (np.array(ends) - self.shift) / self.scale
        return np.array([points, *(limit_rows(*limits) if self.is_limited else [])], float)

    def initial(self, prepared: Array, weights: Array) -> Array:
        mean, variance = moments(prepared[0], weights)
        if self.link == "log":
            mean = np.log(self.scale * max(mean, 0.1 * variance**0.5))
        return np.array([mean, variance])

    def _location(self, linear: Array) -> Array:
        return bounded_exp(linear - float(np.log(self.scale))) if self.link == "log" else linear

    def evaluate_alike(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        mu, variance = self._location(eta[0]), eta[1]
        if self.is_limited:
            by_logs = super().evaluate_alike(prepared, [mu, 0.5 * np.log(variance)], exact)
            result = _in_variance(by_logs, variance, exact)
        else:
            result = self._plain(prepared[0], mu, variance, exact)
        if self.link != "log":
            return result
        slope, second = result.first[0] * mu, dict(result.second)
        second[0, 0] = second[0, 0] * mu * mu + (slope if exact else 0)
        if (0, 1) in second:
            second[0, 1] = second[0, 1] * mu
        return Derivatives(result.value, [slope, result.first[1]], second)

    def _plain(self, y: Array, mu: Array, variance: Array, exact: bool) -> Derivatives:
        precision = 1 / variance
        residual = y - mu
        slope = residual * precision
        value = residual * slope
        pull = value - 1
        pull *= 0.5 * precision
        value *= -0.5
        value -= 0.5 * np.log(variance) + (HALF_LOG_2PI + float(np.log(self.scale)))
        second = {(0, 0): -precision, (1, 1): -0.5 * precision**2}
        if exact:
            second[0, 1] = -slope * precision
            second[1, 1] = second[1, 1] - 2 * pull * precision
        return Derivatives(value, [slope, pull], second)

    def log_density(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        is_truncated = self.keeps_curvature and np.isfinite(prepared[FLOOR:, :1]).any()
        result = _NORMAL.log_density(prepared[0], eta, exact or bool(is_truncated))
        np.subtract(result.value, float(np.log(self.scale)), out=result.value)
        return result

    def log_probability(
        self, lower: Array | None, upper: Array | None, eta: Sequence[Array], exact: bool
    ) -> Derivatives:
        return _NORMAL.log_probability(lower, upper, eta, exact or self.keeps_curvature)

    @property
    def keeps_curvature(self) -> bool:
        return set(self.columns) <= {"ltrunc", "rtrunc"}

    def truncated_curvature(self, total: Derivatives) -> dict[tuple[int, int], Array]:
        if not self.keeps_curvature:
            return super().truncated_curvature(total)
        # In an exponential family the Hessian is its expectation plus multiples of the score.
        return {
            (0, 0): total.second[0, 0].clip(-np.inf, 0),
            (0, 1): total.second[0, 1] + 2 * total.first[0],
            (1, 1): (total.second[1, 1] + 2 * total.first[1]).clip(-np.inf, 0),
        }

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        return [np.exp(eta[0]) if self.link == "log" else self.shift + self.scale * eta[0]]

    def survival(self, y: Array, eta: Sequence[Array], extras: Extras) -> Array:
        deviation = self.scale * np.sqrt(eta[1])
        return _NORMAL.errors.sf((y - self.mean(eta, extras)[0]) / deviation)

    def sample(
        self, rng: np.random.Generator, eta: Sequence[Array], y: Array, extras: Extras
    ) -> dict[str, Array]:
        mean, deviation = self.mean(eta, extras)[0], self.scale * np.sqrt(eta[1])
        floor, ceiling = (np.array(_limits(extras, "trunc", len(y))) - mean) / deviation
        drawn = mean + deviation * _NORMAL.errors.draw(rng, floor, ceiling)
        if "upper" in self.columns:
            return _coarsened(drawn, *self.interval(y, extras))
        return {"y": drawn.clip(*_limits(extras, "censor", len(y)))}

    def spread(self, auxiliary: Sequence[Array]) -> Array:
        return auxiliary[0]


def _limits(extras: Extras, kind: str, n: int) -> tuple[Array, Array]:
    return limit(extras, f"l{kind}", -np.inf, n), limit(extras, f"r{kind}", np.inf, n)


def _in_variance(by_logs: Derivatives, variance: Array, exact: bool) -> Derivatives:
    """Derivatives in the variance from those in the log of the standard deviation."""
    value, (slope, pull), bend = by_logs
    rate = 0.5 / variance
    curve = bend[1, 1] - 2 * pull if exact else bend[1, 1]
    second = {(0, 0): bend[0, 0], (0, 1): bend[0, 1] * rate, (1, 1): curve * (rate * rate)}
    return Derivatives(value, [slope, pull * rate], second)


def _coarsened(drawn: Array, lower: Array, upper: Array) -> dict[str, Array]:
    """Draws recorded as coarsely as each row was, on a grid that continues the row's interval.

    A row with an open end keeps it for a draw past its limit, and else has the median width.
    """
    width = upper - lower
    closed = np.isfinite(width)
    width = np.where(closed, width, np.median(width[closed]) if closed.any() else 0.0)
    origin = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0.0))
    start = np.where(width > 0, origin + width * np.floor((drawn - origin) / width), drawn)
    same = (lower < drawn) & (drawn < upper) & (np.isfinite(lower) | np.isfinite(upper))
    ends = np.where(same, [lower, upper], [start, start + width])
    return dict(zip(("y", "upper"), np.where(np.isinf(ends), np.nan, ends), strict=True))
