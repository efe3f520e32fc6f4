"""Bivariate residuals, which show where responses depend on each other within a class."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design import assemble
from lcapy.design.records import Records
from lcapy.design.spec import Spec
from lcapy.design.weighting import PROPORTIONS
from lcapy.engine import threads
from lcapy.engine.starts import Pilot
from lcapy.errors import ModelError, listing
from lcapy.graph import quote
from lcapy.inference.identification import table_shape
from lcapy.report.table import Table
from lcapy.results import goodness, labels, replicates
from lcapy.results.pair_statistics import Pair, Residual, has_residual, pair_residuals
from lcapy.results.resampling import effort_of
from lcapy.results.run import whole
from lcapy.results.saturated import saturate

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_LOGLINEAR = {"bernoulli", "categorical"}
_STARTS = 6  # beside the true values, in each draw
_FORMATS: dict[Hashable, str] = {**dict.fromkeys(("bvr", "chi2", "G2", "p"), ".3f"), "df": ".0f"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Residuals(Table):
    """The table that `Fit.residuals` returns.

    Attributes
    ----------
    cells : DataFrame
        The `observed` and `expected` counts of every two-way table, with Mplus's residual `z`.
    G2_p : float
        The bootstrap p-value of the whole table's G2; NaN without draws or without a G2.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.residuals().cells.columns.tolist()
    ['observed', 'expected', 'z']
    """

    cells: pd.DataFrame
    G2_p: float


def residuals(
    fit: Fit,
    bootstrap: int = 0,
    *,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Residuals:
    """The bivariate residual of each pair of responses, worst first.

    For two categorical responses, `chi2` and `G2` compare their two-way table with the model's,
    as Mplus's TECH10 does. For any other pair, `chi2` is the score test of a correlation within
    classes. `bvr` is `chi2 / df`, as in Latent GOLD. A table's statistic is smaller than a
    chi-square, so judge it by the bootstrap.

    Parameters
    ----------
    bootstrap : int
        Draws from the fitted model, for a p-value `p` of each pair, and one of the whole table's
        G2 that holds even if the table is sparse.
    seed, n_jobs, progress : optional
        As in `fit`, whose values are the defaults. The result does not depend on `n_jobs`.

    Returns
    -------
    Residuals
        Indexed by the two responses. `statement` is what to add to the formula to free the pair.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.residuals().frame["statement"].iloc[0]
    'A ~~ B'
    """
    draws = whole("bootstrap", bootstrap, 0, replicates.MOST_DRAWS)
    effort = effort_of(fit, seed, n_jobs, progress)
    spec, design = fit.spec, fit.design
    if fit.run.degenerate:
        raise ModelError("This fit collapsed, so it has no residuals. See fit.diagnostics.")
    if not fit.covariance.counted:
        raise ModelError(f"There are no residuals, because {PROPORTIONS}")
    if draws:
        replicates.check_drawable(design, "bootstrap")
    with threads.numerics():
        found = pair_residuals(spec, fit.theta, design.units, design.sample.squares)
    if not found:
        raise ModelError(
            "Bivariate residuals need two responses that are not censored, truncated or already "
            "joined by a covariance, and this model has no such pair."
        )
    index = labels.index(list(found), ["first", "second"])
    frame = pd.DataFrame([own[:3] for own in found.values()], index, Residual._fields[:3], float)
    frame.insert(0, "bvr", frame["chi2"] / frame["df"])
    facts, whole_p = labels.sample_facts(fit), np.nan
    if draws:
        ratio = goodness.chi_squared(fit).G2
        arguments = list(found), not np.isnan(ratio)
        drawn = replicates.replicate(_drawn, fit, draws, effort, "Bootstrap", *arguments)
        *p_values, whole_p = replicates.p_value(np.append(frame["bvr"], ratio), drawn)
        frame["p"] = p_values
        facts.append(("Bootstrap draws", f"{(~np.isnan(drawn)).any(axis=1).sum():,}"))
        if not np.isnan(whole_p):
            facts += [("G2", f"{ratio:.3f}"), ("Bootstrap p of G2", f"{whole_p:.3f}")]
    frame["statement"] = [_statement(spec, pair) for pair in found]
    frame = frame.sort_values("bvr", ascending=False, kind="stable")
    return Residuals(
        frame,
        "Bivariate residuals",
        rows=[(f"{first}, {second}",) for first, second in frame.index],
        facts=facts,
        notes=_notes(spec, found, design.sample.records),
        formats=_FORMATS,
        cells=_cells(spec, found),
        G2_p=float(whole_p),
    )


def _statement(spec: Spec, pair: Pair) -> str:
    """The `~~` that frees the pair, or else a path; nothing if it is free already."""
    first, second = (spec.schema.responses[name] for name in pair)
    if pair in spec.plan.pairs or pair[::-1] in spec.plan.pairs:
        return ""
    kinds = {family.name for own in (first, second) for family in own.families}
    if first.latent == second.latent and (kinds == {"gaussian"} or kinds <= _LOGLINEAR):
        return f"{quote(first.name)} ~~ {quote(second.name)}"
    cause, effect = sorted(pair, key=spec.plan.causal_order.index)
    rules = spec.schema.responses[effect].rules
    if any(cause in spec.schema.terms[rule.predictors].variables for rule in rules):
        return ""
    family = spec.schema.responses[effect].families[-1].name
    stated = f", family={family}" if family == "categorical" else ""  # not guessed with predictors
    term = f"C({quote(cause)})" if len(spec.schema.responses[cause].labels) > 2 else quote(cause)
    return f"{quote(effect)} ~ {term}{stated}"


def _notes(spec: Spec, found: dict[Pair, Residual], records: Records) -> list[str]:
    notes = []
    tabled = {name for pair, own in found.items() if own.observed is not None for name in pair}
    if not all(records.observed(name).all() for name in tabled):
        notes.append(
            "With missing answers, a two-way table's chi2 is not a chi-square. Test it by "
            "bootstrap=. Both can mislead if who answers depends on the class or on other answers, "
            "as after a skipped question."
        )
    elif tabled:
        notes.append("A two-way table's chi2 is smaller than a chi-square. Test it by bootstrap=.")
    if any(own.observed is None and own.df > 0 for own in found.values()):
        notes.append("Where there is no G2, chi2 is the score test of a correlation within class.")
    if skipped := [name for name, own in spec.schema.responses.items() if not has_residual(own)]:
        notes.append(
            f"Censored, truncated and inflated responses are left out: {listing(skipped)}."
        )
    if spec.schema.settings.complex_sample:
        notes.append("The statistics are weighted, but rank the pairs without testing them.")
    return notes


def _cells(spec: Spec, found: dict[Pair, Residual]) -> pd.DataFrame:
    keys, parts = [], [np.zeros((0, 3))]
    for pair, own in found.items():
        if own.observed is not None and own.expected is not None:
            left, right = (spec.schema.responses[name].labels for name in pair)
            groups = [group for _, group in labels.groups(spec)]
            keys += [(*pair, *group, a, b) for group in groups for a in left for b in right]
            with np.errstate(all="ignore"):
                rest = 1 - own.expected / own.expected.sum(axis=(1, 2), keepdims=True)
                z = (own.observed - own.expected) / np.sqrt(own.expected * rest)
            parts.append(np.stack([own.observed, own.expected, z], axis=-1).reshape(-1, 3))
    names = [
        "first",
        "second",
        *["group"] * bool(spec.schema.groups),
        "first_level",
        "second_level",
    ]
    return pd.DataFrame(np.vstack(parts), labels.index(keys, names), ["observed", "expected", "z"])


def _drawn(
    source: replicates.Source,
    count: int,
    rng: np.random.Generator,
    pairs: list[Pair],
    whole_table: bool,
) -> Array:
    """For each new sample, refitted: each pair's residual, and last the whole table's G2."""
    spec, rows = source.spec, []
    with threads.numerics():
        for pool in source.pools(count, rng):
            problem, starts = assemble.problem(spec, pool.units), source.theta[None]
            if problem.model.cells > 1:
                starts = np.vstack([starts, Pilot(problem, 1_000).random(rng, _STARTS)])
            maxima = replicates.maximize(problem, pool, starts, 1e-4)
            for at, (llf, theta) in enumerate(zip(*maxima, strict=True)):
                if np.isnan(llf):
                    rows.append([np.nan] * (len(pairs) + 1))
                    continue
                units = pool.sample(at)
                found = pair_residuals(spec, theta, units, units.weights)
                ratio = 2 * (_saturated_llf(spec, units) - llf) if whole_table else np.nan
                rows.append([*(found[pair].chi2 / found[pair].df for pair in pairs), ratio])
    return np.array(rows)


def _saturated_llf(spec: Spec, units: assemble.Units) -> float:
    codes = np.array([units.records.values[name] for name in spec.schema.responses])
    llf = 0.0
    for group, _ in labels.groups(spec):
        own = units.records.in_group(group)
        table = saturate(codes[:, own], units.weights[own], table_shape(spec) or ())
        llf += np.nan if table is None else units.weights[own] @ table.logs
    return llf
