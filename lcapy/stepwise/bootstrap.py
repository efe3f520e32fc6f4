"""The bootstrap of a stepwise analysis, which repeats every step on batches of replicates."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from lcapy.arrays import Array
from lcapy.engine import threads
from lcapy.engine.blocks.base import Kernel, Rows, Summarize, Sums
from lcapy.engine.blocks.known import Known
from lcapy.engine.climb import Climb, State
from lcapy.engine.expectation import Workspace
from lcapy.engine.model import Model
from lcapy.engine.problem import Problem
from lcapy.engine.space.space import Space
from lcapy.errors import Diagnostic
from lcapy.inference.covariance import Covariance
from lcapy.inference.identification import Geometry
from lcapy.inference.replicates import Resampler, resampler
from lcapy.results import refits, resampling
from lcapy.results.refits import Refitter
from lcapy.results.run import Progress, in_parallel
from lcapy.stepwise import links, solving
from lcapy.stepwise.options import Inference
from lcapy.stepwise.steps import Steps
from lcapy.stepwise.structure import totals

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_ELEMENTS, _MOST_TOGETHER = 1_500_000, 125
# A replicate stops short by about the root of the tolerance, in standard errors.
_STEPS, _TOLERANCE = 400, 1e-8
_NO_ESTIMATE = "had no estimate in the last step"


class _Last(NamedTuple):
    """Some replicates' last steps."""

    theta: Array
    converged: Array
    drifting: Array  # still moving with no variance collapsed, as under separation
    model_of: Callable[[int], Model]  # what each one maximised


def covariance(
    source: Fit, steps: Steps, analytic: Covariance, inference: Inference
) -> tuple[Covariance, list[Diagnostic]]:
    """The covariance of the last step's replicates, and a finding if many failed."""
    draws, effort, geometry = inference.draws or 0, inference.effort, analytic.geometry
    design = steps.outer.design
    shared = (
        steps,
        refits.refitter(source.design, source.theta),
        refits.refitter(design, design.problem.initial),
        resampler(steps.outer.sample),
        geometry,
        effort.seed,
    )
    most = _together(steps.problem.model.units * steps.problem.model.cells)
    if steps.refitted is None:  # the first step has few units, so it gains from a larger batch
        most = max(most, _together(len(steps.outer.first_unit)))
    tasks = [(*shared, range(at, min(at + most, draws))) for at in range(0, draws, most)]
    found, failures, separated = [], [], 0
    with Progress(effort.progress, "Bootstrap", "draws", draws) as tick:
        for own, failure, runaways in in_parallel(_replicates, tasks, effort.n_jobs):
            found.append(own)
            failures += list(failure)
            separated += runaways
            tick(len(failure))
    note = resampling.account(source.spec.schema.settings, failures, separated)
    moves = np.concatenate(found)
    moves -= moves.mean(axis=0)
    matrix = moves.T @ moves / (len(moves) - 1)
    return Covariance(geometry, matrix, "bootstrap", note=note), resampling.doubts(failures)


def _together(elements: int) -> int:
    """How many replicates to hold at once, if each needs arrays of so many elements."""
    return int(np.clip(_ELEMENTS // elements, 1, _MOST_TOGETHER))


def _replicates(
    steps: Steps,
    refit: Refitter,
    last: Refitter,
    sampler: Resampler,
    geometry: Geometry,
    seed: int,
    batch: range,
) -> tuple[Array, Array, int]:
    """Good replicates' moves in the free directions, each one's failure, and how many ran away."""
    outer, first = steps.outer, steps.first
    with threads.numerics():
        weights = np.array([sampler.units(seed, draw) for draw in batch])
        measured = totals(weights, outer.first_unit, first.problem.model.units)
        theta, failure = refit(measured)
        present = weights.take(outer.present, axis=1)
        bound = totals(present, outer.own_unit[outer.present], outer.design.problem.model.units)
        failure[[not last.complete(own) for own in bound]] = refits.INCOMPLETE
        if steps.refitted is not None:  # from each replicate's own classes, which keeps their order
            structural = np.tile(steps.refitted.theta[: outer.design.spec.size], (len(batch), 1))
            start = np.hstack([structural, theta[:, first.measuring]])
            theta, converged = _refitted(steps.refitted.problem, start, present)
            failure[~converged & (failure == "")] = refits.NOT_CONVERGED
            measured = weights = present
            if steps.link is not None:  # only then is the structure bound to the refit's units
                weights = present[:, steps.structure.first_unit]
        good = np.flatnonzero(failure == "")
        if not len(good):
            return np.zeros((0, geometry.free.shape[1])), failure, 0
        most = _together(steps.problem.model.units * steps.problem.model.cells)
        runs = (good[at : at + most] for at in range(0, len(good), most))
        found = [_last_steps(steps, theta[run], measured[run], weights[run]) for run in runs]
        converged = np.concatenate([own.converged for own in found])
        alive = np.flatnonzero(converged | np.concatenate([own.drifting for own in found]))
        moves, ran_away, usable = resampling.finite_moves(
            geometry,
            steps.problem,
            steps.solution.theta,
            np.concatenate([own.theta for own in found])[alive],
            lambda at: found[alive[at] // most].model_of(alive[at] % most),
            converged[alive],
        )
    failure[np.delete(good, alive[usable])] = _NO_ESTIMATE
    return moves[usable], failure, int(ran_away.sum())


def _last_steps(steps: Steps, theta: Array, measured: Array, weights: Array) -> _Last:
    """The last step after each first step `theta`, which for the joint model is the last too."""
    link, every = steps.link, np.ones(len(theta), bool)
    if link is None:
        joint = steps.problem.model
        return _Last(theta, every, ~every, lambda at: replace(joint, weights=measured[at]))
    given = link.given(theta, measured)
    weights, start = (
        weights.take(given.unit, axis=1) * given.part,
        np.tile(steps.solution.theta, (len(theta), 1)),
    )
    model = replace(given.model, weights=weights.mean(axis=0))

    def model_of(at: int) -> Model:
        return links.last_step(link, given, at, weights[at])

    if link.weighs:
        problem = replace(steps.problem, model=model)
        assigned = given.values.take(given.column, axis=-1)
        fits = solving.weighted_fits(problem, start, assigned, weights, tolerance=1e-5)
        drifting = ~(fits.rested | fits.collapsed) & np.isfinite(fits.theta).all(axis=1)
        return _Last(fits.theta, fits.rested, drifting, model_of)
    assert steps.constraints is not None
    size, classes = start.shape[1], model.cells
    block = _KnownByReplicate(given.values, given.column)
    model = links.with_block(model, block, size + np.arange(classes)[:, None])
    simplex = np.append(steps.constraints.simplex, [-1] * classes)
    start = np.hstack([start, np.arange(len(start))[:, None].repeat(classes, axis=1)])
    problem = Problem(
        model, Space(model.terms, steps.constraints._replace(simplex=simplex)), start[0]
    )
    found, state = _climbed(problem, start, weights)
    return _Last(found[:, :size], state == State.CONVERGED, state == State.RUNNING, model_of)


def _climbed(problem: Problem, start: Array, weights: Array) -> tuple[Array, Array]:
    """Each replicate's estimates and state."""
    climb = Climb(problem, Workspace(problem.model), start, weights, np.arange(len(start)))
    climb.run(_STEPS, _TOLERANCE)
    return climb.theta, climb.state


def _refitted(problem: Problem, start: Array, weights: Array) -> tuple[Array, Array]:
    """Joint models' estimates, and which converged. Newton's method finishes the slow ones."""
    theta, state = _climbed(problem, start, weights)
    converged = state == State.CONVERGED
    for at in np.flatnonzero(state == State.RUNNING):
        own = replace(problem, model=replace(problem.model, weights=weights[at]))
        with suppress(solving.NoMaximum):
            solution = solving.maximum(own, theta[at])
            theta[at], converged[at] = solution.theta, solution.converged
    return theta, converged


class _KnownByReplicate(Known):
    """Log densities (states, replicates, columns), and each row's column.

    Its one parameter is the replicate's number, which no step changes. So each start keeps its own
    densities while the others finish.
    """

    size = 1

    def __init__(self, values: Array, column: Array) -> None:
        self.values, self.column = values, column

    def take(self, rows: Rows) -> Self:
        return type(self)(self.values, self.column[rows])

    def kernel(self, dtype: DTypeLike) -> Kernel:
        values = self.values.astype(dtype)

        def summarize(weights: Array) -> Sums:
            return {"count": np.ones(weights.shape[:2])}

        def evaluate(theta: Array) -> tuple[Array, Summarize]:
            replicates = theta[0, :, 0].round().astype(int)
            return values[:, replicates].take(self.column, axis=-1), summarize

        return Kernel(evaluate, self.column.nbytes)

    def ascent(self, theta: Array, sums: Sums) -> tuple[Array, Array]:
        return np.zeros(theta.shape), np.ones((*theta.shape, 1))
