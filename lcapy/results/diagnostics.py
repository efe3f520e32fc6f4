"""What is worth knowing about a fit before its numbers are published."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lcapy.engine.collapse import is_collapsed
from lcapy.engine.expectation import Workspace
from lcapy.engine.newton import Solution
from lcapy.errors import Diagnostic, listing
from lcapy.inference.covariance import NOT_IDENTIFIED
from lcapy.results import boundaries, goodness, labels, marginals, unobserved
from lcapy.results.run import Run

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_FEW_CASES, _TOO_FEW_CASES = 10, 5
_AGAINST_COLLAPSE = (
    "Use fewer classes, equal=variances, or a discrete family for responses with many ties."
)
_TIGHT_CLASS = Diagnostic(
    "tight_class",
    "A small class has under 1% of the classes' average variance in a response. A search can find "
    "such a class by chance, so compare the lower maxima in fit.maxima, or equal=variances.",
)


def diagnose(fit: Fit) -> tuple[Diagnostic, ...]:
    if fit.run.degenerate:
        return (*fit.run.findings, _degenerate(fit))
    checks = _search, _identification, boundaries.findings, _sparse, _sizes
    with np.errstate(all="ignore"):
        return (*fit.run.findings, *(finding for check in checks for finding in check(fit)))


def _degenerate(fit: Fit) -> Diagnostic:
    exact = "a response that other responses or its predictors determine exactly"
    if math.prod(fit.spec.shape) == 1:
        cause, remedy = "A variance is zero", f"Look for {exact}."
    else:
        cause = (
            f"A class's variance collapsed onto a few values from all {fit.run.collapsed} starts"
        )
        remedy = f"{_AGAINST_COLLAPSE} Look also for an extreme outlier, or {exact}."
    return Diagnostic(
        "degenerate",
        f"{cause}, so the likelihood has no maximum and these are not estimates. {remedy}",
    )


def with_tightness(run: Run, solution: Solution) -> Run:
    """`run`, with a finding if a class is close to collapse. Only the rows can show that."""
    findings = tuple(own for own in run.findings if own != _TIGHT_CLASS)
    model, fixed = solution.problem.model, solution.problem.fixed
    near = not run.degenerate and is_collapsed(Workspace(model), solution.theta, fixed, margin=3)
    return replace(run, findings=findings + (_TIGHT_CLASS,) * near)


def _search(fit: Fit) -> Iterator[Diagnostic]:
    run = fit.run
    if not fit.converged:
        yield Diagnostic(
            "not_converged",
            "The gradient is not zero at these estimates, so they are not a maximum. Try more "
            "starts, fewer classes or a simpler model.",
        )
    if run.start == "random" and math.prod(fit.spec.shape) > 1 and run.hits < 2 and not run.chosen:
        how = "only one" if run.hits else "none"
        helped = "" if run.hits else " (the local search found it)"
        yield Diagnostic(
            "not_replicated",
            f"The best maximum was reached by {how} of {run.starts} random starts{helped}, so a "
            f"better one may exist. Try starts={max(5 * run.starts, 100)}, or fewer classes.",
        )


def _identification(fit: Fit) -> Iterator[Diagnostic]:
    geometry = fit.covariance.geometry
    withheld = np.flatnonzero(fit.estimates.status == NOT_IDENTIFIED)
    names = [fit.spec.parameters.names[at] for at in withheld]
    if geometry.identified:
        if names and fit.covariance.kind == "robust":
            yield Diagnostic(
                "few_clusters",
                f"{listing(names)} have no robust standard errors, because one cluster or case "
                "alone determines each. Drop terms that single out a cluster or case.",
            )
        return
    if unobserved.otherwise_identified(geometry):  # that has its own finding
        return
    if fit.run.collapsed > fit.run.starts / 2:
        yield Diagnostic(
            "degenerate",
            f"A class's variance collapsed onto a few values from {fit.run.collapsed} of "
            f"{fit.run.starts} starts, and the fit that is left is not identified. "
            f"{_AGAINST_COLLAPSE}",
        )
    if geometry.rank < geometry.count:
        cause = f"The data determine only {geometry.rank} of the {geometry.count} free parameters"
        remedy = "Use fewer classes, more responses, or constraints"
    else:
        cause = f"The {fit.covariance.kind} covariance matrix is singular"
        other = "" if fit.covariance.kind == "oim" else 'vce="oim", '
        remedy = f"Try {other}fewer classes or constraints"
    yield Diagnostic(
        "not_identified",
        f"{cause}, so other values fit equally well. The log likelihood stands, but "
        f"{listing(names) or 'some combinations'} have no standard errors and must not be "
        f"interpreted. {remedy}.",
    )


def _sparse(fit: Fit) -> Iterator[Diagnostic]:
    if goodness.is_sparse(fit):
        cells = goodness.table_cells(fit.spec) or 0
        size = f"{cells:,}" if cells < 10**15 else f"about 10^{round(math.log10(cells))}"
        yield Diagnostic(
            "sparse_table",
            f"The table of responses has {size} cells for {fit.nobs:,.10g} cases, so G2 is not "
            "chi-squared and has no p-value. Use the information criteria, or fit.residuals().",
            warns=False,
        )


def _sizes(fit: Fit) -> Iterator[Diagnostic]:
    if fit.spec.schema.has_proportions(fit.nobs):
        return
    for latent in fit.spec.latents:
        sizes = marginals.class_sizes(fit, latent)
        small = np.flatnonzero(sizes < min(_FEW_CASES, 0.1 * fit.nobs))
        if len(small):
            names = labels.classes(fit, latent)
            listed = listing(f"class {names[at]} of {latent} holds {sizes[at]:.1f}" for at in small)
            yield Diagnostic(
                "small_class",
                f"Few cases support some estimates: {listed}. Check them for outliers, or use "
                "fewer classes.",
                warns=bool(sizes.min() < _TOO_FEW_CASES),
            )
