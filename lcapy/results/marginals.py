"""Stata's `estat lcprob` and `estat lcmean`, and the wide table that papers print."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.components.base import Measurement, Output
from lcapy.design.spec import Spec
from lcapy.errors import ModelError
from lcapy.inference.covariance import NOT_IDENTIFIED, Estimates, Local, stack
from lcapy.report.table import Table
from lcapy.results import averages, boundaries, labels, omitted, unobserved
from lcapy.results.averages import ONE_ROW, Rows
from lcapy.results.tables import derived_table

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


class Keyed(NamedTuple):
    """Estimates, each with its key in an index whose levels have these `names`."""

    estimates: Estimates
    keys: list[tuple[Hashable, ...]]
    names: list[str]


def share_rows(fit: Fit, group: int | None) -> Rows:
    if not averages.shares_vary(fit.spec):
        return ONE_ROW
    return averages.fitted_rows(fit.design.sample, by_person=True).in_group(group)


def mean_shares(fit: Fit, group: int | None, kept: Sequence[str]) -> Local:
    """The sample mean of the prior probability of each joint class of `kept`."""
    if fit.stored is not None and averages.shares_vary(fit.spec):
        return fit.stored.shares(fit.spec, group, kept)
    return averages.shares(fit.spec, fit.theta, share_rows(fit, group), group, kept)


def mean_outputs(fit: Fit, own: Measurement, group: int | None) -> list[Local]:
    """The sample means of a component's outputs, for each of its parameter sets."""
    if not own.varies:
        return averages.set_means(own, fit.theta, ONE_ROW)
    if fit.stored is not None:
        return fit.stored.means[fit.spec.components.index(own)][group]
    rows = averages.fitted_rows(fit.design.sample).in_group(group)
    return averages.set_means(own, fit.theta, rows)


def cases(fit: Fit, group: int | None) -> float:
    """The weighted number of cases in a group."""
    if group is None:
        return fit.nobs
    if fit.stored is not None:
        return fit.stored.cases[group]
    return float(averages.unit_weights(fit.design.sample, group).sum())


def class_sizes(fit: Fit, latent: str) -> Array:
    """The expected number of cases in each class, over all groups."""
    sizes = np.zeros(fit.spec.latents[latent])
    for group, _ in labels.groups(fit.spec):
        if fit.stored is not None:
            shares = mean_shares(fit, group, [latent]).values
        else:
            rows = share_rows(fit, group)
            shares = averages.share_values(fit.spec, fit.theta, rows, group, [latent])
        sizes += cases(fit, group) * shares
    return sizes


def class_shares(fit: Fit, joint: bool = False) -> Keyed:
    spec, several = fit.spec, len(fit.spec.latents) > 1
    parts, keys = [], []
    for group, prefix in labels.groups(spec):
        for kept in [list(spec.latents)] if joint else [[name] for name in spec.latents]:
            parts.append(mean_shares(fit, group, kept))
            head = (*prefix, *kept) if several and not joint else prefix
            keys += [
                (*head, *own) for own in itertools.product(*(labels.classes(fit, n) for n in kept))
            ]
    names = (list(spec.latents) if joint else ["latent", "class"]) if several else ["class"]
    return Keyed(
        fit.covariance.delta(stack(parts, spec.size)), keys, labels.group_level(spec) + names
    )


def lcprob(fit: Fit, level: float | None = None, joint: bool = False) -> Table:
    """Class probabilities: the sample mean of the prior, with intervals on the logit scale.

    Parameters
    ----------
    level : float, optional
        The confidence level, by default 0.95.
    joint : bool
        With several latent variables, give their joint classes and not each one's own.

    Returns
    -------
    Table
        Indexed by class, after the group and the latent variable if there are several.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.lcprob().frame.loc[1].round(4).tolist()
    [0.7208, 0.0581, 0.5945, 0.8196]
    """
    if not isinstance(joint, bool):
        raise ModelError(f"joint must be True or False, not {joint!r}.")
    estimates, keys, names = class_shares(fit, joint)
    latents = list(fit.spec.latents)
    rows = None
    if len(latents) == 1:
        rows = [(*labels.group_heading(fit, key[:-1]), latents[0], key[-1]) for key in keys]
    elif joint:
        heads = [fit.spec.schema.settings.group if name == "group" else name for name in names]
        rows = [
            tuple(f"{head}={own}" for head, own in zip(heads, key, strict=True)) for key in keys
        ]
    title = "Latent class marginal probabilities"
    return derived_table(fit, estimates, labels.index(keys, names), title, level, True, rows=rows)


def class_means(fit: Fit) -> tuple[Keyed, list[Output]]:
    spec, several = fit.spec, len(fit.spec.latents) > 1
    latent_order = {name: at for at, name in enumerate(spec.latents)}
    response_order = {name: at for at, name in enumerate(spec.schema.responses)}
    found: list[tuple[tuple[int, ...], tuple[Hashable, ...], Output, Local]] = []
    for group, prefix in labels.groups(spec):
        for own in averages.measurements(spec, group):
            names = labels.classes(fit, own.latent)
            head = (*prefix, own.latent) if several else prefix
            place = group or 0, latent_order[own.latent]
            for number, output, local in averages.by_output(own, mean_outputs(fit, own, group)):
                key = (*head, names[number], output.response, output_level(spec, output))
                found.append(
                    ((*place, number, response_order[output.response]), key, output, local)
                )
    found.sort(key=lambda entry: entry[0])
    _, keys, outputs, parts = map(list, zip(*found, strict=True))
    parts = boundaries.unsaturated(fit.covariance.geometry, parts)
    levels = [
        *labels.group_level(spec),
        *(["latent"] if several else []),
        "class",
        "response",
        "level",
    ]
    estimates = fit.covariance.delta(stack(parts, spec.size)).with_blanks_marked()
    return Keyed(estimates, keys, levels), outputs


def output_level(spec: Spec, output: Output) -> Hashable:
    response = spec.schema.responses[output.response]
    if not output.level or response.levels is None:
        return ""
    return labels.natural(response.levels[response.labels.index(output.level)])


def output_name(spec: Spec, output: Output) -> str:
    """`y` for a mean or the probability of 1, and otherwise `y=level`."""
    binary = len(spec.schema.responses[output.response].labels) == 2
    is_bernoulli = (
        binary and spec.schema.responses[output.response].families[-1].name == "bernoulli"
    )
    plain = not output.level or (is_bernoulli and output.level in ("1", "True"))
    return output.response if plain else f"{output.response}={output.level}"


def lcmean(fit: Fit, level: float | None = None) -> Table:
    """Each class's response probabilities and means.

    With predictors, a class's prediction is averaged over all rows, not weighted by posteriors,
    as in Stata. A binary response shows the probability of its higher level, and a censored or
    truncated one the mean of its latent variable.

    Returns
    -------
    Table
        Indexed by (class, response, level); the level is "" for a mean.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> round(float(fit.lcmean().frame.loc[(1, "A", 2), "estimate"]), 4)
    0.7136
    """
    (estimates, keys, names), outputs = class_means(fit)
    grouped = len(labels.group_level(fit.spec))
    rows = [
        (*labels.group_heading(fit, key[:grouped]), *key[grouped:-2], output_name(fit.spec, output))
        for key, output in zip(keys, outputs, strict=True)
    ]
    probabilities = np.array([output.is_probability for output in outputs])
    index, title = labels.index(keys, names), "Latent class marginal means"
    notes = omitted.notes(fit.spec)
    return derived_table(fit, estimates, index, title, level, probabilities, rows=rows, notes=notes)


def profile(fit: Fit) -> Table:
    """The table that papers print: class shares, then responses down and classes across.

    A star marks an estimate that is not identified.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.profile().frame.loc[("A", 2)].round(3).tolist()
    [0.714, 0.993]
    """
    shares, (means, outputs) = class_shares(fit), class_means(fit)
    grouped = len(labels.group_level(fit.spec))
    cells: dict[tuple[Hashable, ...], dict[Hashable, float]] = {}
    shown: dict[tuple[Hashable, ...], str] = {}
    for key, value in zip(shares.keys, shares.estimates.values, strict=True):
        cells.setdefault((*key[:-1], "(share)", ""), {})[key[-1]] = value
    blank = unobserved.affected(fit.covariance.geometry, means.estimates)
    blank = blank | np.isnan(means.estimates.values)
    values = np.where(blank, np.nan, means.estimates.values)
    for key, output, value in zip(means.keys, outputs, values, strict=True):
        cells.setdefault((*key[:-3], *key[-2:]), {})[key[-3]] = value
        shown[*key[:-3], *key[-2:]] = output_name(fit.spec, output)
    sections = list(dict.fromkeys(key[:-2] for key in cells))
    keys = sorted(cells, key=lambda key: sections.index(key[:-2]))
    index = labels.index(keys, [*shares.names[:-1], "response", "level"])
    frame = pd.DataFrame([cells[key] for key in keys], index).rename_axis(columns="class")
    rows = [
        (*labels.group_heading(fit, key[:grouped]), *key[grouped:-2], shown.get(key, "Class share"))
        for key in keys
    ]
    formats: dict[Hashable, str] = dict.fromkeys(frame.columns, ".3f")
    places = [((*key[:-1], "(share)", ""), key[-1]) for key in shares.keys]
    places += [((*key[:-3], *key[-2:]), key[-3]) for key in means.keys]
    status = np.concatenate([shares.estimates.status, np.where(blank, "", means.estimates.status)])
    flags = list(itertools.compress(places, status == NOT_IDENTIFIED))
    return Table(
        frame,
        "Class profiles",
        facts=labels.sample_facts(fit),
        rows=rows,
        formats=formats,
        flags=flags,
        notes=["* not identified; see fit.diagnostics."] * bool(flags) + omitted.notes(fit.spec),
    )
