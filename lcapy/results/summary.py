"""The estimation tables in Stata's layout, and the overview that a bare fit shows."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.design.components.base import Label
from lcapy.design.components.membership import Membership
from lcapy.design.components.regressed import Predicted
from lcapy.design.equalities import is_shared
from lcapy.design.parameters import Parameter
from lcapy.errors import ModelError, listing
from lcapy.report.table import Table
from lcapy.results import coefficients, labels, marginals
from lcapy.results.tables import remarks

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_SE_LABELS = {"oim": "", "opg": "OPG", "robust": "Robust", "bootstrap": "Bootstrap"}
_MEMBERSHIP_RATIO = "Odds ratio"


def summary(fit: Fit, level: float = 0.95, eform: bool = False) -> Table:
    """All estimates: the membership model, then a table for each class, as `gsem` prints them.

    Parameters
    ----------
    level : float
        The confidence level.
    eform : bool
        Show coefficients as odds, rate, hazard or time ratios, where their family has such.

    Returns
    -------
    Table
        Its `frame` is indexed by parameter name.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("LIEEXAM..COPYEXAM ~ 1 | C(2)", lc.datasets.load("cheating"))
    >>> round(float(fit.summary(eform=True).frame.loc["C~1[2]", "estimate"]), 4)
    0.1913
    """
    frame, parameters = coefficients.frame(fit, level), fit.spec.parameters.all
    ratios = [_ratio(fit, own) if eform else None for own in parameters]
    if eform and not any(ratios):
        raise ModelError("eform=True needs a logit or log link, and this model has none.")
    if eform:
        rows, limits = (
            np.array([ratio is not None for ratio in ratios]),
            ["estimate", "ci_low", "ci_high"],
        )
        with np.errstate(over="ignore"):
            frame.loc[rows, limits] = np.exp(frame.loc[rows, limits])
        frame.loc[rows, "std_err"] *= frame.loc[rows, "estimate"]

    def section(at: int) -> Hashable:
        own = parameters[at]
        component = fit.spec.components[own.component]
        number = None if isinstance(component, Membership) else own.class_
        return own.group, component.latent, number, ratios[at] if own.label.kind == "coef" else None

    sections: dict[Hashable, list[int]] = {}
    for at in range(len(parameters)):
        sections.setdefault(section(at) if eform else section(at)[:3], []).append(at)  # type: ignore[index]
    parts = [_responses(fit)]
    parts += [_part(fit, frame, own, level, ratios[own[0]]) for own in sections.values()]
    return replace(_header(fit), frame=frame, parts=parts, level=level)


def overview(fit: Fit) -> Table:
    """The fit's size, its class profiles and its findings."""
    if not fit.graph.latents:
        return summary(fit)
    criteria = [("AIC", f"{fit.aic:,.3f}"), ("BIC", f"{fit.bic:,.3f}")]
    if not np.isnan(fit.entropy):
        criteria.append(("Entropy", f"{fit.entropy:.4f}"))
    header, profile = _header(fit), marginals.profile(fit)
    notes = [*header.notes, "See summary(), lcprob(), lcmean() and lcgof() for the full tables."]
    parts = [replace(profile, facts=())]
    return replace(header, facts=[*header.facts, *criteria], parts=parts, notes=notes)


def _header(fit: Fit) -> Table:
    settings = fit.spec.schema.settings
    kind = "Latent class model" if fit.graph.latents else "Generalized structural equation model"
    name = "Log likelihood" if settings.weights is None else "Log pseudolikelihood"
    facts = [*labels.sample_facts(fit), ("Free parameters", str(fit.n_params))]
    notes = [f"Model: {fit.graph}", *_held_equal(fit), *_searched(fit), *fit.notes]
    notes += [fit.covariance.note] if fit.covariance.note else []
    notes += [
        f"{'Warning' if own.warns else 'Note'} ({own.code}): {own.message}"
        for own in fit.diagnostics
    ]
    return Table(pd.DataFrame(), f"{kind}\n{name} = {fit.llf:.8g}", facts=facts, notes=notes)


def _responses(fit: Fit) -> Table:
    alike: dict[tuple[str, ...], list[str]] = {}
    for response in fit.spec.schema.responses.values():
        for rule, family in zip(response.rules, response.families, strict=True):
            details = [f"{option}={value}" for option, value in rule.columns.items()]
            details += [
                f"{k}={rule.options[k]}"
                for k in ("dispersion", "metric", "value")
                if k in rule.options
            ]
            levels = (" < " if family.name == "ordinal" else ", ").join(response.labels)
            if family.name == "bernoulli":
                levels += " (success)"
            alike.setdefault(
                (family.name, family.link, "; ".join(filter(None, [levels, *details]))), []
            ).append(response.name)
    lines = [
        f"Response : {listing(dict.fromkeys(names), 40)}\nFamily   : {family}\nLink     : {link}"
        + (
            f"\n{'Levels ' if family in ('bernoulli', 'categorical', 'ordinal') else 'Options'}  : {details}"
            if details
            else ""
        )
        for (family, link, details), names in alike.items()
    ]
    return Table(pd.DataFrame(), "\n\n".join(lines))


def _ratio(fit: Fit, parameter: Parameter) -> str | None:
    if parameter.label.kind != "coef":
        return None
    component = fit.spec.components[parameter.component]
    if isinstance(component, Membership):
        return _MEMBERSHIP_RATIO
    response = fit.spec.schema.responses[parameter.label.response]
    return getattr(component, "family", response.families[0]).ratio


def _part(
    fit: Fit, frame: pd.DataFrame, members: list[int], level: float, ratio: str | None
) -> Table:
    parameters = fit.spec.parameters.all
    first = parameters[members[0]]
    component = fit.spec.components[first.component]
    names = labels.classes(fit, component.latent)
    title = []
    if first.group is not None:
        title.append(
            f"Group    : {fit.spec.schema.settings.group}={labels.groups(fit.spec)[first.group][1][0]}"
        )
    is_membership = isinstance(component, Membership)
    if component.latent and not is_membership:
        latent = f"{component.latent}=" if len(fit.spec.latents) > 1 else ""
        title.append(f"Class    : {latent}{names[first.class_]}")

    def heading(at: int) -> str:
        own = parameters[at]
        return f"{names[own.class_]}.{component.latent}" if is_membership else _heading(own.label)

    # Stata lists an equation's intercept after its slopes.
    members = [
        at
        for _, run in itertools.groupby(members, heading)
        for at in sorted(run, key=lambda at: parameters[at].label[::2] == ("coef", "1"))
    ]
    rows = [(heading(at), _stub(fit, parameters[at].label)) for at in members]
    own, status = frame.iloc[members], list(fit.estimates.status[members])
    if isinstance(component, Membership):
        base = f"{names[component.base]}.{component.latent}"
        at = sum(parameters[member].class_ < component.base for member in members)
        own = own.reindex([*own.index[:at], base, *own.index[at:]])
        rows.insert(at, (base, ""))
        status.insert(at, "base outcome")
    stratified = fit.covariance.df is not None
    return Table(
        own,
        "\n".join(title),
        rows=rows,
        remarks=remarks(np.array(status)),
        estimate_label=ratio or "Coef.",
        se_label="Linearized"
        if stratified and fit.covariance.kind == "robust"
        else _SE_LABELS[fit.covariance.kind],
        level=level,
        statistic="t" if stratified else "z",
    )


def _heading(label: Label) -> str:
    if label.kind in ("var", "cov", "assoc"):
        return ""
    return f"{label.response}={label.level}" if label.level else label.response


def _stub(fit: Fit, label: Label) -> str:
    if label.kind == "coef":
        return "_cons" if label.term == "1" else fit.term_labels.get(label.term, label.term)
    if label.kind in ("var", "cov"):
        return f"{label.kind}({','.join(f'e.{name}' for name in (label.response, label.term) if name)})"
    return str(label) if label.kind == "assoc" else label.kind + label.term


def _held_equal(fit: Fit) -> list[str]:
    spec, settings = fit.spec, fit.spec.schema.settings
    shared: list[str] = []
    for own in spec.measurements:
        if spec.latents[own.latent] < 2:
            continue
        if isinstance(own, Predicted):
            shared += [str(label) for label in own.labels if is_shared(spec.plan, own, label)]
        elif {"all", "intercepts"} & set(own.responses[0].rules[0].equal):
            shared.append(own.responses[0].name)
    notes = []
    if shared:
        notes.append(
            f"Equal across classes: {listing(dict.fromkeys(shared), 8)}. To free them, add equal=none."
        )
    if settings.group is not None:
        held = (
            " and ".join(w for w in settings.invariant if w in ("measurement", "shares"))
            or "nothing"
        )
        notes.append(
            f"Equal across the groups of {settings.group}: {held}. Change this with invariant=."
        )
    for word, what in (("waves", "Measurement is"), ("transitions", "Transitions are")):
        notes += [f"{what} equal across waves."] if word in settings.invariant else []
    if settings.constraints:
        notes.append(f"Constraints: {'; '.join(settings.constraints)}")
    return notes


def _searched(fit: Fit) -> Sequence[str]:
    run = fit.run
    if np.prod(fit.spec.shape) == 1 or run.degenerate:
        return []
    if run.chosen:
        return [
            f"This is a lower local maximum, chosen from fit.maxima; the best is {run.maxima[0].llf:.8g}."
        ]
    if run.start != "random":
        whose = "Stata's default" if run.start == "stata" else "the given"
        return [f"Only {whose} start was run, so this may be a local maximum."]
    others = [f"{run.stopped} fell behind and were stopped"] if run.stopped else []
    others += (
        [f"{run.collapsed} collapsed onto a few values and were discarded"] if run.collapsed else []
    )
    return [
        "; ".join([f"{run.hits} of {run.starts} random starts reached this maximum", *others]) + "."
    ]
