"""Keeps cutpoints in order. Two of them meet when a class never gives the level between."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from lcapy.arrays import Array
from lcapy.engine import batched

NARROW = 1e-5  # the least gap that single precision resolves
SHUT = 1e-9
BOUNDARY = 1e-7
_NEAR = 1e-2


def widened(change: Array, rows: Array, least: Array, yielding: Array) -> Array:
    """`change` (..., free), altered so that its products with `rows` (gaps, free) reach `least`.

    It gives way along `yielding` (..., free, gaps), which is `rows` under an inverse curvature.
    """
    found, held = change, np.zeros(least.shape, bool)
    while (short := ~held & (found @ rows.T < least)).any():
        held |= short
        coupling = (rows @ yielding) * (np.eye(len(rows)) * 1e-12 + 1)  # tied gaps repeat a row
        system = np.where(held[..., None] & held[..., None, :], coupling, np.eye(len(rows)))
        pushes = batched.solve(system, np.where(held, least - change @ rows.T, 0)[..., None])
        found = change + (yielding @ pushes)[..., 0]
    return found


def separated(basis: Array, rows: Array, gaps: Array) -> tuple[Array, Array]:
    """`basis` turned so that each nearly shut gap has a column of its own, and those at zero."""
    boundary = np.zeros(basis.shape[1], bool)
    near = np.flatnonzero(gaps < _NEAR)
    if not len(near):
        return basis, boundary
    _, triangle, order = linalg.qr((rows[near] @ basis).T, pivoting=True)
    near = near[order[: (np.abs(triangle.diagonal()) > 1e-9).sum()]]
    near = near[np.argsort(gaps[near])]
    slopes = rows[near] @ basis
    boundary[: len(near)] = gaps[near] < BOUNDARY
    return basis @ np.hstack([np.linalg.pinv(slopes), linalg.null_space(slopes)]), boundary


def resistance(rows: Array, gaps: Array, gradient: Array) -> Array:
    """For each gap, the curvature under which Newton's step would shut it and go no further."""
    near = gaps < _NEAR
    pull = np.zeros(len(gaps))
    pull[near] = -np.linalg.lstsq(rows[near].T, gradient, rcond=1e-9)[0]
    return np.asarray(pull.clip(0) / np.maximum(gaps - SHUT, 1e-14))
