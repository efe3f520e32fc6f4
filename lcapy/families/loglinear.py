"""Categorical items that are associated within a class."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcapy import limits
from lcapy.arrays import Array
from lcapy.errors import ModelError
from lcapy.families.base import LOG_ZERO, Derivatives, Extras, Family
from lcapy.families.categorical import draw_levels, level_shares
from lcapy.families.numerics import bounded_exp, is_count


@dataclass(frozen=True)
class LogLinear(Family):
    """A log-linear model for the joint table of items with `sizes` levels, dummy-coded from 0.

    `y` has shape (items, n), and missing items are summed out. The linear predictors are the main
    effects in item order. Each of `pairs` adds its associations, in row-major order.

    Examples
    --------
    >>> family = LogLinear(link="logit", sizes=(2, 3), pairs=((0, 1),))
    >>> family.n_linear, family.auxiliary
    (3, ('assoc', 'assoc'))
    """

    sizes: tuple[int, ...]
    pairs: tuple[tuple[int, int], ...]

    name = "loglinear"
    is_probability = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "sizes", tuple(self.sizes))
        object.__setattr__(self, "pairs", tuple(map(tuple, self.pairs)))
        if math.prod(self.sizes) > limits.CELLS:
            raise ModelError(
                f"Items linked by ~~ make a table of {math.prod(self.sizes):,} cells, past the"
                f" limit of {limits.CELLS:,}. Link fewer items, or merge some of their levels."
            )

    @property
    def n_linear(self) -> int:
        return sum(self.sizes) - len(self.sizes)

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return ("assoc",) * sum((self.sizes[a] - 1) * (self.sizes[b] - 1) for a, b in self.pairs)

    @property
    def ratio(self) -> str:
        return "Odds ratio"

    @cached_property
    def _codes(self) -> Array:
        """Each item's level in each cell, of shape (items, cells)."""
        return np.indices(self.sizes).reshape(len(self.sizes), -1)

    @cached_property
    def _indicators(self) -> list[Array]:
        """For each item, an array of shape (levels, cells)."""
        return [np.eye(size)[:, codes] for size, codes in zip(self.sizes, self._codes, strict=True)]

    @cached_property
    def _design(self) -> Array:
        """Of shape (parameters, cells)."""
        main = [indicators[1:] for indicators in self._indicators]
        return np.vstack([*main, *(row * main[b] for a, b in self.pairs for row in main[a])])

    def observed(self, y: Array, extras: Extras) -> Array:
        return np.asarray(~np.isnan(y).all(axis=0))

    def invalid(self, y: Array, extras: Extras) -> tuple[Array, str]:
        valid = np.isnan(y) | (is_count(y) & (y < np.array(self.sizes)[:, None]))
        return np.asarray(~valid.all(axis=0)), "each item's level codes, from 0"

    def prepare(self, y: Array, extras: Extras) -> Array:
        return np.where(np.isnan(y), -1.0, y)

    def initial(self, prepared: Array, weights: Array) -> Array:
        main = []
        for codes, size in zip(prepared, self.sizes, strict=True):
            seen = codes >= 0
            shares = (
                level_shares(codes.clip(0), weights * seen, size) if seen.any() else np.ones(size)
            )
            main.append(np.log(shares[1:] / shares[0]))
        return np.concatenate([*main, np.zeros(len(self.auxiliary))])

    def _scores(self, eta: Sequence[Array]) -> Array:
        """Each cell's log probability up to a constant, of shape (cells, ..., n)."""
        stacked = np.array(np.broadcast_arrays(*eta))
        return _apply(self._design.T, stacked)

    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        scores = self._scores(eta)
        codes = prepared[:, None]
        fits = ((codes == self._codes[:, :, None]) | (codes < 0)).all(axis=0)
        mask = np.where(fits, 0, LOG_ZERO).astype(scores.dtype)
        mask = mask.reshape(len(mask), *[1] * (scores.ndim - 2), -1)
        (prior, log_total), (given, log_part) = _normalized(scores), _normalized(scores + mask)
        expected, seen = _apply(self._design, prior), _apply(self._design, given)
        rows, columns = np.triu_indices(len(eta))
        products = self._design[rows] * self._design[columns]
        # The stand-in is the information that complete rows would have.
        bend = expected[rows] * expected[columns] - _apply(products, prior)
        if exact:
            bend = bend + (_apply(products, given) - seen[rows] * seen[columns])
        second = dict(zip(zip(rows.tolist(), columns.tolist(), strict=True), bend, strict=True))
        return Derivatives(log_part - log_total, list(seen - expected), second)

    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        """The marginal probability of every level of every item."""
        return list(_apply(np.vstack(self._indicators), _normalized(self._scores(eta))[0]))

    def sample(
        self, rng: np.random.Generator, eta: Sequence[Array], y: Array, extras: Extras
    ) -> dict[str, Array]:
        shares = _normalized(self._scores(eta))[0]
        cells = draw_levels(rng, np.broadcast_to(shares, (len(shares), y.shape[-1])))
        return {"y": self._codes[:, cells].astype(float)}


def _apply(matrix: Array, stack: Array) -> Array:
    return np.tensordot(matrix.astype(stack.dtype), stack, 1)


def _normalized(scores: Array) -> tuple[Array, Array]:
    """Probabilities along the first axis, and the log of their normaliser."""
    largest = scores.max(axis=0)
    shares = bounded_exp(scores - largest)
    total = shares.sum(axis=0)
    shares /= total
    return shares, largest + np.log(total)
