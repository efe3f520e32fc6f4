"""The covariance of the estimates, and the one delta method that everything derived uses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array
from lcapy.inference.identification import Geometry

BOUNDARY, CONSTRAINED, NOT_IDENTIFIED = "boundary", "constrained", "not identified"


class Derived(NamedTuple):
    """Quantities, and their sparse Jacobian (quantities, parameters)."""

    values: Array
    jacobian: sparse.csr_array


class Local(NamedTuple):
    """Quantities, and their derivatives (quantities, positions) in a few of the parameters."""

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

    Tests use the t distribution if there is a `df`, as in a stratified design.
    """

    geometry: Geometry
    matrix: Array
    kind: str
    df: float | None = None
    note: str = ""

    def delta(self, derived: Derived) -> Estimates:
        """Standard errors for the quantities that have one."""
        values, jacobian = derived
        geometry = self.geometry
        loadings = jacobian @ geometry.free
        variance = _row_sums(loadings.multiply(loadings @ self.matrix))
        length = _norms(loadings)
        status = np.full(len(values), "", object)
        # What is left of a derivative whose terms cancel is rounding, not variation.
        status[length <= 1e-8 * _norms(abs(jacobian) @ abs(geometry.free))] = CONSTRAINED
        status[_norms(loadings @ geometry.flat) > 1e-3 * length] = NOT_IDENTIFIED
        if geometry.boundary.shape[1]:
            reach = _norms(jacobian @ geometry.boundary)
            ordinary = _norms(loadings @ sparse.diags_array(1 / geometry.scale))
            real = reach > 1e-8 * _norms(abs(jacobian) @ abs(geometry.boundary))
            status[real & (reach > 1e-2 * ordinary)] = BOUNDARY
        # A sandwich is zero, up to rounding, where a term is fitted by one cluster or row alone.
        status[(status == "") & ~(variance > 1e-12 * length**2)] = NOT_IDENTIFIED
        status[np.isinf(values) | np.isnan(values)] = CONSTRAINED
        std_err = np.sqrt(np.where(status == "", variance, np.nan))
        return Estimates(values, std_err, status, loadings, self.matrix)


def differentiate(
    function: Callable[[Array], Array],
    theta: Array,
    positions: Array,
    relative: Array,
    most: int = 100_000,
) -> Local:
    """A function of `theta[positions]` and its Jacobian, by central differences.

    `function` maps a batch (S, *positions.shape) to (S, ...), and is given at most `most` at a
    time. Steps are in proportion to the parameters that are `relative`.
    """
    point = theta[positions].ravel()
    steps = 1e-5 * np.where(np.broadcast_to(relative, positions.shape).ravel(), point, 1.0)
    batch = point + np.concatenate([np.zeros((1, len(point))), np.diag(steps), -np.diag(steps)])
    batch = batch.reshape(len(batch), *positions.shape)
    with np.errstate(all="ignore"):
        parts = [function(batch[at : at + most]) for at in range(0, len(batch), most)]
        results = np.concatenate(parts).reshape(len(batch), -1)
        slopes = (results[1 : 1 + len(point)] - results[1 + len(point) :]).T / (2 * steps)
    slopes[~np.isfinite(slopes)] = 0
    return Local(results[0], slopes, positions.ravel())


def stack(parts: Sequence[Local], size: int, order: Array | None = None) -> Derived:
    """Quantities end to end, or in another `order`, as functions of all `size` parameters."""
    values = np.concatenate([part.values for part in parts])
    data = np.concatenate([part.slopes.ravel() for part in parts])
    columns = np.concatenate([np.tile(part.positions, len(part.values)) for part in parts])
    widths = np.repeat(
        [len(part.positions) for part in parts], [len(part.values) for part in parts]
    )
    ends = np.concatenate([[0], np.cumsum(widths)])
    jacobian = sparse.csr_array((data, columns, ends), shape=(len(values), size))
    jacobian.eliminate_zeros()
    return Derived(values, jacobian) if order is None else Derived(values[order], jacobian[order])


def _row_sums(matrix: Any) -> Array:
    return np.asarray(matrix.sum(axis=1)).ravel()


def _norms(matrix: Any) -> Array:
    return np.sqrt(_row_sums(matrix * matrix))
