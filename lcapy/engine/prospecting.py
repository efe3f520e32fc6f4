"""Looks for small classes, which random starts almost never find.

One new class is fitted against the others held fixed, as in the vertex direction method (Boehning
1985). That costs a fraction of an EM step, so hundreds of seeds can be tried for each that goes
on to the full model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import special

from lcapy.arrays import Array
from lcapy.engine.blocks.base import LinearBlock, Rows
from lcapy.engine.blocks.probabilities import Probabilities
from lcapy.engine.climb import Climb, State
from lcapy.engine.expectation import Expectation, Workspace, log_joint
from lcapy.engine.matrices import Entries
from lcapy.engine.model import Model, Term
from lcapy.engine.problem import Problem
from lcapy.engine.space.space import Constraints, Space
from lcapy.engine.starts import Pilot, fit_partition

_ONLY = np.zeros(1, int)
_MINUS = np.array([0.0, -1])


class _Share(Probabilities):
    """The new class's share and the others', whose log odds are its log density."""

    def __init__(self, units: int) -> None:
        super().__init__(np.zeros((1, units), np.int8), np.ones(1, int))
        self.size, self.expansion = 2, Entries(np.zeros(2, int), np.arange(2), np.array([1.0, -1]))


class _Others(LinearBlock):
    """Takes the other classes' log density from the new one's."""

    size = 0

    def __init__(self, density: Array) -> None:
        self.density = density

    def take(self, rows: Rows) -> Self:
        return type(self)(self.density[rows])

    def statistics(self) -> Array:
        return self.density[None]

    def coefficients(self, theta: Array, dtype: DTypeLike) -> Array:
        return _MINUS

    def scores(self, theta: Array) -> Array:
        return np.zeros((1, 0, len(self.density)))

    def hessian(self, theta: Array, weights: Array) -> Array:
        return np.zeros((1, 0))


class _Rivalry(Workspace):
    """The log likelihood that one class adds; its log density is relative to the others'."""

    def _posteriors(self, logs: list[Array], weights: Array) -> tuple[Array, list[Array]]:
        (log,) = logs
        odds = log.clip(-40, 40)
        np.exp(odds, out=odds)
        total = odds + 1
        odds /= total
        odds *= weights
        return np.maximum(np.log(total, out=total), log, out=total)[0], [odds]

    def expect(
        self,
        theta: Array,
        weights: Array | None = None,
        assigned: Sequence[Array] | None = None,
        summarize: bool = True,
    ) -> Expectation:
        found = super().expect(theta, weights, assigned, summarize)
        if summarize:
            found.sums[0]["counts"][:, 1] += self.total_weight  # every case that it did not take
        return found._replace(llf=found.llf + self.total_weight * np.log(theta[:, 1]))


def applies(problem: Problem) -> bool:
    """Whether one latent variable's classes all have the same form, and no shared variance."""
    model, space = problem.model, problem.space
    alike = all(len(term.states) == model.cells for term in model.terms)
    return len(model.shape) == 1 and model.cells > 2 and alike and not space.shares_variances


def prospect(
    pilot: Pilot, rng: np.random.Generator, theta: Array, seeds: int, kept: int, several: bool
) -> Array:
    """Starts (at most `kept`, parameters) in which a small class gives way to a promising one.

    `several` gives up two or three at once, since the better maximum may need two classes to merge.
    """
    joint = log_joint(pilot.model, theta)
    shares = special.softmax(joint, axis=0) @ pilot.share + 1e-12
    count = min(int(rng.integers(2, 4)), len(shares) - 2) if several else 1
    victims = rng.choice(len(shares), count, replace=False, p=shares**-2.5 / (shares**-2.5).sum())
    joint[victims] = -np.inf
    if count > 1:
        joint = _without(pilot, theta, joint, victims)
    density = special.logsumexp(joint, axis=0)
    lost = min(shares[victims[0]], 0.99) if count == 1 else 0.0
    taken = _promising(pilot, rng, density - np.log1p(-lost), seeds, kept)
    if not len(taken):
        return np.zeros((0, len(theta)))
    ranks = np.arange(len(taken))[None]
    if count > 1:  # each start draws different classes, the better ones more often
        drawn = np.argsort(rng.exponential(size=(len(taken), kept)) * (1 + ranks.T), axis=0)
        ranks = drawn[np.arange(count) % len(taken)]
    classes = np.exp(joint - density)[:, None] * (1 - taken[ranks]).prod(axis=0)
    classes[victims] = taken[ranks]
    return pilot.fit(np.tile(theta, (ranks.shape[1], 1)), [classes + 1e-9], smoothing=0.01)


def _without(pilot: Pilot, theta: Array, joint: Array, victims: Array) -> Array:
    """The log joint densities once the other classes have filled the place of `victims`."""
    classes = special.softmax(joint, axis=0)
    host = (classes @ pilot.share).argmax()
    twins = np.append(victims, host)  # copies of one class, which EM never parts
    classes[twins] = classes[host] / len(twins)
    start = pilot.fit(theta[None], [classes[:, None] + 1e-9], smoothing=0.01)
    climb = Climb(pilot.problem, pilot.workspace, start).run(20, 0.05)
    joint = log_joint(pilot.model, climb.theta[0])
    joint[host], joint[victims] = special.logsumexp(joint[twins], axis=0), -np.inf
    return joint


def _promising(
    pilot: Pilot, rng: np.random.Generator, others: Array, seeds: int, kept: int
) -> Array:
    """The posteriors (at most `kept`, n) of the best small classes beside the density `others`."""
    rival = _one_class(pilot, others)
    workspace = _Rivalry(rival.model, np.float32)
    few = seeds // 2 if pilot.handful else 0
    near = pilot.neighbourhoods(rng, 0, others, seeds - few, 0.001, 0.02)
    if few:
        near = np.vstack([near, pilot.handfuls(rng, pilot.ill_fitted(others), (few,))])
    start = np.tile(rival.initial, (seeds, 1))
    start = fit_partition(rival, workspace, start, [near[None]], 3, 0.2 * pilot.case)
    climb = Climb(rival, workspace, start)
    for steps in (3, 2, 3, 4, 6, 8):
        climb.run(steps, 2e-3, race=True, to_beat=None).keep_best(max(climb.running // 2, kept))
    alive = np.flatnonzero(climb.state <= State.CONVERGED)
    best = alive[np.argsort(-climb.llf[alive], kind="stable")[:kept]]
    return np.array([special.expit(log_joint(rival.model, own)[0]) for own in climb.theta[best]])


def _one_class(pilot: Pilot, others: Array) -> Problem:
    """The problem of one free class beside a fixed log density. Its share comes first."""
    model, simplex = pilot.model, pilot.problem.space.simplex
    terms = [
        Term(_Share(model.units), np.array([[0, 1]]), (0,), _ONLY),
        Term(_Others(others), np.zeros((1, 0), int), (0,), _ONLY),
    ]
    initial, sets = [np.full(2, 0.5)], [np.zeros(2, int)]
    for term in model.terms:
        own, start = term.positions[0], sum(map(len, initial))
        across = term.block.width > 1 or (len(own) and simplex[own[0]] >= 0 and len(own) == 1)
        if not across:  # the class prior is not part of a class
            positions = start + np.arange(len(own))[None]
            terms.append(replace(term, positions=positions, states=_ONLY))
            initial.append(pilot.null[own])
            sets.append(np.where(simplex[own] < 0, -1, simplex[own] + 1))
    space = Space(terms, Constraints(np.concatenate(sets), np.zeros((2, 0), int)))
    return Problem(Model((1,), tuple(terms), model.weights), space, np.concatenate(initial))
