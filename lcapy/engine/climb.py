"""Accelerated EM for a batch of starts, which race: the hopeless stop, and duplicates merge.

Steps are taken in square roots of probabilities. After two in a row that lower the likelihood
comes the plain EM step, and that one is halved if it does so too, as a Newton M-step can.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.acceleration import accelerated
from lcapy.engine.blocks.base import Sums
from lcapy.engine.collapse import collapsed, spreads
from lcapy.engine.expectation import Expectation, Workspace
from lcapy.engine.problem import Problem
from lcapy.engine.space.base import Penalty, Step

_WINDOW = 4  # steps over which progress is judged
_HOPE = 12  # a start may yet gain this many times its last window's gain
_HASTY = 0.7  # the share by which a standard deviation changes over two steps
_CHEAP = 60_000  # elements in a pass that costs little more than its overhead
_SINGLE_PRECISION_VARIANCE = 1e-3
_LEAST_VARIANCE = 1e-5  # that single precision tells from zero; a start may begin this narrow


class State:
    """What became of a start. NumPy compares plain integers faster than an enumeration's."""

    RUNNING = 0
    CONVERGED = 1
    MERGED = 2  # into a start that is climbing the same maximum
    DROPPED = 3
    COLLAPSED = 4
    FAILED = 5
    NARROW = 6  # set aside until the others have finished, since it needs double precision


@dataclass
class _Runners:
    """What is kept for each start that is still running."""

    index: Array
    point: Array  # to be evaluated next
    setbacks: Array  # steps in a row that lowered the likelihood
    history: Array  # recent log likelihoods, (starts, window + 1)
    site: Array | None = None  # the best point, EM's change and the gradient, (3, starts, P)

    def keep(self, kept: Array) -> None:
        rows = kept.nonzero()[0]
        self.index, self.setbacks = self.index[rows], self.setbacks[rows]
        self.point, self.history = self.point.take(rows, 0), self.history.take(rows, 0)
        self.site = None if self.site is None else self.site.take(rows, 1)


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
        self._samples = self.pools.max(initial=0) + 1
        self.total = workspace.total_weight if weights is None else float(weights.sum(axis=1).max())
        self.theta, self.llf = theta.copy(), np.full(count, -np.inf)
        self.state, self.hits = np.full(count, State.RUNNING), np.ones(count, int)
        self.steps = 0
        self.sets_aside = False  # narrow starts, so that the others keep to single precision
        self.penalty: Penalty | None = None
        tiny = [own.values <= _LEAST_VARIANCE for own in spreads(problem.model, theta)]
        self._has_variances = bool(tiny)
        if workspace.single and any(own.any() for own in tiny):
            self.workspace = workspace.in_double()
        # Two maxima differ somewhere by about what one case changes the root of a probability.
        self.alike = min(max(0.9 / self.total**0.5, 0.01), 0.05)
        # From much nearer to zero, a probability takes too long to recover for the race to wait.
        self.floor = min(max(0.01 / self.total, 1e-7), 1e-4)
        self.noise = 0.0  # how much of a difference in log likelihood rounding can explain
        self._hope = np.full(count, -np.inf)  # the reach of each start when the race dropped it
        self._sizes = np.zeros((count, sum(factor.states for factor in workspace.factors)))
        self._comparable = np.where(problem.space.roots, 1, 1 / 3)  # a logit moves that much more
        self._launch(np.arange(count))

    def _launch(self, starts: Array) -> None:
        """Make these the runners, from their best points."""
        theta, count = self.theta[starts], len(starts)
        history = np.full((count, _WINDOW + 1), -np.inf)
        self._runners = _Runners(starts, theta, np.zeros(count, int), history)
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
            dear, even = self._is_dear(), self.steps % 2 == 0
            if race and self.steps % (2 if dear else 4) == 1:
                self._merge()
            if self.steps > _WINDOW and self.running and (dear or even):
                self._retire(tolerance, to_beat if race and even else None)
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
        leaders, alive = np.full(self._samples, to_beat), self.state <= State.CONVERGED
        np.maximum.at(leaders, self.pools[alive], self.llf[alive])
        return leaders[self.pools]

    def _recall(self, to_beat: float) -> None:
        """Resume the narrow starts, or those hopeless only beside a leader that has collapsed."""
        if (narrow := self.state == State.NARROW).any():
            self.workspace = self.workspace.in_double()
            self._launch(np.flatnonzero(narrow))
        elif (self.state == State.COLLAPSED).any():
            wronged = (self.state == State.DROPPED) & (self._hope > self._leaders(to_beat))
            if wronged.any():
                self._launch(np.flatnonzero(wronged))

    def _step(self) -> None:
        run, space = self._runners, self.problem.space
        weights = None if self.weights is None else self.weights[self.pools[run.index]]
        found = self.workspace.expect(run.point, weights)
        step = Step(self.floor, 0, _LEAST_VARIANCE) if self.workspace.single else Step(1e-13)
        if self.penalty:
            step = step._replace(penalty=self.penalty)
            found = found._replace(llf=found.llf - self.penalty.cost(run.point))
        stepped, change, gradient = space.ascend(run.point, found.sums, step)
        finite = np.isfinite(found.llf + np.add.reduce(change * gradient, 1))
        better, smooth = self._record(found, finite)
        trail = np.empty((6, *change.shape))
        trail[0], trail[1], trail[2] = space.straighten(run.point), change, gradient
        site, moved = trail[:3], trail[3:]
        np.subtract(site, site if run.site is None else run.site, out=moved)
        if not smooth and run.site is not None:
            worse = (~better).nonzero()[0]
            site[:, worse] = run.site[:, worse]
            if (stuck := ~finite | (run.setbacks > 1)).any():
                moved[:, stuck] = 0
                site[1, run.setbacks > 2] /= 2
        if len(space.deviations):
            # A class that is narrowing fast would lose its rows if its mean overshot.
            size, ahead, _, behind = np.abs(trail[:4].take(space.deviations, axis=2))
            moved[:, (ahead + behind > _HASTY * size).any(axis=1)] = 0
        run.point, run.site = space.restore(accelerated(trail)), site
        self.steps += 1
        states = self._check_variances(stepped, found.sums, better) if self._has_variances else None
        if self.steps == 1:
            states = np.where(better, State.RUNNING, State.FAILED)
        if states is not None and states.any():
            self._stop(states)

    def _record(self, found: Expectation, finite: Array) -> tuple[Array, bool]:
        """Keep the points that are no worse; say which those are, and whether all are."""
        run = self._runners
        fall = self.llf[run.index] - found.llf
        better = (fall <= self.noise) & finite
        smooth = np.count_nonzero(better) == len(better)
        rose = slice(None) if smooth else better
        improved, llf = run.index[rose], found.llf[rose]
        self.theta[improved], self.llf[improved] = run.point[rose], llf
        self._sizes[improved] = found.sizes[rose]
        if len(llf):
            self.noise = self.workspace.noise(llf.item(llf.argmax()))
        # A setback is no evidence of convergence, unless rounding could have caused it.
        counted = rose if smooth else better | (fall < 2 * self.noise)
        run.history[counted, :-1] = run.history[counted, 1:]
        run.history[rose, -1] = llf
        run.setbacks += 1
        run.setbacks[rose] = 0
        return better, smooth

    def _check_variances(self, stepped: Array, sums: list[Sums], better: Array) -> Array:
        """Each runner's state; and go on in double precision if a variance cannot wait for it."""
        run = self._runners
        gone, smallest = collapsed(self.problem.model, stepped, sums, self.problem.fixed)
        gone &= better
        least = _SINGLE_PRECISION_VARIANCE if self.steps > 1 else _LEAST_VARIANCE
        if self.workspace.single and (narrow := (smallest <= least) & better & ~gone).any():
            behind = self.llf[run.index] < self._leaders(-np.inf)[run.index]
            if self.sets_aside and behind[narrow].all():
                return gone * State.COLLAPSED + narrow * State.NARROW
            self.workspace = self.workspace.in_double()
            self.llf[run.index] -= 1e-3 * self.total  # those were rounded more coarsely
            run.history[:] = -np.inf
        return gone * State.COLLAPSED

    def _is_dear(self) -> bool:
        return self.running * self.workspace.elements * self.workspace.model.units > _CHEAP

    def _stop(self, states: Array) -> None:
        self.state[self._runners.index] = states
        self._runners.keep(states == State.RUNNING)

    def _retire(self, tolerance: float, to_beat: float | None) -> None:
        run = self._runners
        gain, late = (run.history[:, -1] - run.history[:, at] for at in (0, -3))
        limit = tolerance + self.noise / 8 if tolerance else -np.inf
        done = gain < limit
        if np.count_nonzero(slow := late < limit / 4):
            # Convergence that is fast and steady shows before the whole window has passed.
            done |= slow & (late < gain / 50) & np.isfinite(gain)
        if self.steps > 30 and tolerance:
            done |= run.setbacks > 30
        states = done * State.CONVERGED
        # Cheap starts get longer, since the lower maxima that they reach are worth listing.
        patience = 2 * _WINDOW if self._is_dear() or to_beat != -np.inf else 40
        if to_beat is not None and self.steps >= patience:
            reach = self.llf[run.index] + _HOPE * gain + (0.5 + self.noise)
            hopeless = (reach < self._leaders(to_beat)[run.index]) & ~done
            self._hope[run.index], states[hopeless] = reach, State.DROPPED
        if np.count_nonzero(states):
            self._stop(states)

    def _merge(self) -> None:
        """Stop each start whose classes are those of the next better one, and count its hits."""
        alive = (self.state <= State.CONVERGED).nonzero()[0]
        alive = alive[np.lexsort((-self.llf[alive], self.pools[alive]))]
        llf, pools = self.llf[alive], self.pools[alive]
        gap = max(1, 5e-5 * self.total) + self.noise  # more data set alike points apart
        same = (llf[:-1] - llf[1:] < gap) & (pools[:-1] == pools[1:])
        if np.count_nonzero(same):
            signatures = self._signatures(alive)
            same &= np.maximum.reduce(np.abs(signatures[1:] - signatures[:-1]), 1) < self.alike
        if not np.count_nonzero(same):
            return
        leaders = np.concatenate([[True], ~same]).nonzero()[0]
        hits = np.add.reduceat(self.hits[alive], leaders)
        self.hits[alive], self.state[alive[1:][same]] = 0, State.MERGED
        self.hits[alive[leaders]] = hits
        self._stop(self.state[self._runners.index])

    def _signatures(self, starts: Array) -> Array:
        """Class sizes and parameters, each sorted across classes so that their order is lost."""
        straight = self.problem.space.straighten(self.theta[starts]) * self._comparable
        parts = [np.sort(np.sqrt(np.abs(self._sizes[starts]) / self.total), axis=1)]
        for term in self.problem.model.terms:
            if term.block.width == 1 and term.block.size:
                by_class = np.sort(straight.take(term.positions.T, axis=1), axis=-1)
                parts.append(by_class.reshape(len(starts), term.positions.size))
        return np.concatenate(parts, axis=1)
