"""The distinct local maxima that a search met, and the fit at any of them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from lcapy.design.binding import Design
from lcapy.engine import search, threads
from lcapy.engine.collapse import is_collapsed
from lcapy.engine.expectation import Workspace
from lcapy.engine.problem import Problem
from lcapy.engine.search import Maximum
from lcapy.results import averages, labels, marginals, ordering
from lcapy.results.run import whole

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_MOST = 30


class Maxima(NamedTuple):
    frame: pd.DataFrame
    points: list[Maximum]


def converge(fit: Fit) -> Maxima:
    """Take the search's rough maxima to full precision, which only their table needs."""
    problem, points = _searched(fit).problem, list(fit.run.maxima[:_MOST])
    with threads.numerics():
        if len(points) > 1:
            points[1:] = _finished(problem, points[1:], points[0].llf)
        rows = [{"llf": own.llf, "hits": own.hits, **_shares(fit, own)} for own in points]
    return Maxima(pd.DataFrame(rows).rename_axis("maximum"), points)


def _finished(problem: Problem, rough: list[Maximum], best: float) -> list[Maximum]:
    """EM can stall on a ridge, so only Newton's method tells which points are the same."""
    workspace, exact = Workspace(problem.model), []
    for own in search.distinct(problem, rough, workspace):
        solution = search.polish(problem, own.theta, workspace)
        other = abs(solution.llf - best) > search.SAME
        if other and not is_collapsed(workspace, solution.theta, problem.fixed):
            exact.append(Maximum(solution.theta, solution.llf, own.hits))
    merged: list[Maximum] = []
    for own in sorted(exact, key=lambda own: -own.llf):
        if merged and merged[-1].llf - own.llf < search.SAME:
            merged[-1] = merged[-1]._replace(hits=merged[-1].hits + own.hits)
        else:
            merged.append(own)
    return merged


def _searched(fit: Fit) -> Design:
    """The design before any renumbering. For a loaded fit, `design` gives the refusal."""
    return fit.bound or fit.design


def _shares(fit: Fit, point: Maximum) -> dict[str, float]:
    design = _searched(fit)
    spec = ordering.by_share(design, point.theta) if fit.run.start == "random" else design.spec
    found: dict[str, float] = {}
    for group, prefix in labels.groups(spec):
        rows = marginals.share_rows(fit, group)
        for latent in spec.latents:
            head = "_".join(["share", *map(str, prefix), *([latent] * (len(spec.latents) > 1))])
            shares = averages.share_values(spec, point.theta, rows, group, [latent])
            found |= {f"{head}_{at + 1}": float(share) for at, share in enumerate(shares)}
    return found


def at_maximum(fit: Fit, index: int) -> Fit:
    """The fit at row `index` of `fit.maxima`, where 0 is the best.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("glucose + insulin + sspg ~ 1 | C(4)", lc.datasets.load("diabetes"))
    >>> fit.at_maximum(1).llf < fit.llf
    True
    """
    from lcapy.results.estimation import conclude, warn

    points = fit._maxima.points
    index = whole("The index of a maximum", index, 0, len(points) - 1)
    if index == fit.run.chosen:
        return fit
    design = _searched(fit)
    with threads.numerics():
        problem = design.problem
        solution = search.polish(problem, points[index].theta, Workspace(problem.model))
    other = conclude(design, solution, fit.covariance.kind, replace(fit.run, chosen=index))
    spec = other.spec
    for own in fit.spec.memberships:
        spec = spec.with_base(own.latent, own.base)
    other = replace(other, spec=spec, term_labels=fit.term_labels, level=fit.level)
    warn([finding for finding in other.diagnostics if finding not in fit.run.findings])
    return other
