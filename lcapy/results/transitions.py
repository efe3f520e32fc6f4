"""The probabilities of moving between the classes of latent variables."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lcapy.design.columns import Level, label
from lcapy.design.components.membership import Membership
from lcapy.engine import threads
from lcapy.errors import ModelError, listing
from lcapy.inference.covariance import Local, stack
from lcapy.report.table import Table
from lcapy.results import averages, labels, marginals
from lcapy.results.averages import Rows
from lcapy.results.margin_requests import Predictors
from lcapy.results.network import Network
from lcapy.results.scenarios import inputs_of
from lcapy.results.tables import derived_table

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


def transitions(
    fit: Fit, level: float | None = None, *, at: Mapping[str, Any] | None = None
) -> Table:
    """The probability of each class, given the class of a latent variable that predicts it.

    With covariates it is P(from, to) / P(from), each averaged over the sample. That is the rate
    among those who are in the earlier class, so it carries one wave's `lcprob` to the next.

    Parameters
    ----------
    level : float, optional
        The confidence level, by default 0.95.
    at : dict, optional
        One value, or "mean", for some predictors of membership. The others are averaged over.

    Returns
    -------
    Table
        Indexed by (transition, from, to), after the group if there are groups.

    Examples
    --------
    >>> import lcapy as lc
    >>> model = "a1..e1 ~ 1 | T1(3); a2..e2 ~ 1 | T2(3); T2 ~ T1 + x"
    >>> fit = lc.fit(model, lc.datasets.load("waves"), invariant="waves")
    >>> table = fit.transitions(at={"x": 0}).frame
    >>> table.loc["T1 -> T2", "estimate"].unstack().sum(axis=1).round(9).tolist()
    [1.0, 1.0, 1.0]
    """
    spec = fit.spec
    stepping = [own for own in spec.memberships if own.prior.parents]
    if not stepping:
        raise ModelError(
            "This model has no transitions. They need one latent variable to predict another, as "
            "in a1 + b1 ~ 1 | T1(2); a2 + b2 ~ 1 | T2(2); T2 ~ T1."
        )
    predictors = Predictors(fit, [inputs_of(spec.memberships)], "prior")
    fixed = _point(predictors, at)
    parts, keys = [], []
    for group, prefix in labels.groups(spec):
        for own in averages.memberships(spec, group):
            for parent in own.prior.parents:
                with threads.numerics():
                    parts.append(_moves(predictors, own, parent, group, fixed))
                pairs = itertools.product(*(labels.classes(fit, n) for n in (parent, own.latent)))
                keys += [(*prefix, f"{parent} -> {own.latent}", *pair) for pair in pairs]
    notes = [f"At {listing((f'{k}={label(v)}' for k, v in fixed.items()), 20)}."] if fixed else []
    if averaged := [name for name in inputs_of(stepping).variables if name not in fixed]:
        notes.append(f"Averaged over {listing(averaged, 20)}, among those in the earlier class.")
    estimates, blanks = predictors.marked(fit.covariance.delta(stack(parts, spec.size)))
    return derived_table(
        fit,
        estimates,
        labels.index(keys, [*labels.group_level(spec), "transition", "from", "to"]),
        "Latent transition probabilities",
        level,
        True,
        rows=[
            (*labels.group_heading(fit, key[:-3]), key[-3], f"{key[-2]} -> {key[-1]}")
            for key in keys
        ],
        notes=notes + blanks,
    )


def _point(predictors: Predictors, at: Mapping[str, Any] | None) -> dict[str, Level]:
    grid = predictors.grid(at)
    if several := [name for name, values in grid.items() if len(values) > 1]:
        raise ModelError(f"at= takes one value for {listing(several)}. Call once for each.")
    return {name: values[0] for name, values in grid.items()}


def _moves(
    predictors: Predictors, own: Membership, parent: str, group: int | None, at: dict[str, Level]
) -> Local:
    def rows(owners: list[Membership]) -> Rows:
        return predictors.scenario(at, None, inputs_of(owners), group)[0][1]

    fit, spec, kept = predictors.fit, predictors.fit.spec, (parent, own.latent)
    if own.prior.parents == (parent,) and set(own.terms.variables) <= set(at):
        # The same for everyone, and so known even if the earlier class is empty.
        network = Network(spec, fit.theta, [own])
        return averages.mean_product(network, rows([own]), kept)
    owners = averages.ancestry(spec, group, kept)
    if set(at).isdisjoint(inputs_of(owners).variables):
        joint = marginals.mean_shares(fit, group, kept)
    else:
        joint = averages.shares(spec, fit.theta, rows(owners), group, kept)
    values = joint.values.reshape(spec.latents[parent], -1, 1)
    slopes = joint.slopes.reshape(*values.shape[:2], -1)
    earlier = values.sum(axis=1, keepdims=True)
    rates = values / earlier
    slopes = (slopes - rates * slopes.sum(axis=1, keepdims=True)) / earlier
    return Local(rates.ravel(), np.nan_to_num(slopes).reshape(rates.size, -1), joint.positions)
