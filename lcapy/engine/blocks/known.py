"""Log densities that are given, not estimated."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from lcapy.arrays import Array
from lcapy.engine.blocks.base import GeneralBlock, Kernel, Rows, Summarize


class Known(GeneralBlock):
    """A fixed log density for each state and row, (states, n).

    It holds a classification error model, a first step's measurement model, or the fact that a
    class cannot produce a row.
    """

    size = 0

    def __init__(self, values: Array) -> None:
        self.values = values

    def take(self, rows: Rows) -> Self:
        return type(self)(self.values[:, rows])

    def kernel(self, dtype: DTypeLike) -> Kernel:
        values = self.values.astype(dtype)[:, None]

        def evaluate(theta: Array) -> tuple[Array, Summarize]:
            return values.repeat(theta.shape[1], axis=1), lambda weights: {}

        return Kernel(evaluate, values.nbytes)

    def scores(self, theta: Array) -> Array:
        return np.zeros((len(self.values), 0, self.values.shape[1]))

    def hessian(self, theta: Array, weights: Array) -> Array:
        return np.zeros((len(theta), 0))
