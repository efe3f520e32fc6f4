"""Binary responses and counts of successes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from lcapy.arrays import Array
from lcapy.families.base import Derivatives, Extras, Family
from lcapy.families.links import LINKS
from lcapy.families.numerics import is_count


@dataclass(frozen=True)
class Binomial(Family):
    """Successes in `trials` trials, each with probability cdf(eta). The mean is the count's."""

    name = "binomial"

    @property
    def ratio(self) -> str | None:
        return "Odds ratio" if self.link == "logit" else None

    def _trials(self, extras: Extras) -> Array:
        return extras["trials"]

    def observed(self, y: Array, extras: Extras) -> Array:
        return ~np.isnan(y + self._trials(extras))

    def invalid(self, y: Array, extras: Extras) -> tuple[Array, str]:
        trials = self._trials(extras)
        valid = is_count(y) & is_count(trials) & (y <= trials)
        return self.observed(y, extras) & ~valid, "whole numbers from 0 to a whole number of trials"

    def prepare(self, y: Array, extras: Extras) -> Array:
        failures = self._trials(extras) - y
        constant = -np.log1p(y + failures) - special.betaln(y + 1, failures + 1)
        return np.array([y, failures, constant], float)

    def initial(self, prepared: Array, weights: Array) -> Array:
        counts = np.maximum(prepared[:2] @ weights, 0) + 0.5 * np.abs(weights).mean()
        shares = counts / counts.sum()
        return LINKS[self.link].quantile(shares[:1], shares[1:])

    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        value, first, second = self._weighted_tails(prepared, eta[0])
        value += prepared[2]
        return Derivatives(value, [first], {(0, 0): second})

    def _weighted_tails(self, prepared: Array, eta: Array) -> list[Array]:
        tails = zip(*LINKS[self.link].log_tails(eta), strict=True)
        return [prepared[0] * success + prepared[1] * failure for success, failure in tails]

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        return [self._trials(extras) * LINKS[self.link].cdf(eta[0])]

    def survival(self, y: Array, eta: Sequence[Array], extras: Extras) -> Array:
        trials, count = self._trials(extras), np.floor(y)
        tail = special.betainc(count + 1, trials - count, LINKS[self.link].cdf(eta[0]))
        return np.where(count < 0, 1.0, np.where(count >= trials, 0.0, tail))

    def sample(
        self, rng: np.random.Generator, eta: Sequence[Array], y: Array, extras: Extras
    ) -> dict[str, Array]:
        trials = self._trials(extras)
        drawn = rng.binomial(np.nan_to_num(trials).astype(int), LINKS[self.link].cdf(eta[0]))
        return {"y": np.where(np.isnan(trials), np.nan, drawn)}


@dataclass(frozen=True)
class Bernoulli(Binomial):
    """A binary response with P(y = 1) = cdf(eta)."""

    name = "bernoulli"
    is_probability = True

    def _trials(self, extras: Extras) -> Array:
        return np.ones(1)

    def invalid(self, y: Array, extras: Extras) -> tuple[Array, str]:
        return super().invalid(y, extras)[0], "two levels, coded 0 and 1"

    def prepare(self, y: Array, extras: Extras) -> Array:
        return np.array([y, 1 - y, 2 * y - 1], float)

    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        link, sign = LINKS[self.link], prepared[2]
        if link.is_symmetric:
            value, first, second = link.log_cdf(sign * eta[0])
            first *= sign
        else:
            value, first, second = self._weighted_tails(prepared, eta[0])
        return Derivatives(value, [first], {(0, 0): second})
