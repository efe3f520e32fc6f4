"""Centres and decorrelates a design, so that nothing depends on a predictor's units or origin."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lcapy.arrays import Array

# Just above the rounding of single precision, in which many data files store their numbers.
_COLLINEAR = 2e-7
_PROBE = 4_000  # values, among which continuous data already have a gap too small to matter


class Aliases(NamedTuple):
    """In the fitted rows, each omitted term is `matrix` . the centred terms, to within `slack`."""

    matrix: Array
    slack: Array


@dataclass(frozen=True, eq=False)
class Scaling:
    """internal = transform . (design[kept] - centre), whose rows are orthonormal on average.

    With an intercept, it is the first row of both, and the others have mean zero.
    """

    kept: Array
    centre: Array
    transform: Array
    intercept: bool
    aliases: Aliases | None = None  # None if no term was omitted, or an old file does not say

    def centred(self, design: Array) -> Array:
        kept = design if len(self.kept) == len(design) else design[self.kept]
        return np.asarray(kept - self.centre[:, None])

    def apply(self, design: Array) -> Array:
        return self.transform @ self.centred(design)

    def linear(self, coefficients: Array, design: Array) -> Array:
        """Internal coefficients (..., kept) times the internal design, which is never formed."""
        return np.asarray(coefficients @ self.transform @ self.centred(design))

    def estimable(self, design: Array) -> Array:
        """The rows whose prediction does not depend on which of the collinear terms was omitted."""
        if self.aliases is None:
            return np.ones(design.shape[1], bool)
        (matrix, slack), centred = self.aliases, self.centred(design)
        excess = np.abs(np.delete(design, self.kept, axis=0) - matrix @ centred)
        rounding = 1e-10 * np.abs(matrix) @ np.abs(centred)
        return np.asarray(~(excess > slack[:, None] + rounding).any(axis=0))

    def coefficients(self) -> Array:
        """The matrix that turns internal coefficients into the user's."""
        matrix = self.transform.T.copy()
        if self.intercept:
            matrix[0] -= self.centre @ matrix
        return matrix


def learn(design: Array, weights: Array, intercept: bool) -> Scaling:
    """Scale a design (terms, rows), leaving out each term that earlier ones determine."""
    first = int(intercept)
    if len(design) == first:
        return Scaling(np.arange(first), np.zeros(first), np.eye(first), intercept)
    share = weights / weights.sum()
    centre = design @ share if intercept else np.zeros(len(design))
    centre[:first] = 0
    spread = (design[first:] - centre[first:, None]) * np.sqrt(share)
    lengths = np.sqrt(np.einsum("ij,ij->i", spread, spread))
    varying = np.flatnonzero(lengths > 1e-13 * np.abs(centre[first:]))
    root = np.asarray(np.linalg.qr(spread.T, mode="r"))
    while True:
        triangle = np.asarray(np.linalg.qr(root[:, varying] / lengths[varying], mode="r"))
        own = np.zeros(len(varying))
        own[: len(triangle)] = np.abs(triangle.diagonal())
        if (own > _COLLINEAR).all():
            break
        varying = np.delete(varying, np.argmax(own <= _COLLINEAR))
    kept = np.concatenate([np.arange(first), first + varying])
    transform = np.eye(len(kept))
    triangle *= np.sign(triangle.diagonal())[:, None]
    transform[first:, first:] = np.triu(np.linalg.inv(triangle)).T / lengths[varying]
    found = Scaling(kept, centre[kept], transform, intercept)
    if len(kept) == len(design):
        return found
    omitted, centred = np.delete(design, kept, axis=0), found.centred(design)
    internal, matrix = transform @ centred, np.zeros((len(omitted), len(kept)))
    for _ in range(2):  # again on what is left, or rounding grows beyond the data, as with years
        matrix += ((omitted - matrix @ centred) * share) @ internal.T @ transform
    worst = np.abs(omitted - matrix @ centred).max(axis=1)
    slack = 2 * worst + 5 * _COLLINEAR * np.delete(lengths, kept[first:] - first)
    return replace(found, aliases=Aliases(matrix, slack))


def resolution_floor(values: Array) -> float:
    """The variance under which a class has collapsed onto tied values. NaN is left out."""
    values = values[~np.isnan(values)]
    if not len(values):
        return 0.0
    variance = float(values.var())
    for some in (values[:_PROBE], values):
        gaps = np.diff(np.sort(some))
        least = float(gaps[gaps > 0].min(initial=np.inf)) ** 2 / 50
        if least <= 1e-12 * variance or len(some) == len(values):
            break
    return min(max(least, 1e-12 * variance), 1e-2 * variance) if least < np.inf else 0.0
