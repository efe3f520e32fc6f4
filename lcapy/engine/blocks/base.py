"""The contract between the engine and a factor of the likelihood.

Shapes use R for parameter sets (usually one a class), S for starts, P for the parameters of one
set, and n for the block's rows. A block has R * width states, and a log density for each.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from lcapy.arrays import Array

Rows = slice | Array
# What an M-step needs, as sums over rows. They include "count", of shape (R, S).
Sums = dict[Hashable, Array]
Summarize = Callable[[Array], Sums]


class Spread(NamedTuple):
    """Variances whose collapse would make the likelihood unbounded, in standardised units."""

    values: Array  # (R, S, m)
    floors: Array  # (m,), what the data's resolution can tell from zero
    location_parameters: Array  # (m,), how many rows a class can fit exactly


class Block(ABC):
    """A factor of the likelihood, with its data."""

    size: int
    width: int = 1
    load: int = 1  # array elements for each state, start and row, which sets the size of chunks
    pieces: int = 1  # how many smaller arrays it cuts a chunk into
    damping: float = 1e-6  # of an M-step's curvature, against rounding in single-precision sums

    @abstractmethod
    def take(self, rows: Rows) -> Self:
        """The same block on some of its rows."""

    def columns(self) -> list[Array]:
        """Its data that are not levels of items, each (n,)."""
        return []

    def extremity(self, weights: Array) -> Array | None:
        """Each row's largest squared standard score in `columns`.

        A missing value counts as average, which makes a rarely observed one stand out.
        """
        if not (columns := self.columns()):
            return None
        largest, shares = np.zeros(len(weights)), weights / weights.sum()
        for column in columns:
            if (known := np.isfinite(column)).all():
                squares = column - column @ shares
            else:
                mean = np.where(known, column, 0) @ shares / (known @ shares)
                squares = np.where(known, column - mean, 0)
            squares *= squares
            squares *= 1 / (squares @ shares + 1e-20)
            np.fmax(largest, squares, out=largest)
        return largest

    def coefficients(self, theta: Array, dtype: DTypeLike) -> Any:
        """The work on `theta` (R, S, P) that all chunks of rows share."""
        return theta.astype(dtype)

    @abstractmethod
    def scores(self, theta: Array) -> Array:
        """Derivatives of each state's log density, (states, P, n), for `theta` (R, P)."""

    @abstractmethod
    def hessian(self, theta: Array, weights: Array) -> Array:
        """Weighted sums of second derivatives at `hessian_entries`, (R, entries)."""

    def hessian_entries(self) -> tuple[Array, Array]:
        rows, columns = np.indices((self.size, self.size))
        return rows.ravel(), columns.ravel()

    def ascent(self, theta: Array, sums: Sums) -> tuple[Array, Array]:
        """Gradient (R, S, P) and curvature (R, S, P, P) for an M-step with no closed form."""
        raise NotImplementedError

    def direct_step(self, theta: Array, sums: Sums, ridge: Array) -> tuple[Array, Array] | None:
        """Newton's step with `ridge` (S,), and the gradient, if they need no curvature matrix."""
        return None

    def positive(self) -> Array:
        """Which parameters must stay above zero."""
        return np.zeros(self.size, bool)

    def unbounded(self) -> Array:
        """Which parameters can have their maximum at infinity."""
        return np.zeros(self.size, bool)

    def rising(self) -> Array:
        """The positions of parameters that must stay in increasing order."""
        return np.zeros(0, int)

    def locations(self) -> Array:
        """Which scores measure where a response lies, and so serve best to tell rows apart."""
        return np.ones(self.size, bool)

    def spread(self, theta: Array) -> Spread | None:
        return None

    def measured(self, theta: Array, sums: Sums) -> Array:
        """Expected rows behind each `spread`, (R, S, m or 1): none missing or open at one end."""
        return sums["count"][..., None]


class LinearBlock(Block):
    """A block whose log density is `coefficients` (R, S, 1 + D) times [1, `statistics`].

    The engine stacks these, so that all of them cost one matrix product each way. Their sums are
    the weighted totals of [1, statistics], under "totals".
    """

    @abstractmethod
    def statistics(self) -> Array:
        """Sufficient statistics, (D, n)."""


class Kernel(NamedTuple):
    """A block's inner loop, bound to one chunk of rows in one precision."""

    # Coefficients give log densities (states, S, n), and a function from weights to sums.
    evaluate: Callable[[Any], tuple[Array, Summarize]]
    nbytes: int


class GeneralBlock(Block):
    """A block that computes its own log densities."""

    @abstractmethod
    def kernel(self, dtype: DTypeLike) -> Kernel: ...


def product(left: Array, right: Array) -> Array:
    """(..., a) times (a, b), as one matrix product."""
    *outer, inner = left.shape
    return np.dot(left.reshape(math.prod(outer), inner), right).reshape(*outer, right.shape[1])


class WeightedProducts:
    """Sums of weight * left_i * right_j over rows, for many sets of weights at once."""

    MOST_PAIRS = 1_000

    def __init__(self, left: Array, right: Array, stack: bool = True) -> None:
        self.left, self.right = left, right
        self.pairs: Array | None = None
        self.nbytes = 0
        if not stack or len(left) * len(right) > 2 * self.MOST_PAIRS:
            return
        shape = len(left), len(right)
        self.index = np.arange(shape[0] * shape[1]).reshape(shape)
        if left is right:
            first, second = np.nonzero(np.tri(shape[0], dtype=bool))
            self.index[first, second] = self.index[second, first] = np.arange(len(first))
        else:
            first, second = np.indices(shape).reshape(2, -1)
        self.pairs = left[first] * right[second]
        self.nbytes = self.pairs.nbytes

    def __call__(self, weights: Array) -> Array:
        """For weights (..., n), the sums (..., len(left), len(right))."""
        if self.pairs is None:
            return product(weights[..., None, :] * self.left, self.right.T)
        return product(weights, self.pairs.T)[..., self.index]
