"""Maximises a last step, whose classes are already told apart and so need no search."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import newton, search
from lcapy.engine.collapse import collapsed, is_collapsed
from lcapy.engine.expectation import Workspace
from lcapy.engine.newton import Solution
from lcapy.engine.problem import Problem
from lcapy.engine.space.base import Step
from lcapy.errors import ModelError

_MOST_STEPS = 300


class NoMaximum(ModelError):
    """A last step whose objective grows without limit."""


class Fits(NamedTuple):
    """A batch of estimates, which of them came to rest, and in which a variance collapsed."""

    theta: Array
    rested: Array
    collapsed: Array


def weighted_fits(
    problem: Problem,
    theta: Array,
    assigned: Array | None = None,
    weights: Array | None = None,
    steps: int = _MOST_STEPS,
    tolerance: float = 1e-10,
) -> Fits:
    """M-steps from a batch (S, parameters) under fixed class weights.

    `assigned` (classes, S, units) and `weights` (S, units) give each its own. No step is judged by
    the objective, which negative weights leave unbounded at a probability of zero.
    """
    workspace, space, theta = Workspace(problem.model), problem.space, theta.copy()
    (rested, gone), moving = np.zeros((2, len(theta)), bool), np.arange(len(theta))
    for _ in range(steps):
        rows = slice(None) if len(moving) == len(theta) else moving
        here = theta[moving]
        own = None if assigned is None else [assigned[:, rows]]
        sums = workspace.expect(here, None if weights is None else weights[rows], own).sums
        theta[moving] = new = space.maximize(here, sums, Step(1e-13))
        change = np.abs(space.straighten(new) - space.straighten(here)).max(axis=1)
        done = change < tolerance
        rested[moving], gone[moving] = done, collapsed(problem.model, new, sums, problem.fixed)[0]
        moving = moving[~done & np.isfinite(change)]
        if not len(moving):
            break
    return Fits(theta, rested & ~gone, gone)


def with_weights(problem: Problem, assigned: Array) -> Problem:
    return replace(problem, model=replace(problem.model, assigned=assigned))


def rough(problem: Problem, assigned: Array) -> Array:
    """A start: a few M-steps under class weights that are not negative."""
    return weighted_fits(with_weights(problem, assigned), problem.initial[None], steps=3).theta[0]


def maximum(problem: Problem, start: Array) -> Solution:
    """The maximum near `start`."""
    assigned = problem.model.assigned
    signed = assigned is not None and bool((assigned < 0).any())
    if assigned is not None:
        theta, rested, _ = weighted_fits(problem, start[None], steps=_MOST_STEPS if signed else 12)
        if rested[0]:
            return newton.evaluate(problem, theta[0], converged=True)
    workspace = Workspace(problem.model)
    solution = search.polish(problem, start, workspace)
    gone = is_collapsed(workspace, solution.theta, problem.fixed)
    if signed:
        if gone or not solution.converged:
            raise NoMaximum(
                "BCH's negative weights put a class's variance, rate or probability out of range "
                'for this model, so it has no estimate. Use method="two-step" or "ml", or hold '
                "more equal across classes with equal=."
            )
    elif gone or not np.isfinite(solution.llf):
        raise NoMaximum(
            "An outcome's variance collapsed in one class, so the likelihood has no maximum. State "
            'equal=variances or a discrete family, or use method="bch".'
        )
    return solution
