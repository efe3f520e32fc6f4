"""Censoring and truncation, for any family that has a log density and a log probability."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import Derivatives, Extras, Family
from lcapy.families.numerics import Joiner, is_single, squarable

# The last rows of `prepared`: whether y is exact, the interval that holds it if not, and the range
# to which the sample is truncated. An open end is infinite.
EXACT, LOWER, UPPER, FLOOR, CEILING = range(-5, 0)


def limit(extras: Extras, option: str, absent: float, n: int) -> Array:
    """The column for `option`, with `absent` where it is missing or was not stated."""
    column = extras.get(option, np.full(n, absent))
    return np.where(np.isnan(column), absent, column)


def limit_rows(lower: Array, upper: Array, floor: Array, ceiling: Array) -> list[Array]:
    """The last rows of `prepared`, for a response that is exact where `lower == upper`."""
    return [lower == upper, np.maximum(lower, floor), np.minimum(upper, ceiling), floor, ceiling]


def first_failure(observed: Array, checks: dict[str, Array]) -> tuple[Array, str]:
    """The observed rows that fail any check, and the name of the first check that fails."""
    failed = {need: observed & ~passed for need, passed in checks.items()}
    need = next((need for need, rows in failed.items() if rows.any()), next(iter(checks)))
    return np.any(list(failed.values()), axis=0), need


@dataclass(frozen=True)
class Limited(Family):
    """A family whose rows may be censored or truncated; `columns` names the stated options.

    A row contributes f(y), or P(lower < Y <= upper) if censored, over P(floor < Y <= ceiling).
    `mean` and `survival` describe the latent Y, before either, as Stata's `lcmean` does.
    """

    columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple(self.columns))

    @property
    def is_limited(self) -> bool:
        """Whether `prepared` ends with `limit_rows`."""
        return bool(self.columns)

    @abstractmethod
    def log_density(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        """As `evaluate` for exact rows. Arrays of full shape must be fresh and distinct."""

    @abstractmethod
    def log_probability(
        self, lower: Array | None, upper: Array | None, eta: Sequence[Array], exact: bool
    ) -> Derivatives:
        """log P(lower < Y <= upper), where None is an open end."""

    def truncated_curvature(self, total: Derivatives) -> dict[tuple[int, int], Array]:
        """A stand-in for `total.second`, which truncation can make indefinite.

        A lone predictor keeps its own curvature. Otherwise this is the outer product of the
        scores, whose expectation is the information.
        """
        if self.keeps_curvature:
            return {(0, 0): total.second[0, 0].clip(-np.inf, 0)}
        slope, pull = map(squarable, total.first)
        against = -slope
        return {(0, 0): against * slope, (0, 1): against * pull, (1, 1): -pull * pull}

    @property
    def keeps_curvature(self) -> bool:
        """Whether `truncated_curvature` reads the second derivatives."""
        return not self.auxiliary

    def kinds(self, prepared: Array) -> Array:
        """A small whole number for each row, which is shared by rows with the same formula."""
        if not self.is_limited:
            return np.zeros(prepared.shape[1], int)
        closed = np.isfinite(prepared[LOWER:])
        closed[:2] &= prepared[EXACT] == 0
        return np.array([1, 2, 4, 8]) @ closed + 16 * (prepared[EXACT] == 0)

    def groups(self, prepared: Array) -> Sequence[Array]:
        kinds = self.kinds(prepared)
        present = np.flatnonzero(np.bincount(kinds))
        return [np.flatnonzero(kinds == kind) for kind in present] if len(present) > 1 else ()

    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        groups = self.groups(prepared)
        if not groups:
            return self.evaluate_alike(prepared, eta, exact)
        parts = [
            self.evaluate_alike(
                prepared.take(rows, -1),
                [e if e.shape[-1] == 1 else e.take(rows, -1) for e in eta],
                exact,
            )
            for rows in groups
        ]
        join = Joiner(groups)
        pairs = sorted({pair for part in parts for pair in part.second})
        return Derivatives(
            join([part.value for part in parts]),
            [join(slopes) for slopes in zip(*(part.first for part in parts), strict=True)],
            {pair: join([part.second.get(pair, 0.0) for part in parts]) for pair in pairs},
        )

    def evaluate_alike(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        if not self.is_limited or not prepared.size:
            return self.log_density(prepared, eta, exact)
        lower, upper, floor, ceiling = (
            ends if np.isfinite(ends[0]) else None for ends in prepared[LOWER:]
        )
        if prepared[EXACT, 0]:
            total = self.log_density(prepared, eta, exact)
        else:
            total = self.log_probability(lower, upper, eta, exact)
        if floor is None and ceiling is None:
            return total
        seen = self.log_probability(floor, ceiling, eta, exact)
        # Past this, rounding could cancel two huge logs and make an absurd fit look good.
        seen.value.clip(-1e5 if is_single(seen.value) else -1e12, 0, out=seen.value)
        first = [_less(a, b) for a, b in zip(total.first, seen.first, strict=True)]
        pairs = total.second if exact or self.keeps_curvature else ()
        second = {pair: _less(total.second[pair], seen.second[pair]) for pair in pairs}
        total = Derivatives(_less(total.value, seen.value), first, second)
        return total if exact else total._replace(second=self.truncated_curvature(total))

    def is_open(self, prepared: Array) -> bool:
        return self.is_limited and bool(np.isinf(prepared[LOWER:FLOOR, :1]).any())

    def linearized(self, prepared: Array) -> Array:
        return prepared[0, prepared[EXACT] == 1] if self.is_limited else prepared[0]


def _less(whole: Array, part: Array) -> Array:
    """`whole - part`, written over `part` if that has the full shape."""
    return np.subtract(whole, part, out=part if part.size >= whole.size else None)
