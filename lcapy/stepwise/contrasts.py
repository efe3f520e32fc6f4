"""The tables of a structural fit: class means, tests, differences, coefficients and odds ratios."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.components.membership import Membership
from lcapy.inference.covariance import BOUNDARY, CONSTRAINED, Estimates
from lcapy.inference.intervals import estimate_frame
from lcapy.report.table import Table
from lcapy.results import coefficients, labels, marginals
from lcapy.results.tables import derived_table, remarks
from lcapy.results.verdict import HypothesisTest, wald

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

Key = tuple[Hashable, ...]
_MEAN_COLUMNS = ["estimate", "std_err", "ci_low", "ci_high"]


class Test(NamedTuple):
    """Quantities that are zero under a hypothesis, and their derivatives in the free directions.

    Those are NaN for a quantity that has no standard error, and zero for one that cannot vary.
    """

    values: Array
    loadings: Array


class Outcomes(NamedTuple):
    means: Table
    tests: dict[str, Test]
    pairwise: Table


def outcomes(fit: Fit, level: float, adjust: str) -> Outcomes:
    """Each class's means, the contrasts that test their equality, and all pairs' differences."""
    (estimates, keys, _), outputs = marginals.class_means(fit)
    # For each outcome, where its estimates stand among those, (classes, levels).
    places = {
        name: np.flatnonzero([key[1] == name for key in keys]).reshape(fit.spec.shape[0], -1)
        for name in fit.spec.schema.responses
    }
    shown = [marginals.output_name(fit.spec, output) for output in outputs]
    order = np.concatenate([own.ravel() for own in places.values()])
    estimates = replace(
        estimates,
        values=estimates.values[order],
        std_err=estimates.std_err[order],
        status=estimates.status[order],
        loadings=estimates.loadings[order],
    )
    keys, shown = [keys[at] for at in order], [shown[at] for at in order]
    places = {name: np.argsort(order)[own] for name, own in places.items()}
    index = labels.index([(y, k, own) for k, y, own in keys], ["outcome", "class", "level"])
    rows = [
        (text, k) if places[str(y)].shape[1] == 1 else (y, k, text)
        for (k, y, _), text in zip(keys, shown, strict=True)
    ]
    probability = np.array([outputs[at].is_probability for at in order])
    means = derived_table(fit, estimates, index, "", level, probability, rows=rows, se_label="")
    means = replace(means, frame=means.frame[_MEAN_COLUMNS], facts=())
    whole = _test(estimates)
    whole.loadings[[at for at, why in (means.remarks or {}).items() if BOUNDARY in why]] = np.nan
    tests, pairs = {}, []
    for name, own in places.items():
        tests[name] = _difference(whole, own[1:].ravel(), np.resize(own[0], own[1:].size))
        pairs.append(np.array([p for row in own.T for p in itertools.combinations(row, 2)]))
    families = [_difference(whole, own[:, 1], own[:, 0]) for own in pairs]
    pair_keys = [(keys[b][1], keys[b][0], keys[a][0], keys[b][2]) for a, b in np.vstack(pairs)]
    pair_rows = [(shown[b], f"{keys[b][0]} vs {keys[a][0]}") for a, b in np.vstack(pairs)]
    return Outcomes(means, tests, _pairwise(fit, families, pair_keys, pair_rows, level, adjust))


def _test(estimates: Estimates) -> Test:
    loadings = estimates.loadings.toarray()
    loadings[estimates.status != ""] = np.nan
    loadings[estimates.status == CONSTRAINED] = 0
    return Test(estimates.values, loadings)


def _difference(whole: Test, left: Array, right: Array) -> Test:
    loadings = whole.loadings[left] - whole.loadings[right]
    # What is left of a difference that is constrained to be constant is rounding.
    lengths = np.linalg.norm([loadings, whole.loadings[left]], axis=-1)
    loadings[lengths[0] <= 1e-7 * lengths[1]] = 0
    return Test(whole.values[left] - whole.values[right], loadings)


def _pairwise(
    fit: Fit,
    families: list[Test],
    keys: Sequence[Key],
    rows: Sequence[Key],
    level: float,
    adjust: str,
) -> Table:
    values, loadings = (np.concatenate(own) for own in zip(*families, strict=True))
    variance = (loadings @ fit.covariance.matrix * loadings).sum(axis=1)
    std_err = np.sqrt(np.where(variance > 0, variance, np.nan))
    index = labels.index(keys, ["outcome", "class", "versus", "level"])
    frame = estimate_frame(values, std_err, index, fit.covariance.df, level)
    edges = np.cumsum([len(own.values) for own in families])[:-1]
    plain = np.split(frame["p"].to_numpy(), edges)
    frame["p"] = np.concatenate([adjusted(own, adjust) for own in plain])
    note = (
        f"p-values have {adjust.capitalize()}'s adjustment within each outcome; intervals do not."
    )
    return Table(
        frame,
        "Differences between classes",
        notes=[note] * (adjust != "none"),
        rows=rows,
        estimate_label="Contrast",
        level=level,
        statistic=_letter(fit),
    )


def adjusted(p: Array, adjust: str) -> Array:
    """One family's p-values by Holm's or Bonferroni's rule. Those that are NaN still count."""
    if adjust != "holm":
        return np.minimum(p * (len(p) if adjust == "bonferroni" else 1), 1)
    order, found = np.argsort(p), np.empty(len(p))
    found[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(found, 1)


def predictor_tests(fit: Fit) -> dict[str, Test]:
    """For each term of the membership model, that it has no effect on any class."""
    (membership,), parameters = fit.spec.memberships, fit.spec.parameters.all
    terms = membership.terms
    found: dict[str, list[int]] = {}
    for at in _of_membership(fit):
        if (name := parameters[at].label.term) != "1":
            term = ":".join(terms.term_of[terms.names.index(name)])
            found[term] = [*found.get(term, ()), at]
    values, loadings = _test(fit.estimates)
    return {term: Test(values[at], loadings[at]) for term, at in found.items()}


def _of_membership(fit: Fit) -> list[int]:
    spec = fit.spec
    kinds = (spec.components[own.component] for own in spec.parameters.all)
    return [at for at, own in enumerate(kinds) if isinstance(own, Membership)]


def wald_table(fit: Fit, tests: dict[str, Test]) -> Table:
    found = {name: _wald(fit, own) for name, own in tests.items()}
    statistic = "chi2" if fit.covariance.df is None else "F"
    columns = {
        statistic: [own.statistic for own in found.values()],
        "df": [own.df for own in found.values()],
        "p": [own.pvalue for own in found.values()],
    }
    return Table(
        pd.DataFrame(columns, pd.Index(list(tests), name="variable")),
        "Wald tests of no relation to class",
        notes=[f"No test for {name}: {own.reason}" for name, own in found.items() if own.reason],
        formats={statistic: ".2f", "p": ".4f"},
    )


def _wald(fit: Fit, test: Test) -> HypothesisTest:
    """On independent combinations, since a class's probabilities sum to one."""
    lengths = np.linalg.norm(test.loadings, axis=1)
    if np.isnan(lengths).any():
        return HypothesisTest("", np.nan, 0, None, "an estimate in it has no standard error.")
    if not np.isfinite(test.values).all():
        return HypothesisTest("", np.nan, 0, None, "a class's mean is infinite.")
    if not (kept := lengths > 0).any():
        return HypothesisTest("", np.nan, 0, None, "the model fixes these differences.")
    left, singular, right = np.linalg.svd(test.loadings[kept] / lengths[kept, None], False)
    rank = int((singular > 1e-6).sum())
    values = (test.values[kept] / lengths[kept]) @ left[:, :rank] / singular[:rank]
    return wald(values, right[:rank] @ fit.covariance.matrix @ right[:rank].T, fit.covariance.df)


def parameter_table(fit: Fit, level: float, with_membership: bool) -> Table:
    """The structural parameters by name."""
    frame, status = coefficients.frame(fit, level), fit.estimates.status
    if not with_membership:
        kept = np.setdiff1d(np.arange(len(frame)), _of_membership(fit))
        frame, status = frame.iloc[kept], status[kept]
    return Table(
        frame, "Coefficients", remarks=remarks(status), level=level, statistic=_letter(fit)
    )


def membership_tables(fit: Fit, parameters: Table) -> tuple[Table, Table]:
    """The membership model's coefficients and odds ratios, by (class, term)."""
    chosen, (membership,) = _of_membership(fit), fit.spec.memberships
    names, every = labels.classes(fit, membership.latent), fit.spec.parameters.all
    keys = [(names[every[at].class_], every[at].label.term) for at in chosen]
    frame = parameters.frame.iloc[chosen].set_axis(labels.index(keys, ["class", "term"]))
    status, base = fit.estimates.status[chosen], f"against class {names[membership.base]}"
    slopes = np.array([term != "1" for _, term in keys])
    odds = frame[slopes].copy()
    for column in ("estimate", "ci_low", "ci_high"):
        odds[column] = np.exp(odds[column].to_numpy())
    odds["std_err"] = odds["std_err"].to_numpy() * odds["estimate"].to_numpy()
    layout: dict = {"level": parameters.level, "statistic": parameters.statistic}
    rows = [(number, "_cons" if term == "1" else term) for number, term in keys]
    return (
        Table(
            frame, f"Log odds of membership, {base}", rows=rows, remarks=remarks(status), **layout
        ),
        Table(
            odds,
            f"Odds ratios of membership, {base}",
            remarks=remarks(status[slopes]),
            estimate_label="Odds Ratio",
            **layout,
        ),
    )


def _letter(fit: Fit) -> str:
    return "z" if fit.covariance.df is None else "t"
