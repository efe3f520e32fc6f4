"""The multinomial logit that gives a latent variable's classes their prior probabilities."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from lcapy.arrays import Array
from lcapy.engine.blocks.base import (
    GeneralBlock,
    Kernel,
    Rows,
    Summarize,
    Sums,
    WeightedProducts,
    product,
)
from lcapy.engine.blocks.sparse_design import SparseDesign


class MembershipLogit(GeneralBlock):
    """A parameter set holds coefficients for every class in turn; constraints pin one class's.

    There is one set for each joint class of the latent variables that predict this one.
    """

    def __init__(self, design: Array, classes: int, sparse: SparseDesign | None = None) -> None:
        self.design, self.width, self.sparse = design, classes, sparse
        self.size = classes * len(design)

    def take(self, rows: Rows) -> Self:
        return type(self)(self.design[:, rows], self.width, self.sparse and self.sparse.take(rows))

    def columns(self) -> list[Array]:
        return [*self.design]

    def coefficients(self, theta: Array, dtype: DTypeLike) -> Array:
        by_class = theta.reshape(*theta.shape[:2], self.width, -1)
        return np.ascontiguousarray(by_class.swapaxes(1, 2), dtype)

    def kernel(self, dtype: DTypeLike) -> Kernel:
        design = np.ascontiguousarray(self.design, dtype)
        padded = np.concatenate([design, np.ones((1, design.shape[1]), dtype)])
        products: Callable[[Array], Array]
        if self.sparse:
            products, held = self.sparse.products(self.sparse), self.sparse.pair_bytes
        else:
            products = WeightedProducts(design, design)
            held = products.nbytes

        def evaluate(coefficients: Array) -> tuple[Array, Summarize]:
            logs = product(coefficients, design)
            logs -= logs.max(axis=1, keepdims=True)
            odds = np.exp(logs)
            total = odds.sum(axis=1, keepdims=True)
            logs -= np.log(total)

            def summarize(weights: Array) -> Sums:
                weights = weights.reshape(odds.shape)
                at_risk = weights.sum(axis=1, keepdims=True)
                np.multiply(odds, at_risk / total, out=odds)
                observed = product(weights, padded.T)
                return {
                    "count": observed[..., -1].sum(axis=1),
                    "observed": observed,
                    "expected": product(odds, padded.T),
                    "products": products(at_risk[:, 0]),
                }

            return logs.reshape(len(logs) * self.width, *logs.shape[2:]), summarize

        return Kernel(evaluate, 2 * design.nbytes + held)

    def ascent(self, theta: Array, sums: Sums) -> tuple[Array, Array]:
        observed, expected = sums["observed"].swapaxes(1, 2), sums["expected"].swapaxes(1, 2)
        gradient = (observed - expected)[..., :-1].reshape(theta.shape)
        # The curvature at the mean shares: cheap, and on average no less than the true one.
        shares = np.abs(observed[..., -1]) + np.abs(expected[..., -1]) + 1e-300
        shares /= shares.sum(axis=-1, keepdims=True)
        between = shares[..., None] * (np.eye(self.width) - shares[..., None, :])
        products = sums["products"]
        if self.sparse:
            products = self.sparse.mixed(products, self.sparse)
        curvature = between[..., :, None, :, None] * products[..., None, :, None, :]
        return gradient, curvature.reshape(*theta.shape, self.size)

    def unbounded(self) -> Array:
        return np.ones(self.size, bool)

    def _residuals(self, theta: Array) -> tuple[Array, Array]:
        """Prior probabilities (R, K, n), and each class's indicator less those, (R, K, K, n)."""
        logs = theta.reshape(len(theta), self.width, -1) @ self.design
        prior = np.exp(logs - logs.max(axis=1, keepdims=True))
        prior /= prior.sum(axis=1, keepdims=True)
        return prior, np.eye(self.width)[:, :, None] - prior[:, None]

    def scores(self, theta: Array) -> Array:
        scores = self._residuals(theta)[1][..., None, :] * self.design
        return scores.reshape(len(theta) * self.width, self.size, self.design.shape[1])

    def hessian(self, theta: Array, weights: Array) -> Array:
        prior, residuals = self._residuals(theta)
        at_risk = weights.reshape(prior.shape).sum(axis=1, keepdims=True)
        sums = WeightedProducts(self.design, self.design)((prior * at_risk)[:, :, None] * residuals)
        return -sums.swapaxes(2, 3).reshape(len(theta), -1)
