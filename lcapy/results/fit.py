"""The result of fitting a model. Its methods live in modules that each do one job."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import pandas as pd

from lcapy.arrays import Array
from lcapy.design.binding import Design
from lcapy.design.spec import Spec
from lcapy.errors import Diagnostic, ModelError
from lcapy.graph import ModelGraph
from lcapy.inference.covariance import Covariance, Estimates
from lcapy.plots import dispatch
from lcapy.results import (
    classification,
    coefficients,
    diagnostics,
    goodness,
    groups,
    hypotheses,
    local_maxima,
    marginals,
    margins,
    ordering,
    patterns,
    prediction,
    resampling,
    residuals,
    simulation,
    summary,
    transitions,
)
from lcapy.results.digest import Digest
from lcapy.results.run import Run
from lcapy.saving import files
from lcapy.stepwise import analyses


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model. It is immutable, and is made by `fit`, `stata`, `polca` or `load`.

    Attributes
    ----------
    llf : float
        The log likelihood.
    nobs : float
        The number of cases; with `id`, of persons.
    converged : bool
        Whether the gradient is zero to working precision.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> round(fit.llf, 4), fit.nobs, fit.n_params, round(fit.bic, 2)
    (-504.4677, 216, 9, 1057.31)
    """

    spec: Spec
    theta: Array
    covariance: Covariance
    llf: float
    nobs: float
    converged: bool
    run: Run
    bound: Design | None  # None for a fit that was loaded, which has no rows
    class_labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    term_labels: Mapping[str, str] = field(default_factory=dict)  # as a pasted command wrote them
    notes: tuple[str, ...] = ()
    level: float = 0.95  # of intervals, unless a table is asked for another
    stored: Digest | None = None  # what a loaded fit has in place of them

    def __post_init__(self) -> None:
        if self.spec.schema.has_proportions(self.nobs):
            object.__setattr__(self, "covariance", replace(self.covariance, counted=False))

    @cached_property
    def design(self) -> Design:
        """The model with its data."""
        if self.bound is None:
            raise ModelError(
                f"{_request()} needs the fitted rows, which a saved fit does not hold. Pass data "
                "where it takes any, or fit again, with start=this fit."
            )
        return self.bound if self.bound.spec is self.spec else self.bound.with_spec(self.spec)

    @property
    def graph(self) -> ModelGraph:
        """The model graph; `str(fit.graph)` is its formula."""
        return self.spec.graph

    @cached_property
    def estimates(self) -> Estimates:
        """The parameters as arrays, in the order of `params`."""
        return coefficients.estimates(self)

    @cached_property
    def unit_posteriors(self) -> tuple[Array, Array]:
        """Each unit's log likelihood (units,), and its posterior over cells (cells, units)."""
        return prediction.unit_posteriors(self)

    @property
    def params(self) -> pd.Series:
        """The estimates, by name."""
        return pd.Series(
            self.estimates.values, self.spec.parameters.names, name="estimate", copy=True
        )

    @property
    def bse(self) -> pd.Series:
        """Standard errors; NaN for a parameter that is fixed, at a boundary or not identified."""
        return pd.Series(
            self.estimates.std_err, self.spec.parameters.names, name="std_err", copy=True
        )

    @property
    def tvalues(self) -> pd.Series:
        """Wald statistics; NaN for variances and cutpoints, as in Stata."""
        return coefficients.frame(self).reindex(columns=["z"])["z"]

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `tvalues`."""
        return coefficients.frame(self).reindex(columns=["p"])["p"]

    @property
    def n_params(self) -> int:
        """The number of free parameters, including any at a boundary."""
        return self.covariance.geometry.count

    @property
    def aic(self) -> float:
        """Akaike's criterion, -2 llf + 2 n_params; NaN if `freq` holds proportions."""
        return goodness.deviance(self) + 2 * self.n_params

    @property
    def bic(self) -> float:
        """Schwarz's criterion, -2 llf + n_params ln(nobs); NaN if `freq` holds proportions."""
        return goodness.deviance(self) + self.n_params * math.log(self.nobs)

    @cached_property
    def entropy(self) -> float:
        """Relative entropy: 1 if every case's class is certain, 0 if the data say nothing."""
        return goodness.relative_entropy(self)

    @cached_property
    def _findings(self) -> tuple[Diagnostic, ...]:
        if self.stored is not None and self.stored.findings is not None:
            return self.stored.findings
        return diagnostics.diagnose(self)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What is worth knowing about this fit, each with a `code` and a `message`."""
        return list(self._findings)

    @cached_property
    def _maxima(self) -> local_maxima.Maxima:
        return local_maxima.converge(self)

    @property
    def maxima(self) -> pd.DataFrame:
        """The distinct local maxima that were found, best first: `llf`, `hits` and class shares."""
        return (self._maxima.frame if self.stored is None else self.stored.maxima).copy()

    def __getstate__(self) -> dict[str, object]:
        # What is cached can be computed again, and some of it is as long as the data.
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def __repr__(self) -> str:
        return repr(summary.overview(self))

    def _repr_html_(self) -> str:
        return summary.overview(self)._repr_html_()

    conf_int = coefficients.conf_int
    cov_params = coefficients.cov_params
    lcprob = marginals.lcprob
    lcmean = marginals.lcmean
    profile = marginals.profile
    lcgof = goodness.lcgof
    predict = prediction.predict
    simulate = simulation.simulate
    reorder = ordering.reorder
    relabel = ordering.relabel
    at_maximum = local_maxima.at_maximum
    wald_test = hypotheses.wald_test
    lincom = hypotheses.lincom
    bootstrap = resampling.bootstrap
    invariance = groups.invariance
    distal = analyses.distal
    covariates = analyses.covariates
    plot = dispatch.plot
    save = files.save
    # Last, because from here on these names mean the methods and not the modules.
    summary = summary.summary
    margins = margins.margins
    patterns = patterns.patterns
    classification = classification.classification
    residuals = residuals.residuals
    transitions = transitions.transitions


def _request() -> str:
    """The name of the function through which the user's code called the package."""
    frame, name = inspect.currentframe(), ""
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("lcapy", "functools"):
            break
        name, frame = frame.f_code.co_name, frame.f_back
    return f"{name}()"
