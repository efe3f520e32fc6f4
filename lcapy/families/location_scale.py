"""Derivatives for a response that is a shifted and scaled draw from a standard distribution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import Derivatives
from lcapy.families.links import Curve, Link


@dataclass(frozen=True)
class LocationScale:
    """z = p (y - eta[0]) follows `errors`; if `proportional`, z = p y + eta[0] does.

    log p is `sign` * eta[1], or 0 if there is no eta[1]. The stand-in curvature is the Hessian in
    (p eta[0], p), where the likelihood is concave (Olsen 1978), carried to these parameters. It
    differs from the exact one by multiples of the score, so Newton's steps keep their speed.
    """

    errors: Link
    sign: int = -1
    proportional: bool = False

    def standardized(self, y: Array, eta: Sequence[Array]) -> tuple[Array, Array]:
        """z, and its derivative in log p."""
        stretched = y if self.proportional else y - eta[0]
        if len(eta) > 1:
            stretched = stretched * np.exp(self.sign * eta[1])
        return stretched + eta[0] if self.proportional else stretched, stretched

    def restored(self, z: Array, eta: Sequence[Array]) -> Array:
        """The y that gives `z`."""
        scale = np.exp(-self.sign * eta[1]) if len(eta) > 1 else 1.0
        return (z - eta[0]) * scale if self.proportional else eta[0] + z * scale

    def log_density(self, y: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        result = self._at_point(self.errors.log_pdf, y, eta, exact)
        if len(eta) > 1:
            np.add(result.value, self.sign * eta[1], out=result.value)
            np.add(result.first[1], self.sign, out=result.first[1])
            if not exact:
                np.subtract(result.second[1, 1], 1, out=result.second[1, 1])
        return result

    def log_probability(
        self, lower: Array | None, upper: Array | None, eta: Sequence[Array], exact: bool
    ) -> Derivatives:
        if upper is None:
            assert lower is not None
            return self._at_point(self.errors.log_sf, lower, eta, exact)
        if lower is None:
            return self._at_point(self.errors.log_cdf, upper, eta, exact)
        (start, a), (end, b) = self.standardized(lower, eta), self.standardized(upper, eta)
        value, (low, high), bend = self.errors.log_interval(start, end)
        at_low, at_high = bend[0, 0] * a + bend[0, 1] * b, bend[0, 1] * a + bend[1, 1] * b
        shift = low + high, bend[0, 0] + 2 * bend[0, 1] + bend[1, 1]
        stretch = low * a + high * b, at_low + at_high, at_low * a + at_high * b
        return self._chain(value, shift, stretch, eta, exact)

    def _at_point(
        self, function: Callable[[Array], Curve], y: Array, eta: Sequence[Array], exact: bool
    ) -> Derivatives:
        z, stretched = self.standardized(y, eta)
        value, slope, bend = function(z)
        if len(eta) == 1:
            return Derivatives(value, [slope if self.proportional else -slope], {(0, 0): bend})
        cross = bend * stretched
        stretch = slope * stretched, cross, cross * stretched
        return self._chain(value, (slope, bend), stretch, eta, exact)

    def _chain(
        self,
        value: Array,
        shift: tuple[Array, Array],
        stretch: tuple[Array, Array, Array],
        eta: Sequence[Array],
        exact: bool,
    ) -> Derivatives:
        """From derivatives along a shift of z and along a stretch (first, cross, second)."""
        (slope, bend), (pull, cross, curve) = shift, stretch
        if exact:
            curve += pull
        if not self.proportional:
            if exact:
                cross += slope
            rate = -np.exp(self.sign * eta[1])
            slope *= rate
            cross *= self.sign * rate
            bend = bend * (rate * rate)
        elif self.sign < 0:
            cross *= -1
        if self.sign < 0:
            pull *= -1
        return Derivatives(value, [slope, pull], {(0, 0): bend, (0, 1): cross, (1, 1): curve})
