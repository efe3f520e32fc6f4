"""Samples drawn from a fit for a parametric bootstrap, and their maxima, many at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design import patterns, weighting
from lcapy.design.assemble import Units
from lcapy.design.binding import Design
from lcapy.design.spec import Spec
from lcapy.engine.climb import Climb, State
from lcapy.engine.expectation import Workspace
from lcapy.engine.problem import Problem
from lcapy.errors import ModelError, listing
from lcapy.results import simulation
from lcapy.results.prediction import Scored
from lcapy.results.run import Effort, Progress, in_parallel

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

MOST_DRAWS = 1_000_000
_BATCH = 20  # draws in one task; it never depends on n_jobs, so neither do the results
_BATCH_ROWS = 500_000
_MOST_STEPS = 500


class Pool(NamedTuple):
    """Samples that share one set of units; `weights` is (samples, units)."""

    units: Units
    weights: Array

    def sample(self, at: int) -> Units:
        """One sample by itself, without the patterns that it lacks."""
        if len(self.weights) == 1:
            return self.units
        present = np.flatnonzero(self.weights[at])
        return Units(self.units.records.take(present), self.weights[at, present])


class Source(NamedTuple):
    """A fitted model, and the cases whose predictors and missing values every draw keeps."""

    spec: Spec
    theta: Array
    cases: pd.DataFrame

    def pools(self, count: int, rng: np.random.Generator) -> Iterator[Pool]:
        """`count` new samples, together if they have most of their patterns in common."""
        if self.spec.schema.settings.id is not None:
            for _ in range(count):
                yield _alone(self._drawn(self.cases, rng).units[0])
            return
        size = len(self.cases)
        copies = self.cases.iloc[np.tile(np.arange(size), count)].reset_index(drop=True)
        records = self._drawn(copies, rng).records
        first, pattern = patterns.collapse(records.arrays(), records.rows)
        records, by_draw = records.take(first), pattern.reshape(count, size)
        if len(first) <= 3 * len(np.unique(by_draw[0])) + 100:
            weights = np.array([np.bincount(own, minlength=len(first)) for own in by_draw], float)
            yield Pool(Units(records, weights.mean(axis=0)), weights)
            return
        for own in by_draw:
            present, counts = np.unique(own, return_counts=True)
            yield _alone(Units(records.take(present), counts.astype(float)))

    def _drawn(self, cases: pd.DataFrame, rng: np.random.Generator) -> Scored:
        frame = simulation.draw(self.spec, self.theta, cases, rng, keep_missing=True)[0]
        scored = Scored(self.spec, self.theta, frame, strict=False)
        scored.reader = simulation.drawn_reader(
            self.spec, frame, simulation.drawn_columns(self.spec)
        )
        return scored


def _alone(units: Units) -> Pool:
    return Pool(units, units.weights[None])


def check_drawable(design: Design, option: str) -> None:
    """Refuse a sample whose like cannot be drawn from its model."""
    settings, counts = design.spec.schema.settings, design.sample.case_freq
    if settings.complex_sample:
        given = [f"{n}=" for n in ("weights", "cluster", "strata") if getattr(settings, n)]
        raise ModelError(
            f"{option}= draws independent, equally likely cases, so its p-values would be wrong "
            f"with {listing(given)}. Leave {option}= out."
        )
    if counts is not None and (counts % 1).any():
        raise ModelError(
            f"{option}= needs whole cases to draw, but freq={settings.freq!r} has fractions. "
            f"Round the counts, or leave {option}= out."
        )


def source(fit: Fit) -> Source:
    """The fit's cases in an order of their own, so that the input's order changes no draw."""
    cases = simulation.fitted_cases(fit.spec, fit.design.sample)
    records = Scored(fit.spec, fit.theta, cases, strict=False).records
    keys = [patterns.collapse(records.arrays(), records.rows)[1]]
    if (name := fit.spec.schema.settings.id) is not None:
        keys.append(weighting.identifiers(cases, name, "id")[0])
    return Source(fit.spec, fit.theta, cases.iloc[np.lexsort(keys)].reset_index(drop=True))


def replicate(
    work: Callable[..., Array],
    fit: Fit,
    draws: int,
    effort: Effort,
    description: str,
    *arguments: Any,
) -> Array:
    """The rows of `work(source, count, rng, *arguments)` over batches of `draws` in all."""
    own = source(fit)
    size = int(np.clip(_BATCH_ROWS // len(own.cases), 1, _BATCH))
    tasks = [
        (own, min(size, draws - at), np.random.default_rng((effort.seed, 2, at)), *arguments)
        for at in range(0, draws, size)
    ]
    found = []
    with Progress(effort.progress, description, "draws", draws) as tick:
        for rows in in_parallel(work, tasks, effort.n_jobs):
            found.append(rows)
            tick(len(rows))
    return np.concatenate(found)


def maximize(problem: Problem, pool: Pool, starts: Array, tolerance: float) -> tuple[Array, Array]:
    """Each sample's best log likelihood and its parameters, from the same `starts` (S, all).

    The log likelihood is NaN for a sample in which every start collapsed or failed.
    """
    samples, count = len(pool.weights), len(starts)
    weights = pool.weights if samples > 1 else None
    climb = Climb(
        problem,
        Workspace(problem.model, np.float32),
        np.tile(starts, (samples, 1)),
        weights,
        np.repeat(np.arange(samples), count),
    ).run(_MOST_STEPS, tolerance, race=True)
    reached = np.where(climb.state <= State.CONVERGED, climb.llf, -np.inf).reshape(samples, count)
    theta = climb.theta[reached.argmax(axis=1) + count * np.arange(samples)]
    exact = Workspace(problem.model).expect(theta, weights, summarize=False).llf
    return np.where(np.isfinite(reached.max(axis=1)), exact, np.nan), theta


def p_value(observed: Array | float, drawn: Array) -> Array:
    """(1 + exceedances) / (1 + draws), over the draws (draws, ...) that are not NaN."""
    usable = (~np.isnan(drawn)).sum(axis=0)
    exceedances = (drawn >= observed - 1e-6).sum(axis=0)  # discrete data give exact ties
    return np.where((usable > 0) & ~np.isnan(observed), (1 + exceedances) / (1 + usable), np.nan)
