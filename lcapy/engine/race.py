"""A race of starts, and the maxima at which they come to rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import threads
from lcapy.engine.climb import Climb, State
from lcapy.engine.expectation import Workspace
from lcapy.engine.problem import Problem
from lcapy.engine.sampling import subsample
from lcapy.engine.space.base import Penalty
from lcapy.engine.starts import Pilot

MOST_STEPS = 1_000
TOLERANCE = 2e-3  # of the log likelihood, over a few steps
PILOT = 1_000
_LEAST_SAMPLE = 5_000  # smaller samples lead starts to maxima of their own
_SHARING = 10  # starts on one sample, whose accidents can mislead them all
Tick = Callable[[], None] | None


class Maximum(NamedTuple):
    """A point where starts came to rest; `hits` counts the independent ones."""

    theta: Array
    llf: float
    hits: int


class Found(NamedTuple):
    """Maxima, best first; how many starts were stopped; and where others collapsed."""

    maxima: list[Maximum]
    stopped: int
    collapsed: list[Maximum]


def resolution(workspace: Workspace, found: Found) -> float:
    """How far apart two visits to one maximum may end."""
    return 3 * TOLERANCE + 2 * workspace.noise(found.maxima[0].llf if found.maxima else 0.0)


def joined(one: Found, other: Found) -> Found:
    maxima = sorted([*one.maxima, *other.maxima], key=lambda maximum: -maximum.llf)
    return Found(maxima, one.stopped + other.stopped, one.collapsed + other.collapsed)


def hits_within(maxima: Sequence[Maximum], noise: float) -> int:
    return sum(own.hits for own in maxima if own.llf >= maxima[0].llf - noise)


def thinned(maxima: Sequence[Maximum], noise: float) -> list[Maximum]:
    """One of each run of maxima whose log likelihoods agree to the last digits that are known."""
    kept: list[Maximum] = []
    for own in maxima:
        if kept and kept[-1].llf - own.llf < noise:
            kept[-1] = kept[-1]._replace(hits=kept[-1].hits + own.hits)
        else:
            kept.append(own)
    return kept


def race_batch(
    problem: Problem,
    count: int,
    seed: tuple[int, ...],
    pilot: Pilot | None = None,
    workspace: Workspace | None = None,
    tick: Tick = None,
) -> Found:
    with threads.numerics():
        theta = (pilot or Pilot(problem, PILOT)).random(np.random.default_rng(seed), count)
        theta, hits = warmed(problem, theta, np.ones(count, int), tick)
        return race_starts(
            problem, workspace or Workspace(problem.model, np.float32), theta, hits, tick
        )


def warmed(problem: Problem, theta: Array, hits: Array, tick: Tick) -> tuple[Array, Array]:
    """Climb ever larger samples of large data, to leave fewer and better starts, with their hits.

    Only duplicates are lost, since a sample cannot tell which of two maxima is the higher.
    """
    sizes = [problem.model.units]
    while sizes[0] >= 3 * _LEAST_SAMPLE:
        sizes.insert(0, max(sizes[0] // 8, _LEAST_SAMPLE))
    for size in sizes[:-1]:
        parts = min(max(len(theta) // _SHARING, 1), 8)
        climbs = [
            _on_sample(problem, size, (at + 0.5) / parts, theta[at::parts], hits[at::parts], tick)
            for at in range(parts)
        ]
        theta, hits = map(np.concatenate, zip(*climbs, strict=True))
    return theta, hits


def _on_sample(
    problem: Problem, size: int, offset: float, theta: Array, hits: Array, tick: Tick
) -> tuple[Array, Array]:
    sample = subsample(problem.model, size, problem.model.extremity, offset)
    sample = replace(sample, weights=sample.weights * size / sample.weights.sum())
    climb = Climb(problem, Workspace(sample, np.float32), theta)
    climb.hits[:], climb.sets_aside = hits, True
    # What a sample lacks need not be impossible, and a climb never returns from infinity.
    climb.floor = 2 / size
    if problem.space.unbounded.any():
        climb.penalty = Penalty(problem.initial, problem.space.unbounded.astype(float))
    climb.run(50, TOLERANCE, race=True, to_beat=None, tick=tick)
    kept = climb.state != State.MERGED
    return climb.theta[kept], climb.hits[kept]


def race_starts(
    problem: Problem,
    workspace: Workspace,
    theta: Array,
    hits: Array | int,
    tick: Tick,
    to_beat: float = -np.inf,
    steps: int = MOST_STEPS,
) -> Found:
    """`hits` is the number of independent starts that each row of `theta` stands for."""
    climb = Climb(problem, workspace, theta)
    climb.hits[:], climb.sets_aside = hits, True
    climb.run(steps, TOLERANCE, True, to_beat, tick)

    def those(chosen: Array) -> list[Maximum]:
        order = np.flatnonzero(chosen)[np.argsort(-climb.llf[chosen], kind="stable")]
        return [Maximum(climb.theta[at], float(climb.llf[at]), int(climb.hits[at])) for at in order]

    rested = climb.state == State.CONVERGED
    unfinished = (climb.state == State.RUNNING) | (climb.state == State.NARROW)
    rested |= unfinished & (climb.llf > to_beat)
    stopped = int(climb.hits[climb.state == State.DROPPED].sum())
    return Found(those(rested), stopped, those(climb.state == State.COLLAPSED))
