"""The parametric bootstrap of the likelihood ratio between two class counts (McLachlan 1987)."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lcapy.arrays import Array
from lcapy.design import assemble
from lcapy.design.binding import Design
from lcapy.design.spec import Spec
from lcapy.engine import search, threads
from lcapy.engine.problem import Problem
from lcapy.engine.race import PILOT
from lcapy.engine.starts import Pilot
from lcapy.enumeration.splits import splits
from lcapy.errors import ModelError
from lcapy.results import goodness, replicates
from lcapy.results.group_search import search_groups
from lcapy.results.replicates import Pool, Source
from lcapy.results.run import Effort

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_STARTS, _TOLERANCE = 48, 0.01
_NEAR = 2.0  # a ratio this little, or a tenth, below the observed one may owe that to its search
_SETTLED = 0.3  # with this share of exceedances, more of them would change no conclusion


def drawn_ratios(null: Fit, alternative: Fit, draws: int, effort: Effort) -> Array:
    """Twice the gain of `alternative` in each sample drawn from `null`; NaN where a fit failed."""
    observed = 2 * (alternative.llf - null.llf)
    description = f"Bootstrap test of {max(alternative.spec.shape)} classes"
    arguments = alternative.design, observed, _margin(null, alternative), effort.starts
    return replicates.replicate(_ratios, null, draws, effort, description, *arguments)


def _margin(null: Fit, alternative: Fit) -> float:
    """How far a draw's ratio may fall short because it was only raced."""
    if any(own.group is not None for own in alternative.spec.measurements):
        return np.inf  # a start must be lucky in all groups at once
    near = max(_NEAR, 2 * (alternative.llf - null.llf) / 10)
    if goodness.table_cells(alternative.spec) is not None:
        return near
    # Outside a table, the best new class is often a handful of cases, which only the full search
    # looks for. What it gains grows with the parameters that it has.
    return max(near, 10 + 2 * (alternative.n_params - null.n_params))


def _ratios(
    source: Source,
    count: int,
    rng: np.random.Generator,
    larger: Design,
    observed: float,
    margin: float,
    starts: int | None,
) -> Array:
    """Race all draws, then search those within `margin` as hard as the data were searched.

    A maximum that is missed in the larger model makes the test liberal only if it would have
    carried that draw's ratio past the observed one.
    """
    with threads.numerics():
        pools = list(source.pools(count, rng))
        raced = [_race(source, larger.spec, pool, rng, starts) for pool in pools]
        null, llf, theta = (np.concatenate(parts) for parts in zip(*raced, strict=True))
        ratios = 2 * (llf - null)
        doubtful = ~(ratios > -1)  # the models are nested, so the search failed
        if (ratios >= observed).mean() < _SETTLED:
            doubtful |= (ratios < observed) & (ratios > observed - margin)
        samples = [(pool, at) for pool in pools for at in range(len(pool.weights))]
        for draw in np.flatnonzero(doubtful & ~np.isnan(null)):
            pool, at = samples[draw]
            best = _searched(larger, pool.sample(at), theta[draw], starts, int(rng.integers(2**62)))
            ratios[draw] = np.fmax(ratios[draw], 2 * (best - null[draw]))
        return np.maximum(ratios, 0)


def _race(
    source: Source, larger: Spec, pool: Pool, rng: np.random.Generator, starts: int | None
) -> tuple[Array, Array, Array]:
    """Each sample's log likelihood under both models, and its parameters under the larger."""
    null, alternative = (assemble.problem(spec, pool.units) for spec in (source.spec, larger))
    count = starts or min(search.default_starts(alternative), _STARTS)
    seeds = source.theta[None]
    if null.model.cells > 1:
        # The truth is a good start, and a maximum missed here only makes the test cautious.
        seeds = np.vstack([seeds, Pilot(null, PILOT).random(rng, starts or count // 4)])
    null_llf = replicates.maximize(null, pool, seeds, _TOLERANCE / 5)[0]
    pilot = Pilot(alternative, PILOT)
    grown = splits(pilot, null.model, source.theta, rng, max(count // 2, 1))
    seeds = np.vstack([pilot.random(rng, max(count - len(grown), 1)), grown])
    return null_llf, *replicates.maximize(alternative, pool, seeds, _TOLERANCE)


def _searched(
    larger: Design, units: assemble.Units, theta: Array, starts: int | None, seed: int
) -> float:
    """The log likelihood that `lcapy.fit`'s own search reaches in one sample."""
    ordered = any(len(sets) > 1 for sets in larger.spec.interchangeable.values())
    sample = replace(larger.sample, records=units.records, weights=units.weights, owner=units.owner)

    def searcher(problem: Problem, extra: Array | None) -> search.Search:
        return search.search(problem, starts, seed, extra, ordered)

    try:
        found = search_groups(replace(larger, sample=sample), searcher, theta[None])
    except ModelError:  # no start had a likelihood, which counts as a failed draw
        return np.nan
    return np.nan if found.degenerate else found.solution.llf
