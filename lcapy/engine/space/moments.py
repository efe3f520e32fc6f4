"""Means and variances of independent Gaussian items, with ties across classes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.blocks.base import Sums
from lcapy.engine.blocks.normal_items import NormalItems
from lcapy.engine.model import Term
from lcapy.engine.space.base import Ascent, Directions, Part, Pool, Step


class MomentsPart(Part):
    """A closed-form step for the means, given the variances, and then for the variances."""

    def __init__(self, at: int, term: Term, leader: Array) -> None:
        assert isinstance(term.block, NormalItems)
        self.at, self.block = at, term.block
        self.positions = np.concatenate([term.positions[:, side::2].ravel() for side in (0, 1)])
        self.half = len(self.positions) // 2
        self.mean_of, self.variance_of = (
            np.unique(leader[own], return_inverse=True)[1] for own in np.split(self.positions, 2)
        )
        self.means, self.variances = Pool(self.mean_of), Pool(self.variance_of)
        self.variable_of = np.concatenate([self.mean_of, self.variance_of + self.mean_of.max() + 1])

    def maximize(self, theta: Array, sums: Sequence[Sums], step: Step) -> Array:
        count, first, second = (
            moment.swapaxes(0, 1).reshape(len(theta), -1)
            for moment in self.block.moments(sums[self.at])
        )
        prior = step.prior_count + 1e-100  # imaginary cases, with the sample's mean and variance
        count, second = count + prior, second + prior
        precision = 1 / theta.take(self.positions[self.half :], axis=1)
        mean = self.means(first * precision) / self.means(count * precision)
        mean = mean.take(self.mean_of, axis=1)
        squares = second - mean * (2 * first - count * mean)
        variance = np.maximum(self.variances(squares) / self.variances(count), step.least_variance)
        return np.concatenate([mean, variance.take(self.variance_of, axis=1)], axis=1)

    def ascend(self, theta: Array, sums: Sequence[Sums], step: Step) -> Ascent:
        values, before = self.maximize(theta, sums, step), theta[:, self.index]
        count = self.block.moments(sums[self.at])[0].swapaxes(0, 1).reshape(len(theta), -1)
        means, variances = slice(self.half), slice(self.half, None)
        shift = values[:, means] - before[:, means]
        spread = np.sqrt(values[:, variances]) - np.sqrt(before[:, variances])
        precision = np.abs(count) / before[:, variances]
        gradient = np.concatenate([precision * shift, 2 * precision * spread], axis=1)
        return Ascent(values, np.concatenate([shift, spread], axis=1), gradient)

    def project(self, values: Array) -> Array:
        pool = Pool(self.variable_of)
        return (pool(values) / pool(np.ones(values.shape[1]))).take(self.variable_of, axis=1)

    def directions(self, values: Array, negligible: float) -> Directions:
        variances = values[self.half :][self.variances.leaders]
        scale = np.concatenate([np.ones(len(self.means.leaders)), variances])
        each = np.arange(len(scale))
        return Directions(each, each, scale, np.zeros(len(scale), bool))
