"""The estimation tables in Stata's layout, and the overview that a bare fit shows."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lcapy.design.components.base import Label
from lcapy.design.components.membership import Membership
from lcapy.design.parameters import Parameter
from lcapy.errors import ModelError
from lcapy.report.table import Table
from lcapy.results import coefficients, labels, marginals, summary_notes
from lcapy.results.tables import remarks

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_SE_LABELS = {"oim": "", "opg": "OPG", "robust": "Robust", "bootstrap": "Bootstrap"}
_MEMBERSHIP_RATIO = "Odds ratio"
_SHORT_RATIOS = {"Relative-risk ratio": "RRR", "Incidence-rate ratio": "IRR"}  # as in Stata


class _Section(NamedTuple):
    """What the rows of one table have in common. Membership belongs to no one class."""

    group: int | None
    latent: str
    class_: int | None


def summary(fit: Fit, level: float | None = None, eform: bool = False) -> Table:
    """All estimates: the membership model, then a table for each class, as `gsem` prints them.

    Parameters
    ----------
    level : float, optional
        The confidence level: 0.95, unless a pasted command stated another.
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
    level = fit.level if level is None else level
    frame, parameters = coefficients.frame(fit, level), fit.spec.parameters.all
    ratios = [_ratio(fit, own) if eform else None for own in parameters]
    if eform:
        _exponentiate(frame, np.array([ratio is not None for ratio in ratios]))
    sections: dict[_Section, dict[str | None, list[int]]] = {}
    for at, own in enumerate(parameters):
        sections.setdefault(_section(fit, own), {}).setdefault(ratios[at], []).append(at)
    memberships: list[Table] = []
    responses = [Table(pd.DataFrame(), block) for block in summary_notes.responses(fit.spec)]
    for section, by_ratio in sections.items():
        first, *rest = (_part(fit, frame, own, level, ratio) for ratio, own in by_ratio.items())
        tables = memberships if section.class_ is None else responses
        tables += [replace(first, title=_title(fit, section)), *rest]
    return replace(_header(fit), frame=frame, parts=[*memberships, *responses], level=level)


def overview(fit: Fit) -> Table:
    """The fit's size, its class profiles, the coefficients of any predictors, and its findings."""
    if not fit.graph.latents:
        return summary(fit)
    criteria = [("AIC", f"{fit.aic:,.3f}"), ("BIC", f"{fit.bic:,.3f}")]
    if np.isnan(fit.bic):
        criteria = []
    if not np.isnan(fit.entropy):
        criteria.append(("Entropy", f"{fit.entropy:.4f}"))
    header, profile = _header(fit), marginals.profile(fit)
    notes = [*header.notes, "See summary(), lcprob(), lcmean() and lcgof() for the full tables."]
    parts = [replace(profile, facts=()), *_slopes_by_class(fit)]
    return replace(header, facts=[*header.facts, *criteria], parts=parts, notes=notes)


def _slopes_by_class(fit: Fit) -> list[Table]:
    """Equations with predictors, with classes across, since their averages can hide a lot."""
    coefs = [
        (own, value)
        for own, value in zip(fit.spec.parameters.all, fit.estimates.values, strict=True)
        if own.label.kind == "coef"
    ]
    sloped = {own.component for own, _ in coefs if not _is_intercept(own.label)}
    cells: dict[tuple[str, ...], dict[Hashable, float]] = {}
    columns: dict[Hashable, int] = {}
    for own, value in coefs:
        if own.component in sloped:
            section = _section(fit, own)
            equation = f"{section.latent} (log odds)"
            if section.class_ is not None:
                equation = _equation(fit, own)
            row = _group(fit, own.group), equation, _stub(fit, own.label)
            column = labels.classes(fit, section.latent)[own.class_]
            cells.setdefault(row, {})[column], columns[column] = value, own.class_
    if not cells:
        return []
    equations = {key: at for at, key in enumerate(dict.fromkeys(row[:2] for row in cells))}
    rows = sorted(cells, key=lambda row: (equations[row[:2]], row[2] == "_cons"))
    order = pd.Index(sorted(columns, key=columns.__getitem__), name="class")
    frame = pd.DataFrame([cells[row] for row in rows]).reindex(columns=order)
    return [Table(frame, "Coefficients", rows=rows, formats=dict.fromkeys(order, "#.4g"))]


def _header(fit: Fit) -> Table:
    settings = fit.spec.schema.settings
    kind = "Latent class model" if fit.graph.latents else "Generalized structural equation model"
    name = "Log likelihood" if settings.weights is None else "Log pseudolikelihood"
    facts = [*labels.sample_facts(fit), ("Free parameters", str(fit.n_params))]
    title = f"{kind}\n{name} = {fit.llf:.8g}"
    return Table(pd.DataFrame(), title, facts=facts, notes=summary_notes.notes(fit))


def _exponentiate(frame: pd.DataFrame, rows: np.ndarray) -> None:
    if not rows.any():
        raise ModelError("eform=True needs a logit or log link, and this model has none.")
    columns = ["estimate", "ci_low", "ci_high"]
    with np.errstate(over="ignore"):
        frame.loc[rows, columns] = np.exp(frame.loc[rows, columns])
    frame.loc[rows, "std_err"] *= frame.loc[rows, "estimate"]


def _ratio(fit: Fit, parameter: Parameter) -> str | None:
    if parameter.label.kind != "coef":
        return None
    component = fit.spec.components[parameter.component]
    if isinstance(component, Membership):
        return _MEMBERSHIP_RATIO
    response = fit.spec.schema.responses[parameter.label.response]
    return getattr(component, "family", response.families[0]).ratio


def _section(fit: Fit, parameter: Parameter) -> _Section:
    component = fit.spec.components[parameter.component]
    number = None if isinstance(component, Membership) else parameter.class_
    return _Section(parameter.group, component.latent, number)


def _group(fit: Fit, group: int | None) -> str:
    if group is None:
        return ""
    (value,) = labels.groups(fit.spec)[group][1]
    return f"{fit.spec.schema.settings.group}={value}"


def _title(fit: Fit, section: _Section) -> str:
    class_ = ""
    if section.latent and section.class_ is not None:
        prefix = f"{section.latent}=" if len(fit.spec.latents) > 1 else ""
        class_ = f"{prefix}{labels.classes(fit, section.latent)[section.class_]}"
    return "\n".join(summary_notes.heading(Group=_group(fit, section.group), Class=class_))


def _part(
    fit: Fit, frame: pd.DataFrame, members: Sequence[int], level: float, ratio: str | None
) -> Table:
    parameters = fit.spec.parameters.all
    # Stata lists an equation's intercept after its slopes.
    members = [
        at
        for _, run in itertools.groupby(members, lambda at: _equation(fit, parameters[at]))
        for at in sorted(run, key=lambda at: _is_intercept(parameters[at].label))
    ]
    rows = [(_equation(fit, parameters[at]), _stub(fit, parameters[at].label)) for at in members]
    own, status = frame.iloc[members], list(fit.estimates.status[members])
    component = fit.spec.components[parameters[members[0]].component]
    if isinstance(component, Membership):
        base = _outcome(fit, component.latent, component.base)
        at = sum(parameters[member].class_ < component.base for member in members)
        own = own.reindex([*own.index[:at], base, *own.index[at:]])
        rows.insert(at, (base, ""))
        status.insert(at, "base outcome")
    surveyed, kind = fit.covariance.df is not None, fit.covariance.kind
    return Table(
        own,
        rows=rows,
        remarks=remarks(np.array(status)),
        estimate_label="Coef." if ratio is None else _SHORT_RATIOS.get(ratio, ratio),
        se_label="Linearized" if surveyed and kind == "robust" else _SE_LABELS[kind],
        level=level,
        statistic="t" if surveyed else "z",
    )


def _outcome(fit: Fit, latent: str, number: int) -> str:
    return f"{labels.classes(fit, latent)[number]}.{latent}"


def _equation(fit: Fit, parameter: Parameter) -> str:
    component, label = fit.spec.components[parameter.component], parameter.label
    if isinstance(component, Membership):
        return _outcome(fit, component.latent, parameter.class_)
    if label.kind in ("var", "cov", "assoc"):
        return ""
    return f"{label.response}={label.level}" if label.level else label.response


def _is_intercept(label: Label) -> bool:
    return label.kind == "coef" and label.term == "1"


def _stub(fit: Fit, label: Label) -> str:
    if label.kind == "coef":
        return "_cons" if _is_intercept(label) else fit.term_labels.get(label.term, label.term)
    if label.kind in ("var", "cov"):
        errors = ",".join(f"e.{name}" for name in (label.response, label.term) if name)
        return f"{label.kind}({errors})"
    return str(label) if label.kind == "assoc" else label.kind + label.term
