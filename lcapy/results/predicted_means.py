"""Average means behind linear predictors, differentiated by the chain rule.

Differences are taken in each linear predictor, so their number does not grow with its terms.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.regressed import Predicted, stacked
from lcapy.design.records import Records
from lcapy.engine.blocks.base import product
from lcapy.inference.covariance import STEP, Local


def predicted_means(
    own: Predicted, theta: Array, chunks: Iterable[tuple[Records, Array]]
) -> list[Local]:
    """For each parameter set, the weighted means of the outputs over the rows that have them."""
    with np.errstate(all="ignore"):
        parts = (_totals(own, theta[own.positions], *chunk) for chunk in chunks)
        weight, means, slopes = map(sum, zip(*parts, strict=True))
        means, slopes = np.divide(means, weight), np.divide(slopes, np.expand_dims(weight, -1))
    slopes[~np.isfinite(slopes)] = 0
    return [Local(*each) for each in zip(means, slopes, own.positions, strict=True)]


def _totals(
    own: Predicted, values: Array, records: Records, weights: Array
) -> tuple[Array, Array, Array]:
    """Sums of the weights and means, (sets, outputs), and of the slopes, (sets, outputs, size)."""
    eta, shape = own.predictors(values, records), (len(values), records.rows)
    for at, side in enumerate(own.sides):
        if side.omitted:
            eta[at] = np.where(side.estimable(records), eta[at], np.nan)
    means = stacked(own.means_at(eta, records), shape)
    unknown = np.isnan(means)

    def known(by_row: Array) -> Array:
        np.copyto(by_row, 0.0, where=unknown)
        return by_row

    def change(steps: Mapping[int, Array | float]) -> Array:
        """Half of what the means change by, as some of `eta` go from a step below to one above."""
        ends = (
            [e + sign * steps[at] if at in steps else e for at, e in enumerate(eta)]
            for sign in (1, -1)
        )
        above, below = (stacked(own.means_at(end, records), shape) for end in ends)
        return known((above - below) / 2)

    slopes = np.zeros((*means.shape[:2], own.size))
    weighted = {side.scaling: side.centred(records) * weights for side in own.distinct_sides}
    for design in weighted.values():
        np.copyto(design, 0.0, where=np.isnan(design))
    for at, (side, slot) in enumerate(zip(own.sides, own.slots, strict=False)):
        sums = product(change({at: STEP}), weighted[side.scaling].T)
        slopes[..., slot] = sums @ side.transform.T / STEP
    first, outputs = own.slots[-1].start, np.arange(means.shape[1])
    steps = STEP * np.where(own.relative(), values, 1.0)
    for read in own.mean_auxiliaries():
        moved = {len(own.sides) + at: steps[:, first + at, None] for at in read.tolist()}
        slopes[:, outputs, first + read] = change(moved) @ weights / steps[:, first + read]
    return ~unknown @ weights, known(means) @ weights, slopes
