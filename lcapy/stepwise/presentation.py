"""Lays out one method's results, or several side by side."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.errors import Diagnostic
from lcapy.report.table import Table
from lcapy.results import labels, omitted, unobserved
from lcapy.results.scenarios import NoDerivative
from lcapy.stepwise import contrasts, findings
from lcapy.stepwise.estimation import Analysis
from lcapy.stepwise.findings import Shift
from lcapy.stepwise.options import NAIVE, Inference, Method
from lcapy.stepwise.results import SideBySide, Stepwise
from lcapy.stepwise.structure import predictors_of

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_NAMES = {
    "modal": "modal assignment",
    "proportional": "proportional assignment",
    "pseudoclass": "{0.imputations} pseudo-class draws",
    "bch": "BCH, {0.assignment} assignment",
    "ml": "ML three-step, {0.assignment} assignment, {0.shares} shares",
    "two-step": "two-step",
    "lanza": "Lanza, Tan and Bray, {0.density} density",
    "one-step": "one-step",
}


def present(analysis: Analysis, inference: Inference) -> Stepwise:
    fit, method, level = analysis.fit, analysis.method, inference.level
    (membership,) = fit.spec.memberships
    names = pd.Index(labels.classes(fit, membership.latent), name="class")
    parameters = contrasts.parameter_table(fit, level, method.shares != "fixed")
    parts: list[Table] = []
    tests: dict[str, contrasts.Test] = {}
    pairwise, odds, gaps = None, None, list[str]()
    if fit.spec.measurements:
        means, tests, pairwise = contrasts.outcomes(fit, level, inference.adjust)
        parts = [means, pairwise]
        if any(own.varies for own in fit.spec.measurements):
            own = contrasts.parameter_table(fit, level, with_membership=False)
            parts.append(replace(own, title="Coefficients of the outcomes"))
    if membership.terms.variables or not parts:
        logits, odds = contrasts.membership_tables(fit, parameters)
        tests |= contrasts.predictor_tests(fit)
        parts.append(logits)
        if membership.terms.variables:
            effects, gaps = _effects(fit, list(membership.terms.variables))
            parts += [odds, *effects]
    wald = contrasts.wald_table(fit, tests)
    parts.insert(1, wald)
    shift = None if analysis.shift is None else _shift_table(analysis.shift, names)
    if shift is not None and (method.name == "one-step" or _has(analysis, "class_shift")):
        parts.append(shift)
    errors = None
    if analysis.errors is not None:
        errors = pd.DataFrame(analysis.errors, names, names.rename("assigned"))
    described = _NAMES[method.name].format(method) + ", inclusive" * method.inclusive
    return Stepwise(
        parts[0].frame,
        f"{_subject(analysis)}\nMethod: {described}",
        facts=[*labels.sample_facts(fit), *_outcome_counts(analysis)],
        notes=[*gaps, *_notes(analysis, inference), *map(str, analysis.findings)],
        level=level,
        parts=parts,
        diagnostics=list(analysis.findings),
        method=method.label,
        tests=wald,
        pairwise=pairwise,
        coefficients=parameters,
        odds_ratios=odds,
        error_matrix=errors,
        shift=shift,
        _structural=fit,
        _supported=unobserved.blanked(fit, parts[0]),
    )


def _effects(fit: Fit, names: list[str]) -> tuple[list[Table], list[str]]:
    """The marginal effects of the predictors that have a derivative, and notes on the rest."""
    gaps: list[str] = []
    while names:
        try:
            return [replace(fit.margins(dydx=names, kind="prior"), facts=())], gaps
        except NoDerivative as error:
            names = [name for name in names if name != error.variable]
            gaps.append(
                f"{error.variable!r} has no marginal effect, because a term jumps or is infinitely "
                "steep in it. Compare chosen values with margins(at=...)."
            )
    return [], gaps


def _outcome_counts(analysis: Analysis) -> list[tuple[str, str]]:
    fit = analysis.fit
    cases, lacking = fit.design.sample.counts.sum(), findings.missing_counts(fit)
    return [(f"With {name}", f"{cases - count:,.10g}") for name, count in lacking.items()]


def _has(analysis: Analysis, code: str) -> bool:
    return any(own.code == code for own in analysis.findings)


def _subject(analysis: Analysis) -> str:
    return "Outcomes by class" if analysis.fit.spec.measurements else "Predictors of class"


def _notes(analysis: Analysis, inference: Inference) -> list[str]:
    fit, method = analysis.fit, analysis.method
    notes = [_caution(method), _uncertainty(method, inference) or fit.covariance.note]
    if predictors_of(fit.spec.plan):
        notes.append("Each class's mean is averaged over all cases' values of the controls.")
        notes += omitted.notes(fit.spec)
    if method.refits and method.name != "one-step" and fit.spec.measurements:
        notes.append(
            "Membership is taken to be logit-linear in the outcomes, which is wrong if their "
            "variances or slopes differ between classes."
        )
    return [note for note in notes if note]


def _caution(method: Method) -> str:
    if method.name not in NAIVE:
        return "Smoothing widens the differences." if method.density == "kernel" else ""
    if not method.inclusive:
        return (
            "Classifying and analysing ignores errors of classification, so it attenuates the "
            'relation to class. Report method="bch" or "two-step".'
        )
    return "Inclusive modal assignment tends to overstate the relation." * (method.name == "modal")


def _uncertainty(method: Method, inference: Inference) -> str:
    if inference.draws is not None:
        return ""
    if method.name == "one-step":
        return "Robust standard errors, from the joint model."
    if method.name == "modal":
        return 'Robust standard errors take the assignments as known; vce="bootstrap" does not.'
    if inference.correction:
        return "Robust standard errors, which include the first step's uncertainty."
    return "Robust standard errors, which take the first step as known."


def _shift_table(shift: Shift, names: pd.Index) -> Table:
    columns: dict[Hashable, np.ndarray] = {"share_before": shift.before, "share_after": shift.after}
    columns["drift"] = shift.drift
    columns |= {f"to {name}": shift.moves[:, at] for at, name in enumerate(names)}
    notes = ["drift: the change in a class's expected members. to: where its modal members went."]
    if shift.probabilities is not None:
        notes.append(f"The largest change in an item's probability is {shift.probabilities:.3f}.")
    formats = dict.fromkeys(columns, ".3f")
    return Table(
        pd.DataFrame(columns, names), "How far the classes moved", notes=notes, formats=formats
    )


def side_by_side(analyses: list[Analysis], inference: Inference) -> SideBySide:
    """A row for each method and a column for each class, as in Bray's table."""
    results = {own.method.label: present(own, inference) for own in analyses}
    frame = pd.concat({name: own.frame for name, own in results.items()}, names=["method"])
    first = next(iter(results.values()))
    wald = pd.concat({name: own.tests.frame for name, own in results.items()}, names=["method"])
    withheld = [f"({name}) {note}" for name, own in results.items() for note in own.tests.notes]
    tests = replace(first.tests, frame=wald, notes=withheld, rows=None)
    parts = []
    for column, title in (("estimate", "Estimates"), ("std_err", "Standard errors")):
        cells: dict[tuple[Hashable, ...], dict[Hashable, float]] = {}
        for name, own in results.items():
            for key, value in own._supported[column].items():
                subject, number = _place(key)
                cells.setdefault((subject, name), {})[number] = value
        subjects = list(dict.fromkeys(subject for subject, _ in cells))
        keys = sorted(cells, key=lambda key: subjects.index(key[0]))
        wide = pd.DataFrame([cells[key] for key in keys], labels.index(keys, ["", "method"]))
        parts.append(Table(wide, f"{title}, by class", formats=dict.fromkeys(wide.columns, "#.4g")))
    found: dict[Diagnostic, list[str]] = {}
    said: dict[str, list[str]] = {}
    for analysis in analyses:
        for finding in analysis.findings:
            found.setdefault(finding, []).append(analysis.method.label)
        for note in _notes(analysis, inference):
            said.setdefault(note, []).append(analysis.method.label)

    def attributed(text: str, methods: list[str]) -> str:
        plain = len(methods) == len(results)
        return text if plain else f"({', '.join(methods)}) {text}"

    diagnostics = [replace(own, message=attributed(own.message, by)) for own, by in found.items()]
    return SideBySide(
        frame,
        _subject(analyses[0]) + ("" if first.pairwise is not None else f"\n{first.parts[0].title}"),
        facts=first.facts if len({own.nobs for own in results.values()}) == 1 else (),
        notes=[*(attributed(*own) for own in said.items()), *map(str, diagnostics)],
        level=inference.level,
        parts=[*parts, tests],
        diagnostics=diagnostics,
        results=results,
        tests=tests,
        _supported=pd.concat({name: own._supported for name, own in results.items()}),
    )


def _place(key: Hashable) -> tuple[str, Hashable]:
    """The heading and the class of a row, whether an outcome's or a predictor's."""
    assert isinstance(key, tuple)
    if len(key) == 2:
        return "_cons" if key[1] == "1" else key[1], key[0]
    return key[0] if key[2] == "" else f"{key[0]}={key[2]}", key[1]
