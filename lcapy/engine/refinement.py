"""Anderson's acceleration of EM, which near a maximum gains digits faster than momentum does."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.expectation import Workspace
from lcapy.engine.problem import Problem
from lcapy.engine.space.base import Step

_MEMORY = 25
_SETTLED = 1e-9


def refine(
    problem: Problem,
    workspace: Workspace,
    theta: Array,
    steps: int,
    tick: Callable[[], None] | None = None,
) -> Array:
    """At most `steps` from a point near a maximum; the result is never worse than it."""
    space = problem.space
    point = plain = best = space.project(theta[None])
    best_llf, setbacks = -np.inf, 0
    images: list[Array] = []
    residuals: list[Array] = []
    for _ in range(steps):
        found = workspace.expect(point)
        stepped = space.maximize(point, found.sums, Step(1e-13))
        if tick:
            tick()
        slack = 1e-13 * (abs(found.llf[0]) + workspace.total_weight)
        if not (found.llf[0] >= best_llf - slack and np.isfinite(stepped).all()):
            setbacks += 1
            if point is plain or setbacks > 3:
                break
            point, images, residuals = plain, images[-1:], residuals[-1:]
            continue
        best, best_llf, plain = point, found.llf[0], stepped
        image = space.straighten(stepped)[0]
        images = [*images[-_MEMORY:], image]
        residuals = [*residuals[-_MEMORY:], image - space.straighten(point)[0]]
        if np.abs(residuals[-1]).max(initial=0) < _SETTLED:
            break
        point = plain
        if len(images) > 1:
            changes = np.diff(residuals, axis=0)
            lengths = np.linalg.norm(changes, axis=1, keepdims=True) + 1e-300
            changes /= lengths
            normal = changes @ changes.T + 1e-10 * np.eye(len(changes))
            mixture = np.linalg.solve(normal, changes @ residuals[-1])
            point = space.restore((image - mixture @ (np.diff(images, axis=0) / lengths))[None])
    return best[0]
