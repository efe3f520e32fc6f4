"""The tables of a structural fit: class means, tests, differences, coefficients and odds ratios."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lcapy.arrays import Array
from lcapy.design.components.membership import Membership
from lcapy.inference.intervals import estimate_frame
from lcapy.report.table import Table
from lcapy.results import coefficients, labels, marginals
from lcapy.results.tables import derived_table, remarks

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

Key = tuple[Hashable, ...]


class Test(NamedTuple):
    """Quantities that are zero under a hypothesis, and their covariance."""

    values: Array
    covariance: Array


class Outcomes(NamedTuple):
    means: Table
    tests: dict[str, Test]
    pairwise: Table


def outcomes(fit: Fit, level: float, adjust: str) -> Outcomes:
    (estimates, keys, _), outputs = marginals.class_means(fit)
    names = list(fit.spec.schema.responses)
    order = sorted(range(len(keys)), key=lambda at: names.index(outputs[at].response))
    shown = [marginals.output_name(fit.spec, output) for output in outputs]
    probability = np.array([output.is_probability for output in outputs])
    index = labels.index([(key[1], key[0], key[2]) for key in keys], ["outcome", "class", "level"])
    whole = derived_table(fit, estimates, index, "", level, probability)
    single = [len({key[2] for key in keys if key[1] == name}) == 1 for _, name, _ in keys]
    means = Table(
        whole.frame.iloc[order].drop(columns=["z", "p"], errors="ignore"),
        rows=[
            (shown[at], keys[at][0]) if single[at] else (keys[at][1], keys[at][0], shown[at])
            for at in order
        ],
        remarks={
            new: text for new, at in enumerate(order) if (text := (whole.remarks or {}).get(at))
        },
        estimate_label="Margin",
        level=level,
    )
    values, covariance = estimates.values, estimates.covariance()
    withheld = [at for at, text in (whole.remarks or {}).items() if text != "(constrained)"]
    covariance[withheld] = covariance[:, withheld] = np.nan
    tests, pairs = {}, []
    for name in names:
        own = np.array([at for at in order if keys[at][1] == name])
        own = own.reshape(fit.spec.shape[0], -1)
        tests[name] = _difference(
            values, covariance, own[1:].ravel(), np.resize(own[0], own[1:].size)
        )
        pairs.append(
            np.array([(b, a) for row in own.T for a, b in itertools.combinations(row, 2)]).T
        )
    differences = [_difference(values, covariance, *own) for own in pairs]
    pair_keys = [(keys[a][1], keys[a][0], keys[b][0], keys[a][2]) for a, b in np.hstack(pairs).T]
    rows = [(shown[a], f"{keys[a][0]} vs {keys[b][0]}") for a, b in np.hstack(pairs).T]
    return Outcomes(means, tests, _pairwise(fit, differences, pair_keys, rows, level, adjust))


def _difference(values: Array, covariance: Array, left: Array, right: Array) -> Test:
    crossed = covariance[np.ix_(left, right)]
    own = covariance[np.ix_(left, left)] + covariance[np.ix_(right, right)]
    matrix = own - crossed - crossed.T
    # What is left of the variance of a difference that is constrained to zero is rounding.
    tied = matrix.diagonal() <= 1e-10 * own.diagonal()
    matrix[tied] = matrix[:, tied] = 0
    return Test(values[left] - values[right], matrix)


def _pairwise(
    fit: Fit, families: list[Test], keys: list[Key], rows: list[Key], level: float, adjust: str
) -> Table:
    variance = np.concatenate([own.covariance.diagonal() for own in families])
    frame = estimate_frame(
        np.concatenate([own.values for own in families]),
        np.sqrt(np.where(variance > 0, variance, np.nan)),
        labels.index(keys, ["outcome", "class", "versus", "level"]),
        fit.covariance.df,
        level,
    )
    edges = np.cumsum([len(own.values) for own in families])[:-1]
    plain = np.split(frame["p"].to_numpy(), edges)
    frame["p"] = np.concatenate([adjusted(own, adjust) for own in plain])
    how = f"p-values have {adjust.capitalize()}'s adjustment within each outcome; intervals have none."
    return Table(
        frame,
        "Differences between classes",
        notes=[how] * (adjust != "none"),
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
    terms, found = membership.terms, {}
    for at in _of_membership(fit):
        if (name := parameters[at].label.term) != "1":
            term = ":".join(terms.term_of[terms.names.index(name)])
            found[term] = [*found.get(term, ()), at]
    values, covariance = fit.estimates.values, fit.estimates.covariance()
    return {term: Test(values[at], covariance[np.ix_(at, at)]) for term, at in found.items()}


def _of_membership(fit: Fit) -> list[int]:
    spec = fit.spec
    kinds = (spec.components[own.component] for own in spec.parameters.all)
    return [at for at, own in enumerate(kinds) if isinstance(own, Membership)]


def wald_table(fit: Fit, tests: dict[str, Test]) -> Table:
    found = np.array([_wald(*own, fit.covariance.df) for own in tests.values()]).reshape(-1, 3)
    name = "chi2" if fit.covariance.df is None else "F"
    columns = {name: found[:, 0], "df": found[:, 1].astype(int), "p": found[:, 2]}
    withheld = "A test is withheld if an estimate in it has no standard error, or none can vary."
    return Table(
        pd.DataFrame(columns, pd.Index(list(tests), name="variable")),
        "Wald tests of no relation to class",
        notes=[withheld] * bool(np.isnan(found).any()),
        formats={name: ".2f", "p": ".4f"},
    )


def _wald(values: Array, covariance: Array, df: float | None) -> tuple[float, int, float]:
    kept = covariance.diagonal() != 0
    if np.isnan(covariance).any() or not kept.any():
        return np.nan, 0, np.nan
    scale = np.sqrt(covariance.diagonal()[kept])
    roots, vectors = np.linalg.eigh(covariance[np.ix_(kept, kept)] / np.outer(scale, scale))
    used = roots > 1e-8
    statistic = float(((values[kept] / scale) @ vectors[:, used]) ** 2 @ (1 / roots[used]))
    rank = int(used.sum())
    if df is None:
        return statistic, rank, float(special.chdtrc(rank, statistic))
    statistic *= (df - rank + 1) / (df * rank)
    return statistic, rank, float(special.fdtrc(rank, df - rank + 1, statistic))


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
