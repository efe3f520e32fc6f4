"""The search for the best maximum: many starts, a local search, and the Newton finish."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import newton, threads
from lcapy.engine.climb import Climb, State
from lcapy.engine.collapse import is_collapsed
from lcapy.engine.expectation import Workspace
from lcapy.engine.local_search import local_search
from lcapy.engine.newton import Solution
from lcapy.engine.problem import Problem
from lcapy.engine.race import (
    MOST_STEPS,
    PILOT,
    TOLERANCE,
    Found,
    Maximum,
    Tick,
    hits_within,
    joined,
    race_batch,
    race_starts,
    resolution,
    thinned,
)
from lcapy.engine.refinement import refine
from lcapy.engine.retreat import retreats
from lcapy.engine.starts import Pilot
from lcapy.errors import ModelError

BATCH = 128  # starts that race each other, and the unit of work that joblib is given
SAME = 3e-4  # maxima whose log likelihoods are this close count as one
Mapper = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], Iterable[Any]]


@dataclass(frozen=True, eq=False)
class Search:
    """The best solution, and what else the search met. `others` are not fully converged."""

    solution: Solution
    starts: int = 1
    hits: int = 1
    others: tuple[Maximum, ...] = ()
    stopped: int = 0  # starts abandoned as hopeless
    collapsed: int = 0
    degenerate: bool = False  # nothing was left but a collapsed solution


def default_starts(problem: Problem) -> int:
    """Many where they are cheap, and never few."""
    return int(np.clip(2e6 / (problem.model.units * sum(problem.model.shape)) // 8 * 8, 32, BATCH))


def search(
    problem: Problem,
    starts: int | None = None,
    seed: int = 0,
    extra: Array | None = None,
    ordered: bool = False,
    mapper: Mapper | None = None,
    tick: Tick = None,
) -> Search:
    """Maximise from `starts` random starts, and from any `extra` ones (S, parameters).

    `ordered` says that constraints tell the classes apart, so that their order is worth varying.
    `mapper(function, argument tuples)` may run the batches of starts elsewhere.
    """
    with threads.numerics():
        model = problem.model
        if model.cells == 1 or model.assigned is not None:
            return from_start(problem, problem.initial, tick)
        workspace, pilot = Workspace(model, np.float32), Pilot(problem, PILOT)
        count = default_starts(problem) if starts is None else starts
        batches = [(min(BATCH, count - at), (seed, at)) for at in range(0, count, BATCH)]
        if len(batches) == 1:
            results = [race_batch(problem, *batches[0], pilot, workspace, tick)]
        elif mapper is None:  # each from scratch, as on a worker, so that they round alike
            results = [race_batch(problem, *batch, tick=tick) for batch in batches]
        else:
            results = list(mapper(race_batch, [(problem, *batch) for batch in batches]))
        found = Found([], 0, [])
        for result in results:
            found = joined(found, result)
        noise = resolution(workspace, found)
        if extra is not None:
            found = joined(found, race_starts(problem, workspace, extra, 0, tick))
        rng, each, searched = np.random.default_rng((seed, 1, 1)), count, -np.inf
        for further in (2, 1, 0) if starts is None else (0,):
            if found.maxima and found.maxima[0].llf > searched + noise:
                found = local_search(problem, workspace, pilot, found, each, rng, ordered, tick)
                searched = found.maxima[0].llf
            if not further or hits_within(found.maxima, 0.01 + 2 * noise) >= 2:
                break
            # By default, look further before saying that the best maximum was not replicated.
            more = race_batch(problem, each, (seed, count), pilot, workspace, tick)
            found, count = joined(found, more), count + each
        del workspace  # so that its chunks are not held beside those in full precision
        return _reconsidered(replace(_conclude(problem, found, noise, tick), starts=count), tick)


def from_start(problem: Problem, theta: Array, tick: Tick = None) -> Search:
    """The maximum that one start leads to."""
    with threads.numerics():
        found = race_starts(problem, Workspace(problem.model), theta[None], 1, tick)
        return _conclude(problem, found, 0.0, tick)


def distinct(
    problem: Problem, maxima: Sequence[Maximum], workspace: Workspace, race: bool = False
) -> list[Maximum]:
    """Converge rough maxima in full precision, and merge those that turn out to be one.

    A `race` is only to find the best, so it ends as soon as that is clear and replicated.
    """
    climb = Climb(problem, workspace, np.array([own.theta for own in maxima]))
    climb.hits = np.array([own.hits for own in maxima])
    if not race:
        climb.run(MOST_STEPS, 1e-6)
    while race and climb.running and climb.steps < 100:
        alive = climb.run(1, 2e-5, race=True).state <= State.CONVERGED
        leader = np.where(alive, climb.llf, -np.inf).argmax()
        safe = climb.hits[leader] > 2 and (climb.reach() >= climb.llf[leader]).sum() == 1
        if alive.sum() == 1 or safe:
            break
    merged: list[Maximum] = []
    for at in np.argsort(-climb.llf, kind="stable"):
        if climb.state[at] <= State.CONVERGED:
            hits = int(climb.hits[at])
            if merged and merged[-1].llf - climb.llf[at] < (TOLERANCE if race else SAME):
                merged[-1] = merged[-1]._replace(hits=merged[-1].hits + hits)
            else:
                merged.append(Maximum(climb.theta[at], float(climb.llf[at]), hits))
    return merged


def polish(problem: Problem, theta: Array, workspace: Workspace, tick: Tick = None) -> Solution:
    """EM in full precision for as long as it is cheaper than Newton's method, then that."""
    is_tall = len(theta) <= 60 and problem.model.units >= 10_000  # Newton's step costs four of EM's
    steps = 0 if is_tall else 20 + len(theta) // 10
    return newton.finish(problem, refine(problem, workspace, theta, steps, tick), workspace, tick)


def _conclude(problem: Problem, found: Found, noise: float, tick: Tick) -> Search:
    workspace = Workspace(problem.model)
    maxima, lost = list(found.maxima), sum(own.hits for own in found.collapsed)
    while maxima:
        close = sum(own.llf > maxima[0].llf - 0.05 - noise for own in maxima)
        leaders, maxima = _fewest(maxima[:close]), maxima[close:]
        if len(leaders) > 1:
            leaders = distinct(problem, leaders, workspace, race=True)
        if not leaders:
            continue
        best, maxima = leaders[0], leaders[1:] + maxima
        solution = polish(problem, best.theta, workspace, tick)
        if np.isfinite(solution.llf) and not is_collapsed(workspace, solution.theta, problem.fixed):
            return Search(solution, 1, best.hits, tuple(maxima), found.stopped, lost)
        lost += best.hits
        found.collapsed.append(best)
    if not found.collapsed:
        raise ModelError(
            "The likelihood is zero or undefined at every starting value. Check that the "
            "constraints allow positive variances and ordered cutpoints, or give start=."
        )
    last = max(found.collapsed, key=lambda own: own.llf)
    return Search(newton.evaluate(problem, last.theta), 1, 0, (), found.stopped, lost, True)


def _reconsidered(found: Search, tick: Tick) -> Search:
    """`found`, unless a finite value is better than one of its infinite estimates."""
    best, problem = found.solution, found.solution.problem
    if found.degenerate or not len(tried := retreats(best)):
        return found
    workspace = Workspace(problem.model)
    maxima = race_starts(problem, workspace, tried, 0, tick, best.llf, 100).maxima
    if not maxima or maxima[0].llf < best.llf + SAME:
        return found
    solution = polish(problem, maxima[0].theta, workspace, tick)
    if solution.llf > best.llf and not is_collapsed(workspace, solution.theta, problem.fixed):
        others = (Maximum(best.theta, best.llf, found.hits), *found.others)
        return replace(found, solution=solution, hits=0, others=others)
    return found


def _fewest(maxima: Sequence[Maximum]) -> list[Maximum]:
    """A few of many maxima that are nearly level, as those along a ridge are."""
    gap = 1e-5
    while len(kept := thinned(maxima, gap)) > 8:
        gap *= 3
    return kept
