"""The parameters on the user's scale, with their standard errors."""

from __future__ import annotations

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
    parts = [part for own in spec.components for part in _reported(own, theta)]
    return stack(parts, spec.size, spec.parameters.order)


def _reported(own: Component, theta: Array) -> list[Local]:
    if isinstance(own, Predicted):
        return [Local(own.report(theta[at]), own.affine[0], at) for at in own.positions]
    if isinstance(own, Item) and own.positions.size > 40:
        return [differentiate(own.report, theta, at, own.relative()) for at in own.positions]
    if own.relative().any():
        return [differentiate(own.report, theta, own.positions, own.relative())]
    size = own.positions.size
    slopes = own.report(np.eye(size).reshape(size, *own.positions.shape)).reshape(size, -1).T
    return [Local(own.report(theta[own.positions]).ravel(), slopes, own.positions.ravel())]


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
