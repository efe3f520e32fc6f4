"""Fit a pasted Stata command."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from lcapy.design.frames import as_frame
from lcapy.design.settings import constraint_texts
from lcapy.engine.search import SAME
from lcapy.errors import LcapyWarning, ModelError
from lcapy.pasted.keywords import checked, equivalent_call, merged
from lcapy.pasted.stata_data import StataData
from lcapy.pasted.stata_groups import group_keywords
from lcapy.results import estimation
from lcapy.results.fit import Fit
from lcapy.syntax.stata import Translation, translate

_REPRODUCIBLE_STARTS = ("factor", "classid", "classpr")
_USUAL_STARTS = 64  # fewer draws than this would weaken the default search


def stata(command: str, data: Any, **keywords: Any) -> Fit:
    """Fit a `gsem` or `fmm` command, or one of the estimators that `fmm` takes.

    This searches as `fit` does, and also runs Stata's one start. If both reach the same maximum,
    the classes are in Stata's order. If Stata's is lower, `notes` gives both log likelihoods.

    Parameters
    ----------
    command : str
        As in a do-file or a log, with any `svyset` or `stset` before it.
    data : pandas or polars DataFrame
        It is never changed. `read` keeps the codes behind a Stata file's value labels.
    **keywords
        Those of `fit`. ``start="stata"`` runs Stata's start alone, and `constraints` add to the
        command's. Any other that contradicts the command is an error.

    Returns
    -------
    Fit
        Its `graph` is the equivalent formula.

    Examples
    --------
    >>> import lcapy as lc
    >>> data = lc.datasets.load("diabetes")
    >>> fit = lc.stata("gsem (glucose insulin sspg <- ), lclass(C 2)", data)
    >>> round(fit.llf, 3), fit.graph
    (-1702.554, glucose + insulin + sspg ~ 1 | C(2), family=gaussian)
    """
    frame = as_frame(data)
    said = translate(command, list(frame.columns))
    seen = StataData(said, frame, _keywords(said, checked(keywords)))
    options = seen.keywords | group_keywords(seen)
    result = _search(seen, options)
    if options.get("vce") == "bootstrap":
        stated = {"draws": said.bootstrap_reps, "seed": said.bootstrap_seed}
        result = result.bootstrap(**merged(stated, {}, "the command"))
    for latent, base in zip(said.graph.latents, said.base_classes, strict=True):
        if base != 1:
            result = result.reorder(base=base, latent=latent.name)
    terms = {own.label.term for own in result.spec.parameters.all if own.label.kind == "coef"}
    call = equivalent_call(options, "fit.design.sample.frame" if seen.notes else "data")
    notes = [*result.notes, call, *seen.notes, *said.notes]
    if "weights" in options and not said.survey:
        notes.append("Weights are rescaled to sum to n, so the log pseudolikelihood is rescaled.")
    result = replace(
        result,
        term_labels={term: said.stata_term(term) for term in sorted(terms)},
        notes=tuple(notes),
    )
    if said.level is not None:
        result = replace(result, level=said.level / 100)
    estimation.warn(result.diagnostics)
    return result


def _keywords(said: Translation, keywords: dict[str, Any]) -> dict[str, Any]:
    stated = {key: getattr(said, key) for key in ("freq", "weights", "cluster", "strata", "group")}
    stated |= {"vce": said.vce, "missing": "listwise" if said.listwise else None}
    if said.start is not None:
        if "start" in keywords and not _is_statas(keywords["start"]):
            raise ModelError("start= conflicts with the command's startvalues(). Keep one.")
        stated["seed"] = said.start.seed
        if (said.start.draws or 0) > _USUAL_STARTS:
            stated["starts"] = said.start.draws
    found = merged(stated, keywords, "the command")
    if constraints := [*said.constraints, *constraint_texts(keywords.get("constraints"))]:
        found["constraints"] = constraints
    return found


def _is_statas(start: Any) -> bool:
    return isinstance(start, str) and start == "stata"


def _statas_start(seen: StataData) -> Any:
    """The start that Stata runs for this command, or None if it cannot be reproduced."""
    start = seen.said.start
    if start is None or start.method == "factor":
        return "stata"
    if start.method not in _REPRODUCIBLE_STARTS:
        return None
    return np.column_stack([seen.numbers(name) for name in start.columns])


def _search(seen: StataData, options: dict[str, Any]) -> Fit:
    start, options = _statas_start(seen), dict(options)
    unknown = f"startvalues({seen.said.start and seen.said.start.method}) cannot be reproduced"
    if _is_statas(options.get("start")):
        if start is None:
            raise ModelError(f'{unknown}. Drop it, or drop start="stata".')
        options["start"] = start
    if options.get("vce") == "bootstrap":  # drawn once, for the fit that is kept
        del options["vce"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LcapyWarning)  # the fit that is kept gives its own
        best = estimation.fit(seen.graph, seen.frame, **options)
    if "start" in options or math.prod(best.spec.shape) == 1:
        return best
    if start is None:
        return _noted(best, f"{unknown}, so lcapy ran its own search and numbered the classes.")
    return _beside_statas(best, start)


def _beside_statas(best: Fit, start: Any) -> Fit:
    """The search's fit, in Stata's class order if Stata's start reaches it."""
    assert best.bound is not None
    design, vce, effort = best.bound, best.covariance.kind, best.run.effort
    theirs = estimation.estimate(design, vce, replace(effort, starts=None), start)
    if theirs.run.degenerate:
        return _noted(
            best, "From Stata's start a variance collapses, so Stata's output may differ."
        )
    if best.run.degenerate or theirs.llf > best.llf + SAME:
        best = estimation.estimate(design, vce, effort, extra=theirs.theta[None])
    if theirs.llf < best.llf - SAME:
        return _noted(
            best,
            f"Stata's start ends at a lower maximum, {theirs.llf:.8g}, than this one, "
            f'{best.llf:.8g}. To get Stata\'s, pass start="stata".',
        )
    if best.converged and not theirs.converged:
        return _noted(best, "Stata's start does not converge, so its class order is not kept.")
    return _noted(
        replace(theirs, run=best.run),
        "Stata's start reaches this maximum too, and the classes are in its order.",
    )


def _noted(fit: Fit, note: str) -> Fit:
    return replace(fit, notes=(*fit.notes, note))
