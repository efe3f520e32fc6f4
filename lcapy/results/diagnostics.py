"""What is worth knowing about a fit before its numbers are published."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lcapy.design.constraints import probability_names
from lcapy.errors import Diagnostic, listing
from lcapy.inference.covariance import BOUNDARY, NOT_IDENTIFIED
from lcapy.results import goodness, labels, marginals

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_FEW_CASES, _TOO_FEW_CASES = 10, 5


def diagnose(fit: Fit) -> tuple[Diagnostic, ...]:
    if fit.run.degenerate:
        message = (
            f"A class's variance collapsed onto a few values from all {fit.run.collapsed} starts, "
            "so the likelihood has no maximum and these are not estimates. Use fewer classes, "
            "equal=variances, or a discrete family for responses with many ties."
        )
        return (*fit.run.findings, Diagnostic("degenerate", message))
    with np.errstate(all="ignore"):
        checks = _search(fit), _identification(fit), _boundaries(fit), _sparse(fit), _sizes(fit)
        return (*fit.run.findings, *(finding for check in checks for finding in check))


def _search(fit: Fit) -> Iterator[Diagnostic]:
    run = fit.run
    if not fit.converged:
        yield Diagnostic(
            "not_converged",
            "The gradient is not zero at these estimates, so they are not a maximum. Try more "
            "starts, fewer classes or a simpler model.",
        )
    if run.start == "random" and np.prod(fit.spec.shape) > 1 and run.hits < 2 and not run.chosen:
        how = "only one" if run.hits else "none"
        helped = "" if run.hits else " (the local search found it)"
        yield Diagnostic(
            "not_replicated",
            f"The best maximum was reached by {how} of {run.starts} random starts{helped}, so a "
            f"better one may exist. Try starts={max(5 * run.starts, 100)}, or fewer classes.",
        )


def _identification(fit: Fit) -> Iterator[Diagnostic]:
    geometry = fit.covariance.geometry
    if geometry.identified:
        return
    names = fit.params.index[fit.estimates.status == NOT_IDENTIFIED]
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


def _boundaries(fit: Fit) -> Iterator[Diagnostic]:
    spec, geometry = fit.spec, fit.covariance.geometry
    if not geometry.boundary.shape[1]:
        return
    lifted = np.asarray(abs(geometry.boundary).sum(axis=1)).ravel() > 0
    zeros = [
        name
        for name, (_, position) in probability_names(spec.parameters).items()
        if position is not None and lifted[position] and fit.theta[position] < 1e-7
    ]
    infinite = [
        parameter
        for parameter, status in zip(spec.parameters.all, fit.estimates.status, strict=True)
        if status == BOUNDARY
        and spec.constraints.simplex[spec.components[parameter.component].start] < 0
    ]
    slopes = [own for own in infinite if own.label.kind == "coef" and own.label.term != "1"]
    if slopes:
        terms: dict[str, dict[str, None]] = {}
        for own in slopes:
            terms.setdefault(own.label.response, {})[own.label.term] = None
        causes = "; ".join(f"{listing(own)} predicts {name}" for name, own in terms.items())
        yield Diagnostic(
            "separation",
            f"In some rows, {causes} perfectly. So {listing(own.name for own in slopes)} would "
            "grow without limit, and has no standard error or Wald test. Merge the term's levels "
            "or drop it, or test it with lc.lrtest.",
        )
    separated = {own.component for own in slopes}
    others = [own.name for own in infinite if own.component not in separated]
    if zeros or others:
        parts = [listing((f"{name} = 0" for name in zeros), 12)] if zeros else []
        parts += [f"{listing(others)} without limit"] if others else []
        yield Diagnostic(
            "boundary",
            f"Some estimates lie at a boundary (the class is in brackets): {'; '.join(parts)}. "
            "They have no standard errors, and the other standard errors treat them as known. "
            "Report them as such, or fix them with constraints=.",
            warns=False,
        )


def _sparse(fit: Fit) -> Iterator[Diagnostic]:
    cells = goodness.table_cells(fit.spec)
    if cells is not None and goodness.is_sparse(fit):
        size = f"{cells:,}" if cells < 10**15 else f"about 10^{round(math.log10(cells))}"
        yield Diagnostic(
            "sparse_table",
            f"The table of responses has {size} cells for {fit.nobs:,.10g} cases, so G2 is not "
            "chi-squared and has no p-value. Use the information criteria, or fit.residuals().",
            warns=False,
        )


def _sizes(fit: Fit) -> Iterator[Diagnostic]:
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
