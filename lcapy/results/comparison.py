"""Compares fits to the same data: Stata's `lrtest` and `estimates stats`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from lcapy.design.components.regressed import Regressed
from lcapy.design.weighting import PROPORTIONS
from lcapy.errors import Diagnostic, ModelError, listing
from lcapy.report.table import Table
from lcapy.results import averages, goodness, labels
from lcapy.results.estimation import warn
from lcapy.results.evidence import difference
from lcapy.results.fit import Fit
from lcapy.results.verdict import HypothesisTest

PSEUDOLIKELIHOODS = "These are pseudolikelihoods; the criteria ignore the design effect."
_ROUNDING = 1e-5  # in a log likelihood
_DOUBTS = ("not_converged", "not_replicated", "not_identified", "degenerate")


def lrtest(a: Fit, b: Fit) -> HypothesisTest:
    """The likelihood-ratio test of two nested fits, in either order.

    It is refused for fits with different numbers of classes (see `select`), to different rows or
    responses, or with sampling weights, clusters or strata (see `Fit.wald_test`). It warns if the
    smaller model lies on the larger's boundary, or if the larger has the lower likelihood. The
    degrees of freedom count identified parameters.

    Returns
    -------
    HypothesisTest
        With `statistic`, `pvalue` and `df`.

    Examples
    --------
    >>> import lcapy as lc
    >>> model, data = "A + B + C + D ~ 1 | C(2)", lc.datasets.load("values")
    >>> equal = ["P(B=1)[1] = P(C=1)[1]", "P(B=1)[2] = P(C=1)[2]"]
    >>> alike = lc.fit(model, data, constraints=equal)
    >>> test = lc.lrtest(lc.fit(model, data), alike)
    >>> round(test.statistic, 2), test.df
    (0.17, 2)
    """
    _check_comparable({"the first": a, "the second": b})
    if sorted(k for k in a.spec.shape if k > 1) != sorted(k for k in b.spec.shape if k > 1):
        raise ModelError(
            "The fits have different numbers of classes, so their likelihood ratio is not "
            "chi-squared. Use lc.select(..., blrt=99), or compare BIC with lc.compare."
        )
    if any(own.spec.schema.settings.complex_sample for own in (a, b)):
        raise ModelError(
            "With weights=, cluster= or strata=, the likelihood ratio is not chi-squared. Use "
            "wald_test on the larger fit."
        )
    if a.run.degenerate or b.run.degenerate:
        raise ModelError("A fit is degenerate, so it has no maximum to test. See fit.diagnostics.")
    small, large = sorted((a, b), key=lambda own: own.covariance.geometry.rank)
    df = large.covariance.geometry.rank - small.covariance.geometry.rank
    if not df:
        raise ModelError(
            f"Both fits have {small.covariance.geometry.rank} identified parameters, so neither is "
            "nested in the other. Compare their BIC with lc.compare."
        )
    gain, reason = large.llf - small.llf, ""
    findings = list(_cautions(small, large))
    if gain < -_ROUNDING:
        reason = (
            f"the larger model has the lower log likelihood, by {-gain:.4g}. It is at a local "
            "maximum, or the models are not nested. Fit it again with more starts."
        )
        findings.append(Diagnostic("not_replicated", f"There is no p-value, because {reason}"))
    warn(findings)
    notes = [
        f"{size} model: log likelihood {own.llf:.8g}, {own.covariance.geometry.rank} parameters."
        for size, own in (("Smaller", small), ("Larger", large))
    ]
    notes.append("The test assumes that the smaller model is nested in the larger.")
    notes += [own.message for own in findings[: -1 if reason else None]]
    statistic = 2 * (gain if reason else max(gain, 0.0))
    return HypothesisTest("Likelihood-ratio test", statistic, df, None, reason, notes)


def _cautions(small: Fit, large: Fit) -> Iterator[Diagnostic]:
    if not (small.converged and large.converged):
        yield Diagnostic("not_converged", "A fit is not at a maximum, so the test is unreliable.")
    if small.run.chosen or large.run.chosen:
        message = (
            "A fit is not at the best maximum found, so the test is not valid. Use at_maximum(0)."
        )
        yield Diagnostic("not_replicated", message)
    elif any(found.code == "not_replicated" for own in (small, large) for found in own.diagnostics):
        message = "A fit's maximum was not replicated, and a better one would change the test."
        yield Diagnostic("not_replicated", message, warns=False)
    if extra := _predictors(small) - _predictors(large):
        message = f"Only the smaller model uses {listing(sorted(extra))}, so it may not be nested."
        yield Diagnostic("not_nested", message)
    if _has_limiting_family(small, large) or _fixed_zeros(small) > _fixed_zeros(large):
        yield Diagnostic(
            "boundary",
            "The smaller model lies on the boundary of the larger (a probability of 0 or 1, or no "
            "overdispersion), so the p-value is too large: twice too large for one restriction.",
        )
    elif any(own.covariance.geometry.boundary.shape[1] for own in (small, large)):
        message = "Some estimates lie at a boundary, so the p-value is approximate."
        yield Diagnostic("boundary", message, warns=False)


def _predictors(fit: Fit) -> set[str]:
    schema = fit.spec.schema
    names = {name for terms in schema.terms.values() for name in terms.variables}
    return names | ({schema.settings.group} if schema.settings.group else set())


def _has_limiting_family(small: Fit, large: Fit) -> bool:
    """Whether a class is Poisson in place of negative binomial, or has become a pointmass."""
    for name in small.spec.schema.responses:
        few, many = _families(small, name), _families(large, name)
        if (few - many)["pointmass"] or ((few - many)["poisson"] and (many - few)["nbinomial"]):
            return True
    return False


def _families(fit: Fit, name: str) -> Counter[str]:
    """How many of a response's classes have each family."""
    found = Counter[str]()
    for own in averages.measurements(fit.spec, labels.groups(fit.spec)[0][0]):
        if isinstance(own, Regressed) and own.responses[0].name == name:
            found[own.family.name] += len(own.classes)
    return found


def _fixed_zeros(fit: Fit) -> int:
    geometry = fit.covariance.geometry
    moves = abs(geometry.free).sum(axis=1) + abs(geometry.boundary).sum(axis=1) > 0
    return int(((fit.spec.constraints.simplex >= 0) & (fit.theta < 1e-12) & ~moves).sum())


def compare(fits: Sequence[Fit] | Mapping[Hashable, Fit]) -> Table:
    """Log likelihoods and information criteria side by side, with the lowest of each starred.

    The fits must be to the same rows and responses, with the same weights.

    Parameters
    ----------
    fits : list or dict of Fit
        A dict names the rows; a list numbers them from 1.

    Returns
    -------
    Table
        With the columns `nobs`, `llf`, `n_params`, `AIC`, `BIC`, `SABIC`, `CAIC` and `entropy`.

    Examples
    --------
    >>> import lcapy as lc
    >>> data = lc.datasets.load("values")
    >>> fits = {k: lc.fit("A + B + C + D ~ 1", data, classes=k) for k in (1, 2)}
    >>> lc.compare(fits).frame["BIC"].round(1).to_dict()
    {1: 1108.8, 2: 1057.3}
    """
    if not isinstance(fits, Mapping):
        fits = dict(enumerate(fits, 1)) if np.iterable(fits) else {}
    if not fits:
        raise ModelError("compare takes a list or dict of fits, such as lc.compare([a, b]).")
    _check_comparable({f"model {name!r}": own for name, own in fits.items()})
    criteria = ["AIC", "BIC", "SABIC", "CAIC"]
    frame = pd.DataFrame(
        [
            {"nobs": own.nobs, "llf": own.llf, "n_params": own.n_params, "entropy": own.entropy}
            | goodness.criteria(own)
            for own in fits.values()
        ],
        labels.index([(name,) for name in fits], ["model"]),
    )[["nobs", "llf", "n_params", *criteria, "entropy"]]
    sound = frame[[not own.run.degenerate for own in fits.values()]]
    flags = [(sound[name].idxmin(), name) for name in criteria] if len(sound) > 1 else []
    notes = ["* the lowest."] if flags else []
    for name, own in fits.items():
        if codes := [found.code for found in own.diagnostics if found.code in _DOUBTS]:
            notes.append(f"Model {name} is in doubt ({listing(codes)}); see its diagnostics.")
        if own.run.chosen:
            notes.append(f"Model {name} is not at the best maximum found.")
    if any(own.spec.schema.settings.complex_sample for own in fits.values()):
        notes.append(PSEUDOLIKELIHOODS)
    formats: dict[Hashable, str] = dict.fromkeys(["llf", "entropy", *criteria], ".3f")
    formats["nobs"] = ",.10g"
    return Table(frame, "Information criteria", notes=notes, flags=flags, formats=formats)


def _check_comparable(fits: Mapping[str, Fit]) -> None:
    for name, own in fits.items():
        if not isinstance(own, Fit):
            raise ModelError(f"Only fits can be compared, but {name} is a {type(own).__name__}.")
        if own.spec.schema.has_proportions(own.nobs):
            raise ModelError(f"The likelihood of {name} cannot be compared: {PROPORTIONS}")
    (first, reference), *others = fits.items()
    for name, own in others:
        if cause := difference(reference, own):
            raise ModelError(f"The likelihoods of {first} and {name} cannot be compared: {cause}")
