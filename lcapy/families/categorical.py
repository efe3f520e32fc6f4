"""Responses with several levels, unordered or ordered."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import Derivatives, Extras, Family
from lcapy.families.links import FAR, LINKS
from lcapy.families.numerics import bounded_exp, is_count


def level_shares(codes: Array, weights: Array, levels: int) -> Array:
    """Each level's share of the weight, with half a row added so that none is zero."""
    counts = np.bincount(codes.astype(int), weights, levels).clip(0)
    counts += 0.5 * np.abs(weights).mean()
    return counts / counts.sum()


def draw_levels(rng: np.random.Generator, probabilities: Array) -> Array:
    """One code for each column of `probabilities`, of shape (levels, n)."""
    draws, codes = rng.random(probabilities.shape[1]), np.zeros(probabilities.shape[1], int)
    for edge in itertools.accumulate(probabilities[:-1]):  # `cumsum` is slow down columns
        codes += draws > edge
    return codes


@dataclass(frozen=True)
class _Levels(Family):
    levels: int

    is_probability = True

    def invalid(self, y: Array, extras: Extras) -> tuple[Array, str]:
        valid = is_count(y) & (y < self.levels)
        return self.observed(y, extras) & ~valid, f"level codes from 0 to {self.levels - 1}"

    def sample(
        self, rng: np.random.Generator, eta: Sequence[Array], y: Array, extras: Extras
    ) -> dict[str, Array]:
        probabilities = np.array([np.broadcast_to(p, y.shape) for p in self.mean(eta, extras)])
        return {"y": draw_levels(rng, probabilities).astype(float)}


@dataclass(frozen=True)
class Categorical(_Levels):
    """The multinomial logit: log P(y = j) / P(y = 0) = eta[j - 1]."""

    name = "categorical"

    @property
    def n_linear(self) -> int:
        return self.levels - 1

    @property
    def ratio(self) -> str:
        return "Relative-risk ratio"

    def prepare(self, y: Array, extras: Extras) -> Array:
        return np.vstack([y, y == np.arange(1, self.levels)[:, None]]).astype(float)

    def initial(self, prepared: Array, weights: Array) -> Array:
        shares = level_shares(prepared[0], weights, self.levels)
        return np.log(shares[1:] / shares[0])

    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        (_, *shares), log_total = _softmax(eta)
        value = prepared[1] * eta[0] - log_total
        for chosen, linear in zip(prepared[2:], eta[1:], strict=True):
            value += chosen * linear
        second = {}
        for i, share in enumerate(shares):
            second[i, i] = share * (share - 1)
            second.update({(i, j): share * shares[j] for j in range(i + 1, len(shares))})
        first = [chosen - share for chosen, share in zip(prepared[1:], shares, strict=True)]
        return Derivatives(value, first, second)

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        return _softmax(eta)[0]


def _softmax(eta: Sequence[Array]) -> tuple[list[Array], Array]:
    """The probability of each level, the base first, and the log of their normaliser."""
    largest = reduce(np.maximum, eta).clip(0, np.inf)
    shares = [bounded_exp(-largest), *(bounded_exp(linear - largest) for linear in eta)]
    total = reduce(np.add, shares)
    for share in shares:
        share /= total
    largest += np.log(total, out=total)
    return shares, largest


@dataclass(frozen=True)
class Ordinal(_Levels):
    """The cumulative model P(y <= j) = cdf(cut[j] - eta), which has no intercept."""

    name = "ordinal"
    has_intercept = False

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return ("cut",) * (self.levels - 1)

    @property
    def ratio(self) -> str | None:
        return "Odds ratio" if self.link == "logit" else None

    def prepare(self, y: Array, extras: Extras) -> Array:
        return np.array([y, FAR * (y == self.levels - 1), -FAR * (y == 0)], float)

    def selectors(self, prepared: Array) -> Sequence[Array]:
        """Each row's upper cutpoint, then its lower one."""
        codes = prepared[0].astype(np.intp)
        return np.minimum(codes, self.levels - 2), np.maximum(codes - 1, 0)

    def initial(self, prepared: Array, weights: Array) -> Array:
        below = level_shares(prepared[0], weights, self.levels).cumsum()[:-1]
        return np.append(0.0, LINKS[self.link].quantile(below, 1 - below))

    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        linear, upper, lower = eta
        value, (low, high), bend = LINKS[self.link].log_interval(
            lower - linear + prepared[2], upper - linear + prepared[1]
        )
        cross = -bend[0, 1]
        with_upper, with_lower = cross - bend[1, 1], cross - bend[0, 0]
        second = {
            (0, 0): -(with_upper + with_lower),
            (0, 1): with_upper,
            (0, 2): with_lower,
            (1, 1): bend[1, 1],
            (1, 2): bend[0, 1],
            (2, 2): bend[0, 0],
        }
        return Derivatives(value, [-(low + high), high, low], second)

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        link = LINKS[self.link]
        ends = [cut - eta[0] for cut in eta[1:]]
        below, above = [*map(link.cdf, ends)], [*map(link.sf, ends)]
        middle = [
            np.where(ends[a] + ends[b] > 0, above[a] - above[b], below[b] - below[a])
            for a, b in pairwise(range(len(ends)))
        ]
        return [below[0], *middle, above[-1]]

    def survival(self, y: Array, eta: Sequence[Array], extras: Extras) -> Array:
        above = sum(share * (level > y) for level, share in enumerate(self.mean(eta, extras)))
        return np.where(np.isnan(y), np.nan, above)
