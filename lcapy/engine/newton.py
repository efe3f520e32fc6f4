"""The Newton finish, which takes a nearly converged estimate to full precision."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from lcapy.arrays import Array
from lcapy.engine.expectation import Workspace
from lcapy.engine.information import Information, information
from lcapy.engine.matrices import compact, dense
from lcapy.engine.problem import Problem
from lcapy.engine.space.space import Tangent

_MOST_STEPS = 150
# Twice the gain that a step promises, for each unit of weight.
_EXACT, _CLOSE = 5e-16, 1e-11


@dataclass(frozen=True, eq=False)
class Solution:
    """A maximum, with the information there in the coordinates of `tangent`."""

    problem: Problem
    theta: Array
    converged: bool
    tangent: Tangent
    information: Information

    @property
    def llf(self) -> float:
        return self.information.llf


def evaluate(problem: Problem, theta: Array, converged: bool = False) -> Solution:
    """The information at `theta`, without moving."""
    total = problem.model.weights.sum()
    tangent = problem.space.tangent(theta, min(1e-7, 1e-3 / total))
    return Solution(
        problem, theta, converged, tangent, information(problem.model, theta, tangent.basis)
    )


def finish(
    problem: Problem,
    theta: Array,
    workspace: Workspace | None = None,
    tick: Callable[[], None] | None = None,
) -> Solution:
    """Damped Newton steps, which also leave a saddle point along its upward curve."""
    workspace = workspace or Workspace(problem.model)
    total = workspace.total_weight
    close_for = 0
    for _ in range(_MOST_STEPS):
        here = evaluate(problem, theta)
        if not (np.isfinite(here.llf) and np.isfinite(here.information.observed).all()):
            return here
        step, promise, escape = _step(problem, here, total)
        close_for = close_for + 1 if promise < _CLOSE * total else 0
        stationary = promise < _EXACT * total or close_for > 2
        slack = 1e-13 * (abs(here.llf) + total)
        moved = None
        if escape is not None:
            lengths = np.array([0.03, 0.2, 1, 4, 16])
            tried = step + np.concatenate([lengths, -lengths])[:, None] * escape
            moved = _best(problem, workspace, here, tried, here.llf + 1e3 * slack + promise / 2)
        if moved is None and not stationary:
            for lengths in (np.ones(1), 0.4 ** np.arange(1, 5), 0.4 ** np.arange(5, 20, 2)):
                moved = _best(problem, workspace, here, lengths[:, None] * step, here.llf - slack)
                if moved is not None:
                    break
        if moved is None:
            converged = stationary or promise < 1e-9 * total
            return Solution(problem, theta, converged, here.tangent, here.information)
        theta = moved
        if tick:
            tick()
    return evaluate(problem, theta, converged=promise < 1e-9 * total)


def _best(
    problem: Problem, workspace: Workspace, here: Solution, steps: Array, least: float
) -> Array | None:
    tried = problem.space.move(here.theta, (here.tangent.basis @ steps.T).T)
    llf = np.nan_to_num(workspace.expect(tried, summarize=False).llf, nan=-np.inf, posinf=-np.inf)
    return tried[llf.argmax()] if llf.max() >= least else None


def _step(problem: Problem, here: Solution, total: float) -> tuple[Array, float, Array | None]:
    """The step, twice its promised gain, and a direction of upward curvature if there is one."""
    basis, found = compact(here.tangent.basis), here.information
    if not basis.shape[1]:
        return np.zeros(0), 0.0, None
    bend = problem.space.bend(here.theta, found.gradient)
    curvature = found.observed - dense(basis.T @ (basis * bend[:, None]))
    if problem.space.with_cuts:
        walls = problem.space.resistance(here.theta, found.gradient, basis)
        curvature += walls.T @ walls
    size = np.maximum(np.abs(found.complete.diagonal()), np.abs(curvature.diagonal()))
    scale = 1 / np.sqrt(size + 1e-13 * total)
    curvature *= scale
    curvature *= scale[:, None]
    gradient = scale * (basis.T @ found.gradient)
    # Damping that fades with the gradient keeps convergence quadratic, even along a ridge.
    damping = 1e-11 + 0.1 * np.linalg.norm(gradient) / np.sqrt(total)
    curvature.flat[:: len(scale) + 1] += damping
    escape = None
    _, step, failed = linalg.lapack.dposv(curvature, gradient)
    if failed:
        values, vectors = np.linalg.eigh(curvature)
        step = vectors @ (gradient @ vectors / (np.abs(values - damping) + damping))
        if values[0] < -1e-6:
            escape = scale * vectors[:, 0]
    return scale * step, float(gradient @ step), escape
