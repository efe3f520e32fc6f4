"""Censoring and truncation, for any family that has a log density and a log probability."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import Derivatives, Extras, Family
from lcapy.families.numerics import is_single, squarable

# The last rows of `prepared`: whether y is exact, the interval that holds it if not, and the range
# to which the sample is truncated. An open end is infinite.
EXACT, LOWER, UPPER, FLOOR, CEILING = range(-5, 0)

_Ends = tuple[Array | None, Array | None]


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

    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        total = self.log_density(prepared, eta, exact)
        if not self.is_limited:
            return total
        stands_in = not exact and bool({"entry", "ltrunc", "rtrunc"} & set(self.columns))
        if stands_in and not self.keeps_curvature:
            total = total._replace(second={})
        for rows, ends in _groups(prepared[EXACT] == 0, prepared[LOWER], prepared[UPPER]):
            total = _merged(total, rows, self._part(rows, ends, eta, exact), subtract=False)
        for rows, ends in _groups(True, prepared[FLOOR], prepared[CEILING]):
            part = self._part(rows, ends, eta, exact)
            # Past this, rounding could cancel two huge logs and make an absurd fit look good.
            part.value.clip(-1e5 if is_single(part.value) else -1e12, 0, out=part.value)
            total = _merged(total, rows, part, subtract=True)
        return total._replace(second=self.truncated_curvature(total)) if stands_in else total

    def _part(self, rows: Array, ends: _Ends, eta: Sequence[Array], exact: bool) -> Derivatives:
        subset = [e if e.shape[-1] in (1, len(rows)) else e.take(rows, -1) for e in eta]
        return self.log_probability(*ends, subset, exact)

    def linearized(self, prepared: Array) -> Array:
        return prepared[0, prepared[EXACT] == 1] if self.is_limited else prepared[0]


def _groups(chosen: Array | bool, lower: Array, upper: Array) -> Iterator[tuple[Array, _Ends]]:
    """The chosen rows that have a closed end, with their ends, grouped by which are closed."""
    kinds = chosen * (np.isfinite(lower) + 2 * np.isfinite(upper))
    for kind in 1, 2, 3:
        rows = np.flatnonzero(kinds == kind)
        if len(rows):
            yield rows, (lower[rows] if kind != 2 else None, upper[rows] if kind != 1 else None)


def _merged(total: Derivatives, rows: Array, part: Derivatives, subtract: bool) -> Derivatives:
    """`total` with `part` put in, or subtracted from, the given rows. It may reuse `total`."""
    shape = total.value.shape
    is_all = len(rows) == shape[-1]
    # One flat index is several times quicker than indexing the last axis.
    index = rows if is_all else (np.arange(0, total.value.size, shape[-1])[:, None] + rows).ravel()

    def merged(whole: Array, piece: Array) -> Array:
        if is_all:
            return whole - piece if subtract else piece
        if whole.shape != shape or not whole.flags.c_contiguous:
            whole = np.broadcast_to(whole, shape).copy()
        piece = np.broadcast_to(piece, (*shape[:-1], len(rows))).ravel()
        cells = whole.reshape(-1)
        cells[index] = cells.take(index) - piece if subtract else piece
        return whole

    return Derivatives(
        merged(total.value, part.value),
        [merged(whole, piece) for whole, piece in zip(total.first, part.first, strict=True)],
        {pair: merged(whole, part.second[pair]) for pair, whole in total.second.items()},
    )
