"""Censoring and truncation, for any family that has a log density and a log probability."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import Derivatives, Extras, Family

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
    """The observed rows that fail any check, and the name of the first check that some row fails."""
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

    def truncated_curvature(
        self, total: Derivatives, eta: Sequence[Array]
    ) -> dict[tuple[int, int], Array]:
        """A stand-in for `total.second`, which truncation can make indefinite.

        A lone predictor keeps its own curvature. Otherwise this is the outer product of the
        scores, whose expectation is the information.
        """
        if len(eta) == 1:
            return {(0, 0): total.second[0, 0].clip(-np.inf, 0)}
        return {(i, j): -total.first[i] * total.first[j] for i, j in total.second}

    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        total = self.log_density(prepared, eta, exact)
        if not self.is_limited:
            return total
        censored = prepared[EXACT] == 0
        for rows, part in self._parts(censored, prepared[LOWER], prepared[UPPER], eta, exact):
            total = _merge(total, rows, part, subtract=False)
        truncated = np.isfinite(prepared[FLOOR:]).any(axis=0)
        for rows, part in self._parts(truncated, prepared[FLOOR], prepared[CEILING], eta, exact):
            total = _merge(total, rows, part, subtract=True)
        if exact or not {"entry", "ltrunc", "rtrunc"} & set(self.columns):
            return total
        return total._replace(second=self.truncated_curvature(total, eta))

    def linearized(self, prepared: Array) -> Array:
        return prepared[0, prepared[EXACT] == 1] if self.is_limited else prepared[0]

    def _parts(
        self, chosen: Array, lower: Array, upper: Array, eta: Sequence[Array], exact: bool
    ) -> Iterator[tuple[Array | None, Derivatives]]:
        """Log probabilities for the chosen rows alone, grouped by which ends are closed."""
        if not chosen.any():
            return
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        for low, high in (True, False), (False, True), (True, True):
            rows = np.flatnonzero(chosen & (has_lower == low) & (has_upper == high))
            if len(rows):
                ends = lower[rows] if low else None, upper[rows] if high else None
                whole = len(rows) == len(chosen)
                subset = [e if whole or e.shape[-1] == 1 else e.take(rows, -1) for e in eta]
                yield None if whole else rows, self.log_probability(*ends, subset, exact)


def _merge(
    total: Derivatives, rows: Array | None, part: Derivatives, subtract: bool
) -> Derivatives:
    """`total` with `part` put in, or subtracted from, the given rows (None for all)."""
    shape, zero = total.value.shape, np.zeros(1, total.value.dtype)
    # One flat index is several times quicker than indexing the last axis.
    flat = None if rows is None else np.arange(0, total.value.size, shape[-1])[:, None] + rows

    def merged(whole: Array, piece: Array) -> Array:
        if flat is None:
            return whole - piece if subtract else piece
        if whole.shape != shape or not whole.flags.c_contiguous:
            whole = np.broadcast_to(whole, shape).copy()
        index = flat.ravel()
        piece = np.broadcast_to(piece, (*shape[:-1], flat.shape[1])).ravel()
        cells = whole.reshape(-1)
        cells[index] = cells[index] - piece if subtract else piece
        return whole

    return Derivatives(
        merged(total.value, part.value),
        [merged(whole, piece) for whole, piece in zip(total.first, part.first, strict=True)],
        {
            pair: merged(total.second.get(pair, zero), part.second.get(pair, zero))
            for pair in sorted({*total.second, *part.second})
        },
    )
