"""A block with few distinct rows, evaluated once for each of them."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from lcapy.arrays import Array
from lcapy.engine.blocks.base import GeneralBlock, LinearBlock, Rows, Spread, Sums
from lcapy.families.base import LOG_ZERO


class Tabulated(LinearBlock):
    """`table` holds the distinct rows, and `codes` (n,) says which one each row is.

    The log density is then linear in indicators of those rows, whatever the family.
    """

    MOST_ROWS = 64

    def __init__(self, table: GeneralBlock, codes: Array, distinct: int) -> None:
        self.table, self.codes, self.distinct = table, codes, distinct
        self.size = table.size
        self.evaluate = table.kernel(float).evaluate

    def take(self, rows: Rows) -> Self:
        part = object.__new__(type(self))
        vars(part).update(vars(self), codes=self.codes[rows])
        return part

    def extremity(self, weights: Array) -> Array | None:
        found = self.table.extremity(np.bincount(self.codes, weights, self.distinct))
        return None if found is None else found[self.codes]

    def statistics(self) -> Array:
        return self.codes == np.arange(self.distinct)[:, None]

    def coefficients(self, theta: Array, dtype: DTypeLike) -> Array:
        values, _ = self.evaluate(self.table.coefficients(theta, float))
        constant = np.zeros((*values.shape[:2], 1))
        return np.concatenate([constant, np.maximum(values, LOG_ZERO)], axis=-1)

    def _table_sums(self, theta: Array, sums: Sums) -> Sums:
        _, summarize = self.evaluate(self.table.coefficients(theta, float))
        return summarize(np.ascontiguousarray(sums["totals"][..., 1:]))

    def ascent(self, theta: Array, sums: Sums) -> tuple[Array, Array]:
        return self.table.ascent(theta, self._table_sums(theta, sums))

    def scores(self, theta: Array) -> Array:
        return self.table.scores(theta).take(self.codes, axis=-1)

    def hessian(self, theta: Array, weights: Array) -> Array:
        return self.table.hessian(theta, weights @ self.statistics().T.astype(float))

    def positive(self) -> Array:
        return self.table.positive()

    def unbounded(self) -> Array:
        return self.table.unbounded()

    def rising(self) -> Array:
        return self.table.rising()

    def locations(self) -> Array:
        return self.table.locations()

    def spread(self, theta: Array) -> Spread | None:
        return self.table.spread(theta)

    def measured(self, theta: Array, sums: Sums) -> Array:
        return self.table.measured(theta, self._table_sums(theta, sums))
