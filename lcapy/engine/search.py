"""The search for the best maximum: many starts, a local search, and the Newton finish."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import newton, prospecting, threads
from lcapy.engine.climb import Climb, State
from lcapy.engine.collapse import collapsed
from lcapy.engine.expectation import Workspace
from lcapy.engine.newton import Solution
from lcapy.engine.problem import Problem
from lcapy.engine.refinement import refine
from lcapy.engine.starts import Pilot, subsample
from lcapy.errors import ModelError

BATCH = 128  # starts that race each other, and the unit of work that joblib is given
SAME = 3e-4  # maxima whose log likelihoods are this close count as one
_MOST_STEPS = 1_000
_TOLERANCE = 2e-3
_PATIENCE = 1.5  # variations that may fail in a row, for each random start
_LEAST_SAMPLE = 5_000  # smaller samples lead starts to maxima of their own
_PILOT, _LOCAL_PILOT = 1_000, 5_000
Tick = Callable[[], None] | None
Mapper = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], Iterable[Any]]


class Maximum(NamedTuple):
    """A point where starts came to rest; `hits` counts the independent ones."""

    theta: Array
    llf: float
    hits: int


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


class _Found(NamedTuple):
    maxima: list[Maximum]
    stopped: int
    collapsed: list[Maximum]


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
        workspace, pilot = Workspace(model, np.float32), Pilot(problem, _PILOT)
        count = default_starts(problem) if starts is None else starts
        batches = [(min(BATCH, count - at), (seed, at)) for at in range(0, count, BATCH)]
        if len(batches) == 1:
            results = [_race_batch(problem, *batches[0], pilot, workspace, tick)]
        elif mapper is None:  # each from scratch, as on a worker, so that they round alike
            results = [_race_batch(problem, *batch, tick=tick) for batch in batches]
        else:
            results = list(mapper(_race_batch, [(problem, *batch) for batch in batches]))
        found = _Found([], 0, [])
        for result in results:
            found = _joined(found, result)
        noise = _noise(workspace, found)
        if extra is not None:
            found = _joined(found, _race(problem, workspace, extra, 0, tick))
        rng, each, searched = np.random.default_rng((seed, 1, 1)), count, -np.inf
        for further in (2, 1, 0) if starts is None else (0,):
            if found.maxima and found.maxima[0].llf > searched + noise:
                found = _local_search(problem, workspace, pilot, found, each, rng, ordered, tick)
                searched = found.maxima[0].llf
            if not further or _hits(found.maxima, noise) >= 2:
                break
            # By default, look further before saying that the best maximum was not replicated.
            more = _race_batch(problem, each, (seed, count), pilot, workspace, tick)
            found, count = _joined(found, more), count + each
        return replace(_conclude(problem, found, noise, tick), starts=count)


def from_start(problem: Problem, theta: Array, tick: Tick = None) -> Search:
    """The maximum that one start leads to."""
    with threads.numerics():
        found = _race(problem, Workspace(problem.model), theta[None], 1, tick)
        return _conclude(problem, found, 0.0, tick)


def _noise(workspace: Workspace, found: _Found) -> float:
    """How far apart two visits to one maximum may end."""
    return 3 * _TOLERANCE + 2 * workspace.noise(found.maxima[0].llf if found.maxima else 0.0)


def _joined(one: _Found, other: _Found) -> _Found:
    maxima = sorted([*one.maxima, *other.maxima], key=lambda maximum: -maximum.llf)
    return _Found(maxima, one.stopped + other.stopped, one.collapsed + other.collapsed)


def _hits(maxima: Sequence[Maximum], noise: float) -> int:
    return sum(own.hits for own in maxima if own.llf >= maxima[0].llf - noise)


def _race_batch(
    problem: Problem,
    count: int,
    seed: tuple[int, ...],
    pilot: Pilot | None = None,
    workspace: Workspace | None = None,
    tick: Tick = None,
) -> _Found:
    with threads.numerics():
        theta = (pilot or Pilot(problem, _PILOT)).random(np.random.default_rng(seed), count)
        theta, hits = _warmed(problem, theta, tick)
        return _race(problem, workspace or Workspace(problem.model, np.float32), theta, hits, tick)


def _warmed(problem: Problem, theta: Array, tick: Tick) -> tuple[Array, Array]:
    """Climb ever larger samples of large data, to leave fewer and better starts, with their hits.

    Only duplicates are lost, since a sample cannot tell which of two maxima is the higher.
    """
    hits, sizes = np.ones(len(theta), int), [problem.model.units]
    while sizes[0] >= 3 * _LEAST_SAMPLE:
        sizes.insert(0, max(sizes[0] // 8, _LEAST_SAMPLE))
    for size in sizes[:-1]:
        sample = subsample(problem.model, size)
        sample = replace(sample, weights=sample.weights * size / sample.weights.sum())
        climb = Climb(problem, Workspace(sample, np.float32), theta)
        climb.hits, climb.floor = hits, 2 / size  # what a sample lacks need not be impossible
        climb.run(50, _TOLERANCE, race=True, to_beat=None, tick=tick)
        kept = climb.state != State.MERGED
        theta = np.where((climb.state <= State.CONVERGED)[:, None], climb.theta, theta)[kept]
        hits = climb.hits[kept]
    return theta, hits


def _race(
    problem: Problem,
    workspace: Workspace,
    theta: Array,
    hits: Array | int,
    tick: Tick,
    to_beat: float = -np.inf,
    steps: int = _MOST_STEPS,
) -> _Found:
    """`hits` is the number of independent starts that each row of `theta` stands for."""
    climb = Climb(problem, workspace, theta)
    climb.hits[:] = hits
    climb.run(steps, _TOLERANCE, True, to_beat, tick)

    def those(chosen: Array) -> list[Maximum]:
        order = np.flatnonzero(chosen)[np.argsort(-climb.llf[chosen], kind="stable")]
        return [Maximum(climb.theta[at], float(climb.llf[at]), int(climb.hits[at])) for at in order]

    rested = climb.state == State.CONVERGED
    rested |= (climb.state == State.RUNNING) & (climb.llf > to_beat)
    stopped = int(climb.hits[climb.state == State.DROPPED].sum())
    return _Found(those(rested), stopped, those(climb.state == State.COLLAPSED))


def _local_search(
    problem: Problem,
    workspace: Workspace,
    pilot: Pilot,
    found: _Found,
    starts: int,
    rng: np.random.Generator,
    ordered: bool,
    tick: Tick,
) -> _Found:
    """Vary the best maximum until that stops helping.

    One short round is enough if none of its classes is tiny and many starts agreed on it; or,
    where rounds are dear, if three did.
    """
    noise = _noise(workspace, found)
    cheap = workspace.elements * problem.model.units < 40_000
    agreed = _hits(found.maxima, 0.05 + 2 * noise) >= max(0.3 * starts * cheap, 3)
    agreed &= pilot.smallest_class(found.maxima[0].theta) > min(
        25 / min(workspace.total_weight, 2_500), 0.05
    )
    if pilot.model.units < problem.model.units:
        pilot = Pilot(problem, 2 * _PILOT if agreed else _LOCAL_PILOT, pilot.null)
    failures = 0
    for _ in range(40):
        best, *rest = _thinned(found.maxima, noise)
        count = max(starts // 4, 4) if agreed else int(np.clip(starts // 2, 16, 64))
        # When the best leads nowhere, a runner-up may be one change away from something better.
        origins = [best, rest[rng.integers(min(len(rest), 4))]] if failures and rest else [best]
        tried = [pilot.variations(rng, o.theta, count // len(origins), ordered) for o in origins]
        if not agreed and prospecting.applies(problem):
            tried.append(prospecting.prospect(pilot, rng, best.theta, 6 * count, count // 4))
        theta = np.vstack([best.theta, *tried])  # those that return to the best merge with it
        if agreed:
            theta = np.vstack([best.theta, _warmed(problem, theta, tick)[0]])
        more = _race(problem, workspace, theta, 0, tick, best.llf, 40 if agreed else 300)
        found = _joined(found, more)
        if found.maxima[0].llf > best.llf + (0.05 + 2 * noise if agreed else noise):
            agreed, failures = False, 0
        else:
            failures += count
        if agreed or failures >= np.clip(_PATIENCE * starts, 48, 1_000):
            break
    return found


def distinct(
    problem: Problem, maxima: Sequence[Maximum], workspace: Workspace, race: bool = False
) -> list[Maximum]:
    """Converge rough maxima in full precision, and merge those that turn out to be one.

    A `race` is only to find the best, so it ends as soon as that is clear and replicated.
    """
    climb = Climb(problem, workspace, np.array([own.theta for own in maxima]))
    climb.hits = np.array([own.hits for own in maxima])
    if not race:
        climb.run(_MOST_STEPS, 1e-6)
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
            if merged and merged[-1].llf - climb.llf[at] < (_TOLERANCE if race else SAME):
                merged[-1] = merged[-1]._replace(hits=merged[-1].hits + hits)
            else:
                merged.append(Maximum(climb.theta[at], float(climb.llf[at]), hits))
    return merged


def polish(problem: Problem, theta: Array, workspace: Workspace, tick: Tick = None) -> Solution:
    """EM in full precision for as long as it is cheaper than Newton's method, then that."""
    steps = 20 + len(theta) // 10 if problem.model.units > 1_000 else 10
    return newton.finish(problem, refine(problem, workspace, theta, steps, tick), workspace, tick)


def _conclude(problem: Problem, found: _Found, noise: float, tick: Tick) -> Search:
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
        theta = solution.theta[None]
        gone = collapsed(problem.model, theta, workspace.expect(theta).sums)[0][0]
        if np.isfinite(solution.llf) and not gone:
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


def _thinned(maxima: Sequence[Maximum], noise: float) -> list[Maximum]:
    """One of each run of maxima whose log likelihoods agree to the last digits that are known."""
    kept: list[Maximum] = []
    for own in maxima:
        if kept and kept[-1].llf - own.llf < noise:
            kept[-1] = kept[-1]._replace(hits=kept[-1].hits + own.hits)
        else:
            kept.append(own)
    return kept


def _fewest(maxima: Sequence[Maximum]) -> list[Maximum]:
    """A few of many maxima that are nearly level, as those along a ridge are."""
    gap = 1e-5
    while len(kept := _thinned(maxima, gap)) > 8:
        gap *= 3
    return kept
