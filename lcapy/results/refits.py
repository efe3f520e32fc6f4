"""Fits a model again under many sets of unit weights, keeping each class's meaning."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from lcapy.arrays import Array
from lcapy.design import scaling
from lcapy.design.binding import Design
from lcapy.design.spec import Spec
from lcapy.engine import newton, threads
from lcapy.engine.climb import Climb, State
from lcapy.engine.collapse import is_collapsed
from lcapy.engine.expectation import Workspace, log_joint, normalize
from lcapy.engine.model import Model
from lcapy.engine.problem import Problem
from lcapy.engine.space.base import Step
from lcapy.results.ordering import groups_are_separate, matching
from lcapy.results.scenarios import terms_of

NOT_CONVERGED = "did not converge"
COLLAPSED = "had a variance that collapsed"
INCOMPLETE = "lacked a group or a predictor's level"
_STEPS, _TOLERANCE = 400, 2e-7
_WITNESSES = 2_000  # units by whose posteriors classes are recognised
_MOST_WEIGHTS = 2_000_000


class Refits(NamedTuple):
    """Estimates (samples, parameters), and for each sample why it failed, or ""."""

    theta: Array
    failure: Array


class _Predictors(NamedTuple):
    """A design's complete rows in one group, with each row's unit."""

    design: Array
    unit: Array
    rank: int


@dataclass(frozen=True, eq=False)
class Refitter:
    """All that a worker needs to refit a model. It holds no frame, so it is cheap to send."""

    spec: Spec
    problem: Problem
    theta: Array
    start: Array
    predictors: tuple[_Predictors, ...]
    witnesses: Model
    witness_group: Array | None  # only if each group's classes can be swapped on their own
    posterior: Array  # of the witnesses, at the estimates

    def batches(self, draws: int) -> list[range]:
        """Runs of replicates to refit together. They never depend on the number of workers."""
        most = int(np.clip(_MOST_WEIGHTS // self.problem.model.units, 1, 50))
        return [range(at, min(at + most, draws)) for at in range(0, draws, most)]

    def __call__(self, weights: Array) -> Refits:
        """The maximum nearest to the estimates, for each row of `weights` (samples, units)."""
        theta = np.tile(self.start, (len(weights), 1))
        failure = np.array(["" if self.complete(own) else INCOMPLETE for own in weights], object)
        tried = np.flatnonzero(failure == "")
        if not len(tried):
            return Refits(theta, failure)
        with threads.numerics():
            workspace = Workspace(self.problem.model)
            climb = Climb(self.problem, workspace, theta[tried], weights, tried)
            climb.run(_STEPS, _TOLERANCE)
            for at, found, state in zip(tried, climb.theta, climb.state, strict=True):
                if state == State.RUNNING:
                    found, state = self._finish(found, weights[at])
                if state == State.CONVERGED:
                    theta[at] = found
                else:
                    failure[at] = COLLAPSED if state == State.COLLAPSED else NOT_CONVERGED
            good = np.flatnonzero(failure == "")
            for at in good[self._may_have_switched(theta[good])]:
                theta[at] = self.aligned(theta[at])
        return Refits(theta, failure)

    def complete(self, weights: Array) -> bool:
        """Whether a sample leaves every coefficient estimable; else some would never move."""
        for design, unit, rank in self.predictors:
            drawn = np.flatnonzero(weights[unit])
            few = drawn[:: max(len(drawn) // 499, 1)]
            if not len(drawn) or all(_rank(design[:, rows]) < rank for rows in (few, drawn)):
                return False
        return True

    def _finish(self, theta: Array, weights: Array) -> tuple[Array, int]:
        model = replace(self.problem.model, weights=weights)
        workspace = Workspace(model)
        solution = newton.finish(replace(self.problem, model=model), theta, workspace)
        if is_collapsed(workspace, solution.theta, self.problem.fixed):
            return solution.theta, State.COLLAPSED
        return solution.theta, State.CONVERGED if solution.converged else State.FAILED

    def _may_have_switched(self, theta: Array) -> Array:
        """For a batch: False where each class is its own best match, as it nearly always is."""
        if self.witness_group is not None or not len(theta):
            return np.ones(len(theta), bool)
        model, workspace = self.witnesses, Workspace(self.witnesses)
        logs = np.stack([workspace.joint(own)(slice(0, model.units))[1] for own in theta], axis=1)
        posterior, doubtful = special.softmax(logs, axis=0), np.zeros(len(theta), bool)
        for axis, classes in enumerate(model.shape):
            fitted = model.marginal(self.posterior, (axis,)) * model.weights
            shared = model.marginal(posterior, (axis,)) @ fitted.T  # (class, S, fit's class)
            doubtful |= (shared.argmax(axis=2) != np.arange(classes)[:, None]).any(axis=0)
        return doubtful

    def aligned(self, theta: Array) -> Array:
        """`theta` with interchangeable classes swapped so that they hold the fit's own cases.

        Posteriors tell classes apart whether they differ in means, slopes or variances.
        """
        spec, model = self.spec, self.witnesses
        if all(len(alike) == 1 for sets in spec.interchangeable.values() for alike in sets):
            return theta
        posterior, axes = normalize(log_joint(model, theta))[1], list(spec.latents)
        groups = [None] if self.witness_group is None else np.unique(self.witness_group).tolist()
        for linked in dict.fromkeys(tuple(spec.linked(latent)) for latent in axes):
            scopes = [(axes.index(latent),) for latent in linked]
            for group in groups:
                weights = model.weights * (1 if group is None else self.witness_group == group)
                shared = [
                    (model.marginal(self.posterior, own) * weights)
                    @ model.marginal(posterior, own).T
                    for own in scopes
                ]
                order = matching(-np.sum(shared, axis=0), self.spec.interchangeable[linked[0]])
                if order != sorted(order):
                    spec = spec.renumbered(linked[0], order, group)
        if spec is self.spec:
            return theta
        inside = np.where(spec.constraints.simplex >= 0, np.maximum(theta, 1e-15), theta)
        swapped: Array = self.problem.space.project(self.spec.internal(spec.report(inside))[None])[
            0
        ]
        return swapped


def refitter(design: Design, theta: Array) -> Refitter:
    """Prepare to refit `design` from its estimates `theta`."""
    spec, problem, sample = design.spec, design.problem, design.sample
    model, start = problem.model, theta
    chosen = np.arange(0, model.units, max(model.units // _WITNESSES, 1))
    witnesses, group = model.take(chosen), None
    if groups_are_separate(spec):
        assert sample.records.group is not None
        rows = chosen if sample.owner is None else np.searchsorted(sample.owner, chosen)
        group = sample.records.group[rows]
    with threads.numerics():
        if (theta[spec.constraints.simplex >= 0] < 1e-5).any():
            # EM cannot leave a probability of zero, though a replicate's maximum may lie off it.
            sums = Workspace(model).expect(theta[None]).sums
            start = problem.space.maximize(theta[None], sums, Step(1e-13, 0.05))[0]
        posterior = normalize(log_joint(witnesses, theta))[1]
    return Refitter(spec, problem, theta, start, _predictors(design), witnesses, group, posterior)


def _predictors(design: Design) -> tuple[_Predictors, ...]:
    records, owner = design.sample.records, design.sample.owner
    found = []
    for text, group in dict.fromkeys(
        (terms.text, own.group) for own in design.spec.components for terms in terms_of(own)
    ):
        matrix = records.design(text)
        rows = np.flatnonzero(records.in_group(group) & ~np.isnan(matrix).any(axis=0))
        if len(rows):
            matrix = matrix if len(rows) == records.rows else matrix[:, rows]
            found.append(_Predictors(matrix, rows if owner is None else owner[rows], _rank(matrix)))
    return tuple(found)


def _rank(design: Array) -> int:
    intercept = bool(len(design) and (design[0] == 1).all())
    return len(scaling.learn(design, np.ones(design.shape[1]), intercept).kept)
