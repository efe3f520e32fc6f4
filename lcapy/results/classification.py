"""How well cases can be assigned to classes."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from lcapy.arrays import Array
from lcapy.design.spec import Spec
from lcapy.report.table import Table
from lcapy.results import labels
from lcapy.results.averages import unit_weights

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


def modal(posteriors: Array) -> Array:
    """One for each case's most probable class and zero for the rest, (classes, cases)."""
    return np.eye(len(posteriors))[:, posteriors.argmax(axis=0)]


def cross_classification(posteriors: Array, assignments: Array, weights: Array) -> Array:
    """Expected counts (true class, assigned class), from two arrays (classes, cases)."""
    return np.asarray((posteriors * weights) @ assignments.T)


def error_matrix(posteriors: Array, assignments: Array, weights: Array) -> Array:
    """P(assigned class | true class), with a row for each true class; Vermunt's (2010) D."""
    return _by_row(cross_classification(posteriors, assignments, weights))


def _by_row(counts: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def class_posteriors(fit: Fit, latent: str) -> Array:
    """One latent variable's posterior probabilities, (classes, units)."""
    others = tuple(at for at, name in enumerate(fit.spec.latents) if name != latent)
    return np.asarray(fit.unit_posteriors[1].reshape(*fit.spec.shape, -1).sum(axis=others))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classification(Table):
    """The table that `Fit.classification` returns, with its two matrices as frames.

    Attributes
    ----------
    average_posteriors : DataFrame
        P(true class | assigned class): a row for each assigned class.
    errors : DataFrame
        P(assigned class | true class): a row for each true class.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.classification().errors.sum(axis=1).round(9).tolist()
    [1.0, 1.0]
    """

    average_posteriors: pd.DataFrame
    errors: pd.DataFrame


def classification(fit: Fit, latent: str | None = None) -> Classification:
    """The quality of assigning each case to its most probable class.

    Everything is weighted, and with `id` counts persons. Groups that do not share a measurement
    model have classes of their own, and so rows of their own.

    Parameters
    ----------
    latent : str, optional
        Only this latent variable. By default there are rows for each.

    Returns
    -------
    Classification
        By class: the estimated `count` and `share` (sums of posteriors), `modal_count` and
        `modal_share`, the `average_posterior` of those assigned to it, the odds of correct
        classification `occ` (Nagin 2005), and the latent variable's relative `entropy`. The
        attributes `average_posteriors` and `errors` hold the two matrices.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.classification().frame["modal_count"].tolist()
    [145.0, 71.0]
    """
    found: dict[tuple[Hashable, ...], tuple[pd.DataFrame, ...]] = {}
    levels: list[str] = []
    for name in fit.spec.latents if latent is None else [labels.one_latent(fit.spec, latent)]:
        for group, prefix in tallied_groups(fit.spec):
            key = dict(zip(["group"], prefix, strict=False))
            key |= {"latent": name} if latent is None and len(fit.spec.shape) > 1 else {}
            levels = list(key)
            found[tuple(key.values())] = _frames(
                *tally(fit, name, group), labels.classes(fit, name)
            )
    frame, averages, errors = (
        pd.concat(own, keys=list(found), names=levels) if levels else own[0]
        for own in zip(*found.values(), strict=True)
    )
    formats: dict[Hashable, str] = dict.fromkeys([*frame, *errors], ".3f")
    parts = [
        Table(frame, formats=formats | {"count": ".1f", "modal_count": ".1f", "occ": ".5g"}),
        Table(averages, "Average posterior of each class, by assigned class", formats=formats),
        Table(errors, "Probability of each assignment, by true class", formats=formats),
    ]
    empty = bool((frame["modal_count"] == 0).any())
    return Classification(
        frame,
        "Classification by most probable class",
        facts=labels.sample_facts(fit),
        notes=["A class that is most probable for no case has no average posterior."] * empty,
        parts=parts,
        average_posteriors=averages,
        errors=errors,
    )


def tallied_groups(spec: Spec) -> list[tuple[int | None, tuple[Hashable, ...]]]:
    """The groups if their classes are their own, or else the whole sample."""
    return [(None, ())] if "measurement" in spec.schema.settings.invariant else labels.groups(spec)


def tally(fit: Fit, latent: str, group: int | None) -> tuple[Array, float]:
    """Expected counts (true class, assigned class), and the total entropy of the posteriors."""
    if fit.stored is not None:
        return fit.stored.tally(fit.spec, latent, group)
    weights, posteriors = unit_weights(fit.design.sample, group), class_posteriors(fit, latent)
    counts = cross_classification(posteriors, modal(posteriors), weights)
    return counts, float(special.entr(posteriors).sum(axis=0) @ weights)


def _frames(counts: Array, entropy: float, names: list[Hashable]) -> tuple[pd.DataFrame, ...]:
    """The summary by class, the average posteriors and the error matrix."""
    total, averages = counts.sum(), _by_row(counts.T)
    sizes, assigned = counts.sum(axis=1), counts.sum(axis=0).round(8)  # whole, if cases are
    correct = averages.diagonal()
    with np.errstate(all="ignore"):
        odds = np.exp(special.logit(correct) - special.logit(sizes / total))
    uncertainty = entropy / total
    columns = {
        "count": sizes,
        "share": sizes / total,
        "modal_count": assigned,
        "modal_share": assigned / total,
        "average_posterior": correct,
        "occ": odds if len(names) > 1 else np.nan,
        "entropy": 1 - uncertainty / math.log(len(names)) if len(names) > 1 else np.nan,
    }
    true, given = pd.Index(names, name="class"), pd.Index(names, name="assigned")
    return (
        pd.DataFrame(columns, true),
        pd.DataFrame(averages, given, true),
        pd.DataFrame(_by_row(counts), true, given),
    )
