"""Independent Gaussian responses without predictors."""

from __future__ import annotations

import copy
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from lcapy.arrays import Array
from lcapy.engine.blocks.base import LinearBlock, Rows, Spread, Sums


class NormalItems(LinearBlock):
    """Items whose parameters alternate: mean, variance, mean, variance, ...

    Parameters
    ----------
    values
        Standardised responses, NaN where missing, (items, n).
    scales
        What each item was divided by, so that densities are those of the user's values.
    floors
        The smallest variance that each item's resolution can support.
    """

    def __init__(self, values: Array, scales: Array, floors: Array) -> None:
        self.values, self.floors = values, floors
        self.size = 2 * len(values)
        self.constants = np.log(2 * np.pi * scales**2)
        self.incomplete = np.isnan(values).any(axis=1)
        # Where each item's count of observed rows stands among [1, statistics].
        self.count_column = np.where(self.incomplete, self.size + np.cumsum(self.incomplete), 0)

    def take(self, rows: Rows) -> Self:
        part = copy.copy(self)
        part.values = self.values[:, rows]
        return part

    def columns(self) -> list[Array]:
        return [*self.values]

    def statistics(self) -> Array:
        if not self.incomplete.any():
            return np.concatenate([self.values, self.values**2])
        observed = ~np.isnan(self.values)
        values = np.where(observed, self.values, 0.0)
        return np.concatenate([values, values**2, observed[self.incomplete]])

    def coefficients(self, theta: Array, dtype: DTypeLike) -> Array:
        mean, variance = theta[..., 0::2], theta[..., 1::2]
        constant = -0.5 * (self.constants + np.log(variance) + mean**2 / variance)
        shared = constant[..., ~self.incomplete].sum(axis=-1, keepdims=True)
        parts = [shared, mean / variance, -0.5 / variance, constant[..., self.incomplete]]
        return np.concatenate(parts, axis=-1)

    def moments(self, sums: Sums) -> tuple[Array, Array, Array]:
        """Expected sums of 1, y and y squared for each item, each (R, S, items)."""
        totals, items = sums["totals"], len(self.values)
        first, second = totals[..., 1 : 1 + items], totals[..., 1 + items : 1 + 2 * items]
        return totals[..., self.count_column], first, second

    def scores(self, theta: Array) -> Array:
        mean, variance = theta[:, 0::2, None], theta[:, 1::2, None]
        scores = np.empty((len(theta), self.size, self.values.shape[1]))
        location, scale = scores[:, 0::2], scores[:, 1::2]
        np.subtract(self.values, mean, out=location)
        location *= 1 / variance
        np.square(location, out=scale)
        scale -= 1 / variance
        scale *= 0.5
        if self.incomplete.any():
            np.copyto(scores, 0.0, where=np.repeat(np.isnan(self.values), 2, axis=0))
        return scores

    def hessian(self, theta: Array, weights: Array) -> Array:
        mean, variance = theta[:, 0::2], theta[:, 1::2]
        totals = np.column_stack([weights.sum(axis=1), weights @ self.statistics().T])
        count, first, second = self.moments({"totals": totals})
        cross = -(first - count * mean) / variance**2
        squares = second - 2 * mean * first + count * mean**2
        scale = count / (2 * variance**2) - squares / variance**3
        return np.concatenate([-count / variance, cross, cross, scale], axis=1)

    def hessian_entries(self) -> tuple[Array, Array]:
        mean = np.arange(0, self.size, 2)
        return (
            np.concatenate([mean, mean, mean + 1, mean + 1]),
            np.concatenate([mean, mean + 1, mean, mean + 1]),
        )

    def positive(self) -> Array:
        return np.arange(self.size) % 2 == 1

    def locations(self) -> Array:
        return ~self.positive()

    def spread(self, theta: Array) -> Spread:
        return Spread(theta[..., 1::2], self.floors, np.ones(len(self.floors)))

    def measured(self, theta: Array, sums: Sums) -> Array:
        return self.moments(sums)[0]
