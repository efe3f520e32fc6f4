"""The main job: from a formula and a frame to a fit."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lcapy.arrays import Array
from lcapy.design import settings as options
from lcapy.design.binding import Design, bind
from lcapy.design.frames import as_frame
from lcapy.design.settings import Settings
from lcapy.engine import search, threads
from lcapy.engine.expectation import log_joint
from lcapy.engine.newton import Solution
from lcapy.engine.problem import Problem
from lcapy.errors import DataError, Diagnostic, LcapyWarning, ModelError
from lcapy.graph import ModelGraph
from lcapy.inference import identification, sandwich
from lcapy.results import diagnostics, group_search, ordering, starting, unobserved
from lcapy.results.fit import Fit
from lcapy.results.keywords import settings_of
from lcapy.results.run import Effort, Progress, Run, in_parallel
from lcapy.syntax.formula import parse

VCES = ("oim", "opg", "robust", "bootstrap")
_PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]


def fit(
    formula: str | ModelGraph,
    data: Any,
    *,
    classes: int | None = None,
    freq: str | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    subpop: str | None = None,
    vce: str | None = None,
    constraints: Sequence[str] | str | None = None,
    missing: str = "available",
    na_values: Any = None,
    group: str | None = None,
    id: str | None = None,
    invariant: str | Sequence[str] | None = None,
    starts: int | None = None,
    start: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Fit:
    """Fit a latent class or finite mixture model by maximum likelihood.

    Parameters
    ----------
    formula : str or ModelGraph
        The model, such as ``"y1..y6 ~ 1 | C(3); C ~ age"``.
    data : pandas or polars DataFrame
        It is never changed.
    classes : int, optional
        Stands for ``| C(classes)``.
    freq : str, optional
        A column of case counts. Fractions are allowed.
    weights, cluster, strata, subpop : str, optional
        Columns of a survey design. Weights are rescaled to sum to the number of cases, clusters
        are nested in strata, and `subpop` is nonzero in the rows to fit.
    vce : {"oim", "opg", "robust", "bootstrap"}, optional
        The default is the observed information, or "robust" with a survey design.
    constraints : list of str, optional
        Linear equations in parameter names or probabilities, such as ``"A[1] = A[2]"`` or
        ``"P(A=1)[3] = 0"``.
    missing : {"available", "listwise"}
        By default a missing response drops out of its row's likelihood, and the row stays.
    na_values : list or dict, optional
        Codes that mean missing, for all of the model's columns or by column.
    group : str, optional
        A column of known groups.
    id : str, optional
        A column of persons. All of a person's rows share one class.
    invariant : str, optional
        What is held equal, joined by ``+``: "measurement" and "shares" across groups, "waves"
        and "transitions" across latent variables, or "none". With `group`, the default is
        "measurement".
    starts : int, optional
        The number of random starts. The default is 32 to 128 by size, and more until two agree.
    start : "stata", dict, Fit or array, optional
        Run this one start instead, or as well if `starts` is given: Stata's default, values by
        parameter name, another fit's values, or each row's class (from 1) or class
        probabilities. Run alone, it also decides the order of the classes.
    seed : int
        The same seed gives the same fit.
    n_jobs : int, optional
        Spread batches of 128 starts, and bootstrap draws, over joblib's workers.
    progress : bool
        Whether a long fit shows a progress bar.

    Examples
    --------
    >>> import lcapy as lc
    >>> result = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> result.lcprob().frame["estimate"].round(3).tolist()
    [0.721, 0.279]
    """
    graph, frame = parse(formula, classes), as_frame(data)
    columns = {"freq": freq, "weights": weights, "cluster": cluster, "strata": strata}
    columns |= {"subpop": subpop, "group": group, "id": id}
    settings = settings_of(
        frame,
        invariant=invariant,
        constraints=constraints,
        missing=missing,
        na_values=na_values,
        **columns,
    )
    effort, kind = Effort(starts, seed, n_jobs, progress), variance_kind(vce, settings)
    result = estimate(bind(graph, frame, settings), kind, effort, start)
    warn(result.diagnostics)
    return result


def variance_kind(vce: str | None, settings: Settings) -> str:
    if vce is None:
        return "robust" if settings.complex_sample else "oim"
    if options.choice("vce", vce, VCES) in ("oim", "opg") and settings.complex_sample:
        raise ModelError(
            f'vce="{vce}" is wrong with weights=, cluster= or strata=. Use "robust" or '
            '"bootstrap", '
            "or freq= if the weights are counts."
        )
    return vce


def estimate(
    design: Design, vce: str, effort: Effort, start: Any = None, extra: Array | None = None
) -> Fit:
    """Search, and give the fit at the best maximum, without warning.

    `extra` are further starts (S, parameters) that race with the random ones.
    """
    with threads.numerics(), Progress(effort.progress, "Searching", "steps") as tick:
        _check_possible(design)
        given = None if start is None else starting.starting_values(design, start)
        if given is not None and effort.starts is None:
            found = search.from_start(design.problem, given, tick)
            origin = "stata" if isinstance(start, str) else "given"
        else:
            mapper = (
                None
                if effort.n_jobs in (None, 1)
                else functools.partial(in_parallel, n_jobs=effort.n_jobs)
            )
            ordered = any(len(sets) > 1 for sets in design.spec.interchangeable.values())

            def searcher(problem: Problem, more: Array | None) -> search.Search:
                return search.search(
                    problem, effort.starts, effort.seed, more, ordered, mapper, tick
                )

            narrow = starting.for_narrow_classes(design, searcher, effort.seed)
            seeds = [own for own in (given, extra, narrow) if own is not None]
            found = group_search.search_groups(
                design, searcher, np.vstack(seeds) if seeds else None
            )
            origin = "random"
        best = search.Maximum(found.solution.theta, found.solution.llf, found.hits)
        run = Run(
            effort,
            origin,
            found.starts,
            (best, *found.others),
            found.stopped,
            found.collapsed,
            found.degenerate,
            findings=design.findings,
        )
        result = conclude(design, found.solution, vce, run)
    if origin == "given" and starting.restates(design, start):
        for latent, order in ordering.stated_orders(start.spec).items():
            result = result.reorder((np.argsort(order) + 1).tolist(), latent=latent)
    return result


def conclude(design: Design, solution: Solution, vce: str, run: Run) -> Fit:
    """The fit at a solution, with its covariance and its classes in their usual order."""
    with threads.numerics():
        geometry = identification.examine(design, solution)
        run = diagnostics.with_tightness(run, solution)
        if run.degenerate:
            geometry = geometry.withheld()
        kind = variance_kind(None, design.spec.schema.settings) if vce == "bootstrap" else vce
        covariance = sandwich.covariance(design, solution.theta, geometry, kind)
        spec = ordering.by_share(design, solution.theta) if run.start == "random" else design.spec
    nobs = design.sample.nobs
    nobs = round(nobs) if abs(nobs - round(nobs)) < 1e-9 * nobs else nobs
    converged = solution.converged and not run.degenerate
    result = Fit(spec, solution.theta, covariance, solution.llf, nobs, converged, run, design)
    result = result.bootstrap() if vce == "bootstrap" else result
    with threads.numerics():
        return unobserved.withhold(result)


def _check_possible(design: Design) -> None:
    """Refuse constraints that leave a variance at zero, or some rows impossible in every class."""
    problem, probabilities = design.problem, design.spec.constraints.simplex >= 0
    low = ~probabilities & (problem.initial < 1e-14)
    if low.any() and design.spec.relative()[low].any():
        raise ModelError("The constraints leave no positive variances. Fix each one above zero.")
    zeros = probabilities & (problem.initial == 0)
    if zeros.any():
        exact, nearly = (
            log_joint(problem.model, np.where(zeros, tiny, problem.initial)).max(axis=0)
            for tiny in (0, 1e-200)
        )
        if (impossible := nearly > exact + 1).any():
            first = design.sample.rows[impossible[design.sample.row_unit].argmax()]
            raise DataError(
                f"The constraints give {design.sample.counts[impossible].sum():g} case(s) a "
                f"probability of zero in every class, the first at index "
                f"{design.sample.frame.index[first]!r}. Free a probability that is fixed at 0 or 1."
            )


def warn(findings: Sequence[Diagnostic]) -> None:
    """Give the findings that put conclusions in doubt as warnings, at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    for finding in findings:
        if finding.warns:
            warnings.warn(str(finding), LcapyWarning, stacklevel=level)
