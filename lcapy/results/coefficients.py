"""The parameters on the user's scale, with their standard errors."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.components.base import Component
from lcapy.design.components.item import Item
from lcapy.design.components.regressed import Predicted
from lcapy.design.spec import Spec
from lcapy.inference.covariance import Derived, Estimates, Local, differentiate, stack
from lcapy.inference.intervals import estimate_frame

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


def reported(spec: Spec, theta: Array) -> Derived:
    """The user's parameters, as functions of the internal ones."""
    runs = itertools.groupby(spec.components, _form)
    parts = [_reported(list(alike), theta) for _, alike in runs]
    return stack(parts, spec.size, spec.parameters.order)


def _form(own: Component) -> Hashable:
    """Equal for components that report each of their sets by the same function."""
    return (own.family, own.size) if isinstance(own, Item) else own


def _reported(alike: list[Component], theta: Array) -> Local:
    own, positions = alike[0], np.concatenate([each.positions for each in alike])
    if isinstance(own, Item):
        return differentiate(own.report, theta, positions, own.relative())
    if isinstance(own, Predicted):
        slopes = np.broadcast_to(own.affine[0], (own.sets, own.size, own.size))
        return Local(own.report(theta[positions]), slopes, positions)

    def report(batch: Array) -> Array:
        return own.report(batch.reshape(len(batch), *positions.shape)).reshape(len(batch), -1)

    every = positions.ravel()
    if own.relative().any():
        return differentiate(report, theta, every, np.tile(own.relative(), own.sets))
    return Local(report(theta[None, every])[0], report(np.eye(len(every))).T, every)


def estimates(fit: Fit) -> Estimates:
    return fit.covariance.delta(reported(fit.spec, fit.theta))


def frame(fit: Fit, level: float = 0.95) -> pd.DataFrame:
    """Every parameter by name. Variances have intervals on the log scale."""
    parameters = fit.spec.parameters
    kinds = np.array([own.label.kind for own in parameters.all], str)
    return estimate_frame(
        fit.estimates.values,
        fit.estimates.std_err,
        pd.Index(parameters.names),
        fit.covariance.df,
        level,
        np.where(kinds == "var", "log", "identity"),
        np.isin(kinds, ("coef", "cov", "assoc")),
    )


def conf_int(fit: Fit, alpha: float | None = None) -> pd.DataFrame:
    """Confidence intervals at level 1 - alpha, as the columns `ci_low` and `ci_high`.

    The default level is that of `summary`.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.conf_int().loc["C~1[2]"].round(3).tolist()
    [-1.514, -0.382]
    """
    return frame(fit, fit.level if alpha is None else 1 - alpha)[["ci_low", "ci_high"]]


def cov_params(fit: Fit) -> pd.DataFrame:
    """The covariance matrix of `params`: zero for a fixed one, NaN for one with no standard error.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> round(float(fit.cov_params().loc["C~1[2]", "C~1[2]"]), 4)
    0.0833
    """
    names = fit.spec.parameters.names
    return pd.DataFrame(fit.estimates.covariance(), names, names)
