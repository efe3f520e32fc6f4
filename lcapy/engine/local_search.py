"""The local search, which varies the best maxima until that stops helping."""

from __future__ import annotations

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import prospecting
from lcapy.engine.expectation import Workspace
from lcapy.engine.problem import Problem
from lcapy.engine.race import (
    PILOT,
    Found,
    Tick,
    hits_within,
    joined,
    race_starts,
    resolution,
    thinned,
    warmed,
)
from lcapy.engine.starts import Pilot

_PATIENCE = 1.5  # variations that may fail in a row, for each random start
# Those that follow in a thorough search; more where several close maxima may hide another.
_FURTHER, _RUGGED_FURTHER = 64, 320
_LEADERS = 6  # maxima that are varied once the best has failed
_THOROUGH = 100  # with this many starts, small classes are looked for even if the starts agree
_LARGE_PILOT = 5_000


def local_search(
    problem: Problem,
    workspace: Workspace,
    pilot: Pilot,
    found: Found,
    starts: int,
    rng: np.random.Generator,
    ordered: bool,
    tick: Tick,
) -> Found:
    """`found`, with the maxima that variations of its best lead to.

    One short round is enough if none of the best's classes is tiny and many starts agreed on it.
    It is shorter still if three quarters did: in 555 such fits of simulated data, no longer round
    gained anything. A thorough search needs three quarters for profiles with their own variances,
    whose narrow classes often lie where no start goes. In regressions it would find coincidences.
    """
    noise = resolution(workspace, found)
    hits = hits_within(found.maxima, 0.05 + 2 * noise)
    free_profiles = len(problem.space.deviations) and not problem.space.shares_variances
    needed = 0.75 if free_profiles and starts >= _THOROUGH else 0.3
    agreed = hits >= max(needed * starts, 3)
    short = 12 if max(0.75 * starts, 30) <= hits and starts < _THOROUGH else 40
    tiny = np.clip(25 / workspace.total_weight, 0.01, 0.05)
    agreed &= pilot.smallest_class(found.maxima[0].theta) > tiny
    if pilot.model.units < problem.model.units:
        size, best_so_far = (2 * PILOT, None) if agreed else (_LARGE_PILOT, found.maxima[0].theta)
        pilot = Pilot(problem, size, pilot.null, best_so_far)
    failures, patience = 0, np.clip(_PATIENCE * starts, 48, 1_000)
    for _ in range(40):
        best, *rest = thinned(found.maxima, noise)
        count = max(starts // 4, 4) if agreed else int(np.clip(starts // 2, 16, 64))
        # When the best leads nowhere, a runner-up may be one change away from something better.
        leaders = [best, *rest][: _LEADERS if failures else 1]
        origins = [leaders[at] for at in rng.permutation(len(leaders))[: max(count // 16, 1)]]
        tried = [pilot.variations(rng, o.theta, count // len(origins), ordered) for o in origins]
        if agreed:
            tried = [_departing(problem, best.theta, np.vstack(tried), tick)]
        if (not agreed or starts >= _THOROUGH) and prospecting.applies(problem):
            several = failures >= patience / 2 and rng.random() < 0.6
            origin, seeds = origins[0].theta, (4 if failures else 12) * count
            tried.append(prospecting.prospect(pilot, rng, origin, seeds, count // 4, several))
        found, gain = _raced(
            problem, workspace, found, np.vstack(tried), short if agreed else 300, tick
        )
        if gain > (0.05 + 2 * noise if agreed else noise):
            agreed, failures = False, 0
        else:
            failures += count
        rivals = sum(own.llf > best.llf - 4 for own in rest)
        further = _RUGGED_FURTHER if rivals >= 3 else _FURTHER
        if agreed or failures >= patience + further * (starts >= _THOROUGH):
            break
    return found


def _departing(problem: Problem, best: Array, tried: Array, tick: Tick) -> Array:
    """Those of `tried` that do not return to `best` on samples of large data."""
    is_best = np.append(1, np.zeros(len(tried), int))
    theta, is_best = warmed(problem, np.vstack([best, tried]), is_best, tick)
    return np.asarray(theta[is_best == 0])


def _raced(
    problem: Problem, workspace: Workspace, found: Found, tried: Array, steps: int, tick: Tick
) -> tuple[Found, float]:
    """`found` with the maxima that `tried` lead to, and by how much they beat its best.

    The best races too, so that starts which return to it merge with it. It may climb a little
    further itself, which is no gain, and then keeps its hits.
    """
    if not len(tried):
        return found, 0.0
    best, *rest = found.maxima
    is_best = np.arange(1 + len(tried)) == 0
    theta = np.vstack([best.theta, tried])
    more = race_starts(problem, workspace, theta, is_best, tick, best.llf, steps)
    heirs = [own for own in more.maxima if own.hits and best.llf < own.llf < best.llf + 1]
    if heirs:
        best = heirs[0]._replace(hits=best.hits)
    new = [own._replace(hits=0) for own in more.maxima if not (heirs and own.hits)]
    lost = [own._replace(hits=0) for own in more.collapsed]
    found = joined(found._replace(maxima=[best, *rest]), Found(new, 0, lost))
    return found, found.maxima[0].llf - best.llf
