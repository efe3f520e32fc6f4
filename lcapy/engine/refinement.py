"""Anderson's acceleration of EM, which near a maximum gains digits faster than the race does."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg

from lcapy.arrays import Array
from lcapy.engine.expectation import Workspace
from lcapy.engine.problem import Problem
from lcapy.engine.space.base import Step

_MEMORY = 25
_SETTLED = 1e-9


class _Secants:
    """The last few differences between EM's residuals, of unit length, and between its images."""

    def __init__(self, size: int) -> None:
        self.differences, self.count = np.zeros((2, _MEMORY, size)), 0
        self.normal = np.eye(_MEMORY)
        self.last: Array | None = None

    def mixed(self, residual: Array, image: Array) -> Array | None:
        """The mixture of images whose residual would be least, once there are two."""
        before, self.last = self.last, np.array([residual, image])
        if before is None:
            return None
        at, self.count = self.count % _MEMORY, self.count + 1
        new = self.last - before
        self.differences[:, at] = new / (np.dot(new[0], new[0]) ** 0.5 + 1e-300)
        residuals, images = self.differences[:, : self.count]
        normal = self.normal[: self.count, : self.count]
        normal[at] = normal[:, at] = residuals @ residuals[at]
        normal[at, at] += 1e-10
        _, mixture, failed = linalg.lapack.dposv(normal, residuals @ residual)
        return None if failed else image - mixture @ images


def refine(
    problem: Problem,
    workspace: Workspace,
    theta: Array,
    steps: int,
    tick: Callable[[], None] | None = None,
) -> Array:
    """At most `steps` from a point near a maximum; the result is never worse than it."""
    space, secants = problem.space, _Secants(len(theta))
    point = plain = best = space.project(theta[None])
    best_llf, setbacks = -np.inf, 0
    for _ in range(steps):
        found = workspace.expect(point)
        stepped = space.maximize(point, found.sums, Step(1e-13))
        if tick:
            tick()
        llf, image = found.llf.item(), space.straighten(stepped[0])
        residual = image - space.straighten(point[0])
        largest = np.maximum.reduce(np.abs(residual), initial=0)
        slack = 1e-13 * (abs(llf) + workspace.total_weight)
        if not (llf >= best_llf - slack and largest < np.inf):
            setbacks += 1
            if point is plain or setbacks > 3:
                break
            point, secants.count = plain, 0
            continue
        best, best_llf, plain = point, llf, stepped
        if largest < _SETTLED:
            break
        mixed = secants.mixed(residual, image)
        point = plain if mixed is None else space.restore(mixed[None])
    return best[0]
