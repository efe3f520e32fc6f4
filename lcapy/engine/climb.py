"""Accelerated EM for a batch of starts, which race: the hopeless stop, and duplicates merge.

Each step is an over-relaxed EM step with Nesterov's momentum, taken in square roots of
probabilities. A step that lowers the likelihood is replaced by the plain EM step, and that one
is halved if it does so too, as a Newton M-step can.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.blocks.base import Sums
from lcapy.engine.collapse import collapsed
from lcapy.engine.expectation import Workspace
from lcapy.engine.problem import Problem
from lcapy.engine.space.base import Step

_RELAXATION = 1.3  # momentum is unstable past 4/3
_WINDOW = 4  # steps over which progress is judged
_HOPE = 12  # a start may yet gain this many times its last window's gain
_CHEAP = 60_000  # elements in a pass that costs little more than its overhead
_SINGLE_PRECISION_VARIANCE = 1e-3


class State(IntEnum):
    RUNNING = 0
    CONVERGED = 1
    MERGED = 2  # into a start that is climbing the same maximum
    DROPPED = 3
    COLLAPSED = 4
    FAILED = 5


@dataclass
class _Runners:
    """What is kept for each start that is still running."""

    index: Array
    point: Array  # to be evaluated next
    plain: Array  # the plain EM step from the best point so far
    previous: Array  # the last iterate before momentum, straightened
    streak: Array  # steps since momentum was last reset
    setbacks: Array  # steps in a row that lowered the likelihood
    history: Array  # recent log likelihoods, (starts, window + 1)

    def keep(self, kept: Array) -> None:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name)[kept])


class Climb:
    """The best point, its log likelihood, the state and the hits of every start.

    Parameters
    ----------
    theta
        Starting values, (S, parameters).
    weights, pools
        To climb several samples at once: unit weights (samples, units), and each start's sample.
        Starts race only within their sample.
    """

    def __init__(
        self,
        problem: Problem,
        workspace: Workspace,
        theta: Array,
        weights: Array | None = None,
        pools: Array | None = None,
    ) -> None:
        self.problem, self.workspace, self.weights = problem, workspace, weights
        count = len(theta)
        self.pools = np.zeros(count, int) if pools is None else pools
        self.total = workspace.total_weight if weights is None else float(weights.sum(axis=1).max())
        self.theta, self.llf = theta.copy(), np.full(count, -np.inf)
        self.state, self.hits = np.full(count, State.RUNNING), np.ones(count, int)
        self.steps = 0
        terms = problem.model.terms
        self._has_variances = any(t.block.spread(t.parameters(theta[:1])) for t in terms)
        # Two maxima differ somewhere by about what one case changes the root of a probability.
        self.alike = float(np.clip(0.9 / np.sqrt(self.total), 0.01, 0.05))
        # From much nearer to zero, a probability takes too long to recover for the race to wait.
        self.floor = float(np.clip(0.01 / self.total, 1e-7, 1e-4))
        self.noise = 0.0  # how much of a difference in log likelihood rounding can explain
        self._hope = np.full(count, -np.inf)  # the reach of each start when the race dropped it
        self._sizes = np.zeros((count, sum(factor.states for factor in workspace.factors)))
        self._launch(np.arange(count))

    def _launch(self, starts: Array) -> None:
        """Make these the runners, from their best points."""
        theta, count = self.theta[starts], len(starts)
        history = np.full((count, _WINDOW + 1), -np.inf)
        straight = self.problem.space.straighten(theta)
        self._runners = _Runners(
            starts, theta, theta, straight, np.zeros(count), np.zeros(count), history
        )
        self.state[starts], self.llf[starts] = State.RUNNING, -np.inf

    @property
    def running(self) -> int:
        return len(self._runners.index)

    def run(
        self,
        steps: int,
        tolerance: float = 0.0,
        race: bool = False,
        to_beat: float | None = -np.inf,
        tick: Callable[[], None] | None = None,
    ) -> Climb:
        """Take at most `steps`; a start has converged when a few of them gain under `tolerance`.

        In a `race`, duplicates merge. Those that cannot catch the leader or `to_beat` stop too,
        unless that is None.
        """
        for _ in range(steps):
            if not self.running:
                break
            self._step()
            if race and self.steps % (2 if self._is_dear() else 4) == 1:
                self._merge()
            if self.steps > _WINDOW and self.running:
                self._retire(tolerance, to_beat if race and self.steps % 2 == 0 else None)
            if race and to_beat is not None and not self.running:
                self._recall(to_beat)
            if tick:
                tick()
        return self

    def reach(self) -> Array:
        """The log likelihood that each start may yet hope for."""
        reach, run = np.where(self.state <= State.CONVERGED, self.llf, -np.inf), self._runners
        reach[run.index] += _HOPE * (run.history[:, -1] - run.history[:, 0])
        return reach

    def keep_best(self, count: int) -> None:
        """Drop all but the `count` best of the starts that are running."""
        rank = np.argsort(np.argsort(-self.llf[self._runners.index], kind="stable"))
        self._stop(np.where(rank < count, State.RUNNING, State.DROPPED))

    def _leaders(self, to_beat: float) -> Array:
        """For each start, the best log likelihood in its sample that has not collapsed."""
        leaders, alive = np.full(self.pools.max() + 1, to_beat), self.state <= State.CONVERGED
        np.maximum.at(leaders, self.pools[alive], self.llf[alive])
        return leaders[self.pools]

    def _recall(self, to_beat: float) -> None:
        """Resume the starts that were hopeless only against a leader that has since collapsed."""
        if (self.state == State.COLLAPSED).any():
            wronged = (self.state == State.DROPPED) & (self._hope > self._leaders(to_beat))
            if wronged.any():
                self._launch(np.flatnonzero(wronged))

    def _step(self) -> None:
        run, space = self._runners, self.problem.space
        weights = None if self.weights is None else self.weights[self.pools[run.index]]
        found = self.workspace.expect(run.point, weights)
        single = self.workspace.dtype == np.float32
        stepped = space.maximize(run.point, found.sums, Step(self.floor if single else 1e-13))
        fall = self.llf[run.index] - found.llf
        better = (fall <= self.noise) & np.isfinite(stepped.sum(axis=1))
        better &= np.isfinite(found.llf)
        improved = run.index[better]
        self.theta[improved], self.llf[improved] = run.point[better], found.llf[better]
        if len(improved):
            self.noise = self.workspace.noise(found.llf[better].max())
        self._sizes[improved] = np.concatenate(found.sizes).T[better]
        # A setback is no evidence of convergence, unless rounding could have caused it.
        counted = better | (fall < 2 * self.noise)
        run.history[counted, :-1] = run.history[counted, 1:]
        run.history[better, -1] = found.llf[better]
        run.setbacks = np.where(better, 0, run.setbacks + 1)
        here = space.straighten(run.point)
        change = space.straighten(stepped) - here
        iterate = here + np.where(run.streak > 0, _RELAXATION, 1.0)[:, None] * change
        velocity = iterate - run.previous
        streak = np.where(np.einsum("sp,sp->s", change, velocity) > 0, run.streak + 1, 0)
        point = space.restore(iterate + (streak / (streak + 2))[:, None] * velocity)
        if not better.all():
            worse = ~better
            halved = (self.theta[run.index] + run.point) / 2
            was_plain = (run.point == run.plain).all(axis=1, keepdims=True)
            point[worse] = stepped[worse] = np.where(was_plain, halved, run.plain)[worse]
            iterate[worse], streak[worse] = space.straighten(point[worse]), 0
        run.point, run.plain, run.previous, run.streak = point, stepped, iterate, streak
        self.steps += 1
        if self.steps == 1:
            self._stop(np.where(better, State.RUNNING, State.FAILED))
        elif self._has_variances:
            self._check_variances(stepped, found.sums, better)

    def _check_variances(self, stepped: Array, sums: list[Sums], better: Array) -> None:
        run = self._runners
        gone, smallest = collapsed(self.problem.model, stepped, sums)
        gone &= better
        if gone.any():
            self._stop(np.where(gone, State.COLLAPSED, State.RUNNING))
        single = self.workspace.dtype == np.float32
        if single and (smallest[better & ~gone] < _SINGLE_PRECISION_VARIANCE).any():
            self.workspace = Workspace(self.workspace.model)
            self.llf[run.index] -= 1e-3 * self.total  # those were rounded more coarsely

    def _is_dear(self) -> bool:
        return self.running * self.workspace.elements * self.workspace.model.units > _CHEAP

    def _stop(self, states: Array) -> None:
        self.state[self._runners.index] = states
        self._runners.keep(states == State.RUNNING)

    def _retire(self, tolerance: float, to_beat: float | None) -> None:
        run = self._runners
        gains = run.history[:, -1:] - run.history[:, [0, -3]]
        limit = tolerance + self.noise / 8
        # Convergence that is fast and steady shows before the whole window has passed.
        sudden = (
            (gains[:, 1] < limit / 4) & (gains[:, 1] < gains[:, 0] / 50) & np.isfinite(gains[:, 0])
        )
        done = (gains[:, 0] < limit) | sudden | (run.setbacks > 30)
        states = np.where(done & (tolerance > 0), State.CONVERGED, State.RUNNING)
        # Cheap starts get longer, since the lower maxima that they reach are worth listing.
        patience = 2 * _WINDOW if self._is_dear() or to_beat != -np.inf else 40
        if to_beat is not None and self.steps >= patience:
            reach = self.reach()[run.index] + 0.5 + self.noise
            hopeless = (reach < self._leaders(to_beat)[run.index]) & (states == State.RUNNING)
            self._hope[run.index[hopeless]] = reach[hopeless]
            states = np.where(hopeless, State.DROPPED, states)
        if states.any():
            self._stop(states)

    def _merge(self) -> None:
        """Stop each start whose classes are those of the next better one, and count its hits."""
        alive = np.flatnonzero(self.state <= State.CONVERGED)
        alive = alive[np.lexsort((-self.llf[alive], self.pools[alive]))]
        near = (np.diff(self.llf[alive]) > -1 - self.noise) & (np.diff(self.pools[alive]) == 0)
        if not near.any():
            return
        distance = np.abs(np.diff(self._signatures(alive), axis=0)).max(axis=1)
        same = near & (distance < self.alike)
        leaders = np.flatnonzero(np.concatenate([[True], ~same]))
        hits = np.add.reduceat(self.hits[alive], leaders)
        self.hits[alive], self.state[alive[1:][same]] = 0, State.MERGED
        self.hits[alive[leaders]] = hits
        self._stop(self.state[self._runners.index])

    def _signatures(self, starts: Array) -> Array:
        """Class sizes and parameters, each sorted across classes so that their order is lost."""
        straight = self.problem.space.straighten(self.theta[starts])
        straight[:, ~self.problem.space.roots] /= 3  # a logit moves about that much more
        parts = [np.sort(np.sqrt(np.abs(self._sizes[starts]) / self.total), axis=1)]
        for term in self.problem.model.terms:
            if term.block.width == 1:
                by_class = np.sort(straight.take(term.positions.T, axis=1), axis=-1)
                parts.append(by_class.reshape(len(starts), term.positions.size))
        return np.concatenate(parts, axis=1)
