"""What `distal` and `covariates` return."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from lcapy.errors import Diagnostic, ModelError, suggest
from lcapy.report.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lcapy.results.fit import Fit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Plotted(Table):
    diagnostics: list[Diagnostic]
    _supported: pd.DataFrame  # the frame without arbitrary estimates, for what has no remarks

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each class's estimates with their intervals; for predictors, the log odds.

        Examples
        --------
        >>> import lcapy as lc
        >>> from matplotlib.figure import Figure
        >>> fit = lc.fit("smoke..steal ~ 1 | C(3)", lc.datasets.load("risk"))
        >>> fit.distal("wellbeing ~ 1").plot(Figure().subplots()).get_title()
        'wellbeing'
        """
        from lcapy.plots.outcomes import plot_outcomes

        frame = self._supported
        if frame.index.names[-1] == "term":
            frame = frame[frame.index.get_level_values("term") != "1"]
            keys = [(*key[:-2], key[-1], key[-2], "") for key in frame.index]
            frame = frame.set_axis(pd.MultiIndex.from_tuples(keys))
        return plot_outcomes(frame, ax=ax)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stepwise(_Plotted):
    """One method's results.

    Attributes
    ----------
    frame : DataFrame
        Means and probabilities by (outcome, class, level), or from `covariates`, log odds by
        (class, term).
    tests : Table
        For each outcome and each predictor of membership, the Wald test of no relation to class.
    pairwise : Table or None
        Differences by (outcome, class, versus, level), with adjusted p-values.
    coefficients : Table
        Every structural parameter, by the name that `wald_test` and `lincom` take.
    odds_ratios : Table or None
        Of membership against the base class, by (class, term).
    error_matrix : DataFrame or None
        P(assigned class | true class), for "bch" and "ml".
    shift : Table or None
        Class shares before and after, and where each class's modal members went, for a method
        that lets classes move.
    diagnostics : list
        Findings, each with a `code` and a `message`.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("smoke..steal ~ 1 | C(3)", lc.datasets.load("risk"))
    >>> int(fit.distal("wellbeing ~ 1").tests.frame.loc["wellbeing", "df"])
    2
    """

    method: str
    tests: Table
    pairwise: Table | None
    coefficients: Table
    odds_ratios: Table | None
    error_matrix: pd.DataFrame | None
    shift: Table | None
    _structural: Fit

    @property
    def params(self) -> pd.Series:
        """The structural estimates, by name."""
        return self.coefficients.frame["estimate"].copy()

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return self.coefficients.frame["std_err"].copy()

    @property
    def nobs(self) -> float:
        """The number of cases in the last step."""
        return self._structural.nobs

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`.

        Examples
        --------
        >>> import lcapy as lc
        >>> fit = lc.fit("smoke..steal ~ 1 | C(3)", lc.datasets.load("risk"))
        >>> fit.covariates("age").cov_params().shape
        (4, 4)
        """
        names = self.coefficients.frame.index
        return self._structural.cov_params().loc[names, names]

    def wald_test(self, *arguments: Any, **options: Any) -> Any:
        """`Fit.wald_test`, on the structural parameters.

        Examples
        --------
        >>> import lcapy as lc
        >>> fit = lc.fit("smoke..steal ~ 1 | C(3)", lc.datasets.load("risk"))
        >>> test = fit.covariates("age").wald_test("C~age[2] = C~age[3]")
        """
        return self._structural.wald_test(*arguments, **options)

    def lincom(self, *arguments: Any, **options: Any) -> Table:
        """`Fit.lincom`, on the structural parameters.

        Examples
        --------
        >>> import lcapy as lc
        >>> fit = lc.fit("smoke..steal ~ 1 | C(3)", lc.datasets.load("risk"))
        >>> len(fit.covariates("age").lincom("C~age[3] - C~age[2]").frame)
        1
        """
        return self._structural.lincom(*arguments, **options)

    def margins(self, *arguments: Any, **options: Any) -> Table:
        """`Fit.margins`: of class probabilities if they have predictors, and else of outcomes.

        Examples
        --------
        >>> import lcapy as lc
        >>> fit = lc.fit("smoke..steal ~ 1 | C(3)", lc.datasets.load("risk"))
        >>> fit.covariates("age").margins({"age": [14, 18]}).frame.index.names
        FrozenList(['age', 'class'])
        """
        spec = self._structural.spec
        if self.odds_ratios is None and spec.measurements:
            options.setdefault("kind", "mean")
        if options.get("kind") == "prior" and spec.parameters.names[0] not in self.params:
            raise ModelError("The shares were fixed at the first step's. See fit.lcprob().")
        return self._structural.margins(*arguments, **options)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SideBySide(_Plotted):
    """Several methods' results: `frame` has a leading `method` level, and `[method]` gives one.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("smoke..steal ~ 1 | C(3)", lc.datasets.load("risk"))
    >>> fit.distal("wellbeing ~ 1", method=["modal", "bch"])["bch"].method
    'bch'
    """

    results: Mapping[str, Stepwise]
    tests: Table

    def __getitem__(self, method: str) -> Stepwise:
        if method not in self.results:
            raise ModelError(f"There is no method {method!r} here.{suggest(method, self.results)}")
        return self.results[method]
