"""One model at several class counts, with all that helps to choose among them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from lcapy.arrays import Array
from lcapy.design.binding import Design
from lcapy.design.frames import as_frame
from lcapy.design.settings import choice
from lcapy.enumeration import bootstrap_test, candidates, table, vuong
from lcapy.enumeration.candidates import Key
from lcapy.errors import DataError, LcapyError, ModelError, listing
from lcapy.graph import ModelGraph, class_count
from lcapy.results import estimation, labels, replicates, unobserved
from lcapy.results.comparison import PSEUDOLIKELIHOODS
from lcapy.results.fit import Fit
from lcapy.results.keywords import settings_of
from lcapy.results.run import Effort, whole
from lcapy.syntax.formula import parse

_FORMS = {
    "mplus": "Mplus's form, with sandwich covariances",
    "vuong": "Vuong's form, with the inverse information",
}


def select(
    formula: str | ModelGraph,
    data: Any,
    classes: int | Iterable[int] = range(1, 7),
    blrt: int = 0,
    *,
    vlmr: str = "mplus",
    structures: str | Sequence[str] | None = None,
    latent: str | None = None,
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
) -> table.Selection:
    """Fit a model at several class counts, and tabulate criteria and tests.

    Each count is searched as `fit` would, and also from splits of the count before. One that
    fails, collapses or is not identified stays in the table with its `problem`, and cannot win.

    Parameters
    ----------
    formula : str or ModelGraph
        The model. Any class count in it is replaced.
    data : pandas or polars DataFrame
        It is never changed.
    classes : int or iterable of int
        The class counts. A single number means all from 1 to that.
    blrt : int
        Draws for the bootstrap likelihood ratio test of each count against one class fewer,
        such as 99 or 999. They keep the predictors and the pattern of missing values.
    vlmr : {"mplus", "vuong"}
        The form of the Vuong-Lo-Mendell-Rubin test: Mplus's TECH11, or Vuong's own.
    structures : "all" or list of str, optional
        Covariance structures to compare for the Gaussian responses: "equal_diagonal",
        "free_diagonal", "equal_unstructured" and "free_unstructured".
    latent : str, optional
        With several latent variables, the one whose count changes. By default all of them do.
    **keywords
        The rest are those of `fit`, but for `start`, which suits only one count. `n_jobs` spreads
        class counts and bootstrap draws, and never changes the answer.

    Returns
    -------
    Selection
        A table indexed by class count, or by (structure, classes). `[k]` gives that fit.

    Examples
    --------
    >>> import lcapy as lc
    >>> table = lc.select("A + B + C + D ~ 1", lc.datasets.load("values"), classes=[1, 2], blrt=19)
    >>> table.frame.loc[2, ["BIC", "blrt_p"]].astype(float).round(2).tolist()
    [1057.31, 0.05]
    """
    graph, frame, counts = parse(formula), as_frame(data), _counts(classes)
    draws = whole("blrt", blrt, 0, replicates.MOST_DRAWS)
    choice("vlmr", vlmr, vuong.FORMS)
    if start is not None:
        raise ModelError("start= suits one class count only. Give it to lc.fit, or raise starts=.")
    settings = settings_of(
        frame,
        freq=freq,
        weights=weights,
        cluster=cluster,
        strata=strata,
        subpop=subpop,
        group=group,
        id=id,
        invariant=invariant,
        constraints=constraints,
        missing=missing,
        na_values=na_values,
    )
    effort, kind = Effort(starts, seed, n_jobs, progress), estimation.variance_kind(vce, settings)
    needed = sorted({*counts, *(count - 1 for count in counts if count > 1)})  # for the tests
    designs = {("", k): candidates.bound(graph, k, latent, frame, settings) for k in needed}
    first = _first_of(Design, [designs["", count] for count in counts])
    if first.sample.nobs < 2 or first.spec.schema.has_proportions(first.sample.nobs):
        raise DataError(
            f"The criteria and tests need the number of cases, which is {first.sample.nobs:.3g} "
            "here. If freq= holds proportions, multiply them by the size of the sample."
        )
    if draws:
        replicates.check_drawable(first, "blrt")
    if structures is not None:
        graphs = {
            n: candidates.structured(first, n) for n in candidates.structure_names(structures)
        }
        designs = {
            (name, count): candidates.bound(own, count, latent, frame, settings)
            for name, own in graphs.items()
            for count in needed
        }
    analytic = estimation.variance_kind(None, settings) if kind == "bootstrap" else kind
    fits = candidates.fit_all(designs, analytic, effort)
    shown = [key for key in fits if key[1] in counts]
    if kind == "bootstrap":  # from this process, since a worker's warnings never reach the user
        fits |= {key: candidates.bootstrapped(fits[key]) for key in shown}
    result = _Comparison(fits, vlmr, draws, effort).table(shown)
    estimation.warn(first.findings)
    return result


def _counts(classes: object) -> list[int]:
    if isinstance(classes, Integral):
        return list(range(1, class_count(classes) + 1))
    counts = {class_count(own) for own in classes} if isinstance(classes, Iterable) else set()
    if not counts:
        raise ModelError(f"classes= takes class counts such as range(1, 7), not {classes!r}.")
    return sorted(counts)


def _first_of(kind: type, outcomes: Sequence[Any]) -> Any:
    """The first outcome that is no error. A fault that every count shares is the call's own."""
    for outcome in outcomes:
        if isinstance(outcome, kind):
            return outcome
    raise outcomes[0]


class _Comparison:
    """Builds the rows, and gathers the notes that explain their gaps."""

    def __init__(
        self, fits: Mapping[Key, Fit | LcapyError], form: str, draws: int, effort: Effort
    ) -> None:
        self.fits, self.form, self.draws, self.effort = fits, form, draws, effort
        self.remarks: dict[str, list[str]] = {}
        self.ratios: dict[Hashable, Array] = {}

    def table(self, keys: list[Key]) -> table.Selection:
        first = _first_of(Fit, [self.fits[key] for key in keys])
        if keys[0][0]:
            index = labels.index(keys, ["structure", "classes"])
        else:
            index = labels.index([key[1:] for key in keys], ["classes"])
        rows = [self.row(key, first) for key in keys]
        frame = table.tabulate(rows, index, [self.repeats(key) for key in keys])
        notes = [
            "* marks each criterion's best row. The Bayes factor sets a row against the next, and "
            "the tests set it against one class fewer.",
            f"VLMR and LMR are in {_FORMS[self.form]}.",
            *[PSEUDOLIKELIHOODS] * first.spec.schema.settings.complex_sample,
            *(f"Classes {listing(rows, 12)}: {text}" for text, rows in self.remarks.items()),
            *map(str, first.design.findings),
        ]
        return table.present(
            frame,
            facts=labels.sample_facts(first),
            notes=notes,
            outcomes={_label(key): self.fits[key] for key in keys},
            blrt_ratios=self.ratios,
        )

    def remark(self, key: Key, text: str) -> None:
        self.remarks.setdefault(text, []).append(f"{key[1]} ({key[0]})" if key[0] else str(key[1]))

    def row(self, key: Key, first: Fit) -> dict[str, Any]:
        fit = self.fits[key]
        if isinstance(fit, LcapyError):
            self.remark(key, str(fit))
            return {"problem": "failed"}
        if fit.run.degenerate:
            self.remark(key, "A variance collapsed from every start, so there is no maximum.")
            return {"n_params": fit.n_params, "problem": "collapsed"}
        values, reason = table.describe(fit)
        if reason and not np.isnan(values["df"]):
            self.remark(key, reason)
        if values.get("hits", 2) < 2:
            self.remark(key, "The best maximum was not replicated. Raise starts=.")
        for finding in fit.run.findings:
            if finding not in fit.design.findings:  # those on the data are given once
                self.remark(key, str(finding))
        if any(own.llf > fit.llf + 1e-3 for own in candidates.simpler(self.fits, key)):
            self.remark(key, "A simpler structure fits better, so this is only a local maximum.")
        if self.repeats(key):
            self.remark(key, "It is the same model as a row above, which has their model_prob.")
        problem = _problem(fit)
        if not np.array_equal(fit.design.sample.rows, first.design.sample.rows):
            problem = "other rows"
        tests = self.tests(key, fit) if key[1] > 1 else {}
        return {**values, **tests, "problem": problem}

    def repeats(self, key: Key) -> bool:
        """Whether the structure adds nothing to a simpler one, as with one class."""
        fit, simpler = self.fits[key], candidates.simpler(self.fits, key)
        return isinstance(fit, Fit) and any(own.n_params == fit.n_params for own in simpler)

    def tests(self, key: Key, fit: Fit) -> dict[str, float]:
        null = self.fits[key[0], key[1] - 1]
        if isinstance(null, LcapyError) or null.run.degenerate:
            self.remark(key, "There is no fit with one class fewer to test against.")
            return {}
        ratio = 2 * (fit.llf - null.llf)
        if ratio < -1e-3:
            self.remark(key, "One class fewer fits better, through constraints or a collapse.")
            return {}
        if fit.n_params <= null.n_params or not candidates.same_cases(null, fit):
            self.remark(key, "The model with one class fewer is not nested in it, so has no test.")
            return {}
        found = {"LR": max(ratio, 0.0)}
        if _problem(fit) or _problem(null):
            self.remark(key, "VLMR and LMR need two converged, identified models.")
        elif vuong.too_few_clusters(null, fit):
            self.remark(
                key, "There are too few clusters for VLMR and LMR to test so many parameters."
            )
        else:
            test = vuong.vlmr(null, fit, self.form)
            found |= {"vlmr_p": test.p, "lmr_p": test.adjusted_p}
        if self.draws:
            drawn = bootstrap_test.drawn_ratios(null, fit, self.draws, self.effort)
            usable = self.ratios[_label(key)] = drawn[~np.isnan(drawn)]
            found |= {"blrt_p": float(replicates.p_value(ratio, usable)), "blrt_draws": len(usable)}
            if len(usable) < self.draws:
                self.remark(key, "Bootstrap draws in which a model collapsed were left out.")
        return found


def _label(key: Key) -> Hashable:
    return key if key[0] else key[1]


def _problem(fit: Fit) -> str:
    if not unobserved.otherwise_identified(fit.covariance.geometry):
        return "not identified"
    return "" if fit.converged else "not converged"
