"""A class with no spread: the zeros of a zero-inflated model, or the cured of a cure model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import LOG_ZERO, Derivatives, Extras, Family
from lcapy.families.follow_up import censoring_times, follow_up_checks, is_followed
from lcapy.families.limited import first_failure
from lcapy.families.numerics import holds


@dataclass(frozen=True)
class PointMass(Family):
    """All probability at `value`. With `event` it is at infinity, so that every row is censored.

    Among intervals, only a row with both ends at `value` lies on it.
    """

    columns: tuple[str, ...] = ()
    value: float = 0.0

    name = "pointmass"
    has_intercept = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple(self.columns))

    @property
    def n_linear(self) -> int:
        return 0

    @property
    def is_cure(self) -> bool:
        return "event" in self.columns

    def observed(self, y: Array, extras: Extras) -> Array:
        return is_followed(y, extras) | np.isfinite(extras.get("upper", np.nan))

    def invalid(self, y: Array, extras: Extras) -> tuple[Array, str]:
        finite = np.isfinite(y) | ("upper" in extras)  # an interval may have an open end
        checks = follow_up_checks(y, extras) if self.is_cure else {"finite numbers": finite}
        return first_failure(self.observed(y, extras), checks)

    def prepare(self, y: Array, extras: Extras) -> Array:
        at_value = holds(y, self.value) & holds(extras.get("upper", y), self.value)
        possible = extras["event"] == 0 if self.is_cure else at_value
        return np.where(possible, 0.0, LOG_ZERO)[None]

    def initial(self, prepared: Array, weights: Array) -> Array:
        return np.zeros(0)

    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        return Derivatives(prepared[0].copy(), [], {})

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        return [np.array([np.inf if self.is_cure else self.value])]

    def survival(self, y: Array, eta: Sequence[Array], extras: Extras) -> Array:
        below = (y < self.value) & ~holds(y, self.value)
        return np.where(np.isnan(y), np.nan, self.is_cure | below)

    def sample(
        self, rng: np.random.Generator, eta: Sequence[Array], y: Array, extras: Extras
    ) -> dict[str, Array]:
        if not self.is_cure:
            ends = ("y", "upper") if "upper" in extras else ("y",)
            return {end: np.full(len(y), self.value) for end in ends}
        # The cured are followed no longer than anyone was; with no times at all, y is missing.
        end = censoring_times(rng, y, extras)
        longest = np.fmax.reduce(y, initial=np.nan)
        longest = np.where(longest > extras.get("entry", 0), longest, np.nan)
        return {"y": np.where(np.isinf(end), longest, end), "event": np.zeros(len(y))}
