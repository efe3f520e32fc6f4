"""Starts that take back the estimates which have run off towards infinity.

The slope vanishes out there, so a climb cannot return even if a finite value has become better.
"""

from __future__ import annotations

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.matrices import dense
from lcapy.engine.newton import Solution

_FLAT = 1e-5  # information for each case, even with classes observed
_SHARES = np.array([0.6, 0.85, 1])  # of the way back to the crude initial values


def retreats(solution: Solution) -> Array:
    """Starts (S, parameters); none if every estimate is finite."""
    problem, theta, basis = solution.problem, solution.theta, solution.tangent.basis
    unbounded = problem.space.unbounded
    if unbounded.any():
        used = np.flatnonzero(abs(basis).T @ unbounded)
        values, vectors = np.linalg.eigh(dense(solution.information.complete[used][:, used]))
        flat = basis[:, used] @ vectors[:, values < _FLAT * problem.model.weights.sum()]
        if flat.size:
            back = flat @ np.linalg.lstsq(flat, (problem.initial - theta) * unbounded, None)[0]
            return problem.space.move(theta, _SHARES[:, None] * back)
    return np.zeros((0, len(theta)))
