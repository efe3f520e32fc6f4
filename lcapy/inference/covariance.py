"""The covariance of the estimates, and the one delta method that everything derived uses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array
from lcapy.inference.identification import ALONG_RIDGE, Geometry

BOUNDARY, CONSTRAINED, NOT_IDENTIFIED = "boundary", "constrained", "not identified"
NO_COUNTS = "no counts"
STEP = 1e-5  # of central differences
_DENSE_UP_TO = 20_000  # entries, below which a sparse operation costs more to set up than to do


class Derived(NamedTuple):
    """Quantities, and their sparse Jacobian (quantities, parameters)."""

    values: Array
    jacobian: sparse.csr_array


class Local(NamedTuple):
    """Quantities, and their derivatives (quantities, positions) in a few of the parameters.

    Leading axes, the same on all three, hold sets of quantities that have their own positions.
    """

    values: Array
    slopes: Array
    positions: Array


@dataclass(frozen=True, eq=False)
class Estimates:
    """Quantities with standard errors. Where `status` is not empty, it says why one is NaN."""

    values: Array
    std_err: Array
    status: Array
    loadings: Any  # their derivatives in the free directions
    matrix: Array  # the covariance in those directions

    def with_blanks_marked(self) -> Estimates:
        """The same, with each value that is NaN marked as not identified."""
        return replace(self, status=np.where(np.isnan(self.values), NOT_IDENTIFIED, self.status))

    def covariance(self) -> Array:
        """NaN for a quantity that has no standard error, and zero for a constrained one."""
        found = np.asarray(self.loadings @ (self.loadings @ self.matrix).T)
        fixed = self.status == CONSTRAINED
        for rows, fill in ((fixed, 0.0), (np.isnan(self.std_err) & ~fixed, np.nan)):
            found[rows] = found[:, rows] = fill
        return found


@dataclass(frozen=True, eq=False)
class Covariance:
    """`matrix` is the covariance in the free directions of `geometry`.

    Tests use the t distribution if there is a `df`, as in a stratified design. Unless the cases
    were `counted`, the matrix has no scale, and nothing has a standard error.
    """

    geometry: Geometry
    matrix: Array
    kind: str
    df: float | None = None
    note: str = ""
    counted: bool = True

    def delta(self, derived: Derived) -> Estimates:
        """Standard errors for the quantities that have one."""
        values, geometry = derived.values, self.geometry
        kept = derived.jacobian @ geometry.free
        matrices = derived.jacobian, kept, geometry.free, geometry.boundary
        small = all(math.prod(own.shape) <= _DENSE_UP_TO for own in matrices)
        jacobian, loadings, free, boundary = (own.toarray() if small else own for own in matrices)
        variance = (loadings * (loadings @ self.matrix)).sum(axis=1)
        length, magnitudes = _norms(loadings), abs(jacobian)
        status = np.full(len(values), "", object)
        # What is left of a derivative whose terms cancel is rounding, not variation.
        status[length <= 1e-8 * _norms(magnitudes @ abs(free))] = CONSTRAINED
        if geometry.flat.shape[1]:
            status[_norms(loadings @ geometry.flat) > ALONG_RIDGE * length] = NOT_IDENTIFIED
        if boundary.shape[1]:
            reach = _norms(jacobian @ boundary)
            ordinary = np.sqrt(loadings**2 @ geometry.scale**-2)
            real = reach > 1e-8 * _norms(magnitudes @ abs(boundary))
            status[real & (reach > 1e-2 * ordinary)] = BOUNDARY
        # A sandwich is zero, up to rounding, where a term is fitted by one cluster or row alone.
        status[(status == "") & ~(variance > 1e-12 * length**2)] = NOT_IDENTIFIED
        status[~np.isfinite(values)] = CONSTRAINED
        if not self.counted:
            status[status == ""] = NO_COUNTS
        std_err = np.sqrt(np.where(status == "", variance, np.nan))
        return Estimates(values, std_err, status, kept, self.matrix)


def differentiate(
    function: Callable[[Array], Array],
    theta: Array,
    positions: Array,
    relative: Array,
    most: int = 100_000,
) -> Local:
    """A function of `theta[positions]` and its Jacobian, by central differences.

    `function` maps a batch (S, *positions.shape) to (S, ...), and is given at most `most` at a
    time. It must treat the sets along any leading axes of `positions` apart, since they all move
    at once. Steps are in proportion to the parameters that are `relative`.
    """
    point, (*sets, size) = theta[positions], positions.shape
    steps = STEP * np.where(relative, point, 1.0)
    signs = np.eye(2 * size + 1, size, -1) - np.eye(2 * size + 1, size, -1 - size)
    batch = point + steps * signs.reshape(len(signs), *[1] * len(sets), size)
    with np.errstate(all="ignore"):
        parts = [function(batch[at : at + most]) for at in range(0, len(batch), most)]
        results = np.concatenate(parts).reshape(len(batch), *sets, -1)
        changes = results[1 : 1 + size] - results[1 + size :]
        slopes = changes.transpose(*range(1, changes.ndim), 0) / (2 * steps[..., None, :])
    slopes[~np.isfinite(slopes)] = 0
    return Local(results[0], slopes, positions)


def stack(parts: Sequence[Local], size: int, order: Array | None = None) -> Derived:
    """Quantities end to end, or in another `order`, as functions of all `size` parameters."""
    values = np.concatenate([part.values.ravel() for part in parts])
    data = np.concatenate([part.slopes.ravel() for part in parts])
    columns = np.concatenate(
        [at[..., None, :].repeat(own.shape[-1], axis=-2).ravel() for own, _, at in parts]
    )
    widths = np.repeat(
        [part.positions.shape[-1] for part in parts], [part.values.size for part in parts]
    )
    ends = np.concatenate([[0], np.cumsum(widths)])
    jacobian = sparse.csr_array((data, columns, ends), shape=(len(values), size))
    jacobian.eliminate_zeros()
    return Derived(values, jacobian) if order is None else Derived(values[order], jacobian[order])


def _norms(matrix: Any) -> Array:
    """The length of each row of a dense or sparse array."""
    return np.asarray(np.sqrt(matrix**2 @ np.ones(matrix.shape[1])))
