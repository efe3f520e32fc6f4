"""The distinct local maxima that a search met, and the fit at any of them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from lcapy.engine import search, threads
from lcapy.engine.expectation import Workspace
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
    assert fit.design and fit.bound
    problem, points = fit.bound.problem, list(fit.run.maxima[:_MOST])
    with threads.numerics():
        if len(points) > 1:
            rest = search.distinct(problem, points[1:], Workspace(problem.model))
            points[1:] = [own for own in rest if abs(own.llf - points[0].llf) > search.SAME]
        rows = [{"llf": own.llf, "hits": own.hits, **_shares(fit, own)} for own in points]
    return Maxima(pd.DataFrame(rows).rename_axis("maximum"), points)


def _shares(fit: Fit, point: Maximum) -> dict[str, float]:
    assert fit.bound
    spec = (
        ordering.by_share(fit.bound, point.theta) if fit.run.start == "random" else fit.bound.spec
    )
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
    assert fit.bound
    with threads.numerics():
        problem = fit.bound.problem
        solution = search.polish(problem, points[index].theta, Workspace(problem.model))
    other = conclude(fit.bound, solution, fit.covariance.kind, replace(fit.run, chosen=index))
    other = replace(other, term_labels=fit.term_labels)
    warn([finding for finding in other.diagnostics if finding not in fit.run.findings])
    return other
