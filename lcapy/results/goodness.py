"""Stata's `estat lcgof`: tests against the saturated table, and information criteria."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lcapy.design.spec import Spec
from lcapy.design.weighting import PROPORTIONS
from lcapy.inference.identification import has_predictors, table_shape
from lcapy.report.table import Table
from lcapy.results import labels
from lcapy.results.saturated import saturate

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_DESCRIPTIONS: dict[Hashable, str] = {
    "llf": "log likelihood",
    "n_params": "free parameters",
    "G2": "likelihood ratio, model vs. saturated",
    "X2": "Pearson's chi-squared",
    "df": "degrees of freedom",
    "p": "p > chi2, of the likelihood ratio",
    "AIC": "Akaike's information criterion",
    "BIC": "Bayesian information criterion",
    "SABIC": "sample-size adjusted BIC",
    "CAIC": "consistent AIC",
    "AWE": "approximate weight of evidence",
    "ICL": "integrated completed likelihood",
    "entropy": "relative entropy",
}


class ChiSquared(NamedTuple):
    """Chi-squared tests, with NaN for what does not apply and the `reason`."""

    G2: float = np.nan
    X2: float = np.nan
    df: float = np.nan
    p: float = np.nan
    reason: str = ""


def total_entropy(fit: Fit) -> float:
    """The weighted sum over cases of the entropy of their posteriors."""
    if fit.stored is not None:
        return fit.stored.total_entropy
    return float(special.entr(fit.unit_posteriors[1]).sum(axis=0) @ fit.design.sample.weights)


def relative_entropy(fit: Fit) -> float:
    cells = math.prod(fit.spec.shape)
    return np.nan if cells == 1 else 1 - total_entropy(fit) / (fit.nobs * math.log(cells))


def deviance(fit: Fit) -> float:
    """-2 llf, which no penalty can be set against unless the number of cases is known."""
    return np.nan if fit.spec.schema.has_proportions(fit.nobs) else -2 * fit.llf


def criteria(fit: Fit) -> dict[str, float]:
    misfit, size, log_n = deviance(fit), fit.n_params, math.log(fit.nobs)
    return {
        "AIC": fit.aic,
        "BIC": fit.bic,
        "SABIC": misfit + size * math.log((fit.nobs + 2) / 24),
        "CAIC": misfit + size * (log_n + 1),
        "AWE": misfit + 2 * size * (log_n + 1.5),
        "ICL": fit.bic + 2 * total_entropy(fit),
    }


def table_cells(spec: Spec) -> int | None:
    """The size of the cross-table, over all groups, if the model is one of a table."""
    shape = table_shape(spec)
    if shape is None or has_predictors(spec):
        return None
    return math.prod(shape) * len(spec.schema.groups or "1")


def is_sparse(fit: Fit) -> bool:
    counted = not fit.spec.schema.has_proportions(fit.nobs)
    return counted and (table_cells(fit.spec) or 0) > fit.nobs


def chi_squared(fit: Fit) -> ChiSquared:
    if fit.spec.schema.has_proportions(fit.nobs):
        return ChiSquared(reason=f"There are no tests or criteria, because {PROPORTIONS}")
    if fit.stored is not None:
        return fit.stored.tests
    spec, sample = fit.spec, fit.design.sample
    shape, cells = table_shape(spec), table_cells(spec)
    if shape is None:
        return ChiSquared(
            reason="G2 and X2 apply only to one row of categorical responses for each case."
        )
    if cells is None:
        return ChiSquared(reason="G2 and X2 do not apply to a model with predictors.")
    left = cells - len(spec.schema.groups or "1") - fit.covariance.geometry.rank
    df = float(left) if left < 1e308 else np.inf
    saturated_llf, pearson, has_gaps = 0.0, 0.0, False
    for group, _ in labels.groups(spec):
        rows = np.flatnonzero(sample.records.in_group(group))
        codes = np.array([sample.records.values[name][rows] for name in spec.schema.responses])
        weights = sample.weights[rows]
        found = saturate(codes, weights, shape)
        if found is None:
            return ChiSquared(
                df=df, reason="With missing answers, this table is too large for G2 and X2."
            )
        # This is sum(O^2 / E) - n, over what was answered. A table filled in by EM would count
        # its guesses as data.
        with np.errstate(all="ignore"):
            pearson += float(weights @ np.expm1(found.logs - fit.unit_posteriors[0][rows]))
        saturated_llf += float(weights @ found.logs)
        has_gaps |= found.has_gaps
    ratio = max(2 * (saturated_llf - fit.llf), 0.0)
    reason = ""
    if spec.schema.settings.complex_sample:
        reason = "G2 has no p-value with sampling weights, clusters or strata."
    elif is_sparse(fit):
        reason = "G2 has no p-value, because the table has more cells than cases."
    elif df <= 0:
        reason = "G2 has no p-value, because the model leaves no degrees of freedom."
    elif has_gaps:
        reason = (
            "G2 has no p-value, because df counts cells that cannot be seen: some answers never "
            "occur with all the other items answered, as with skipped questions or split forms."
        )
    return ChiSquared(
        ratio, max(pearson, 0.0), df, np.nan if reason else special.chdtrc(df, ratio), reason
    )


def statistics(fit: Fit) -> tuple[dict[str, float], str]:
    """The rows of `lcgof`, and why any test is withheld."""
    *tests, reason = chi_squared(fit)
    named = dict(zip(ChiSquared._fields, tests, strict=False))
    values = {"llf": fit.llf, "n_params": fit.n_params, **named, **criteria(fit)}
    return {**values, "entropy": fit.entropy}, reason


def lcgof(fit: Fit) -> Table:
    """Goodness of fit: G2 and X2 against the saturated table, information criteria and entropy.

    The degrees of freedom count empty cells, as Stata's do, and use the rank of an unidentified
    model. With missing answers the saturated table is estimated by EM, as Mplus does, and X2
    compares it with the model on each case's answered items. A test that does not apply is NaN,
    with the reason below the table.

    Returns
    -------
    Table
        One column, `value`.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.lcgof().frame["value"][["G2", "df", "p"]].round(4).tolist()
    [2.7199, 6.0, 0.8431]
    """
    values, reason = statistics(fit)
    frame = pd.Series(values, dtype=float).rename_axis("statistic").to_frame("value")
    formats: dict[Hashable, str] = dict.fromkeys(values, ".3f")
    formats |= {"n_params": ".0f", "df": ".12g", "llf": ".4f", "entropy": ".4f"}
    formats |= {name: ".3e" for name in ("G2", "X2") if values[name] > 1e9}
    return Table(
        frame,
        "Latent class goodness of fit",
        facts=labels.sample_facts(fit),
        notes=[reason] if reason else [],
        formats=formats,
        descriptions=_DESCRIPTIONS,
    )
