"""The class enumeration table."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lcapy.arrays import Array
from lcapy.design.settings import choice
from lcapy.errors import LcapyError, ModelError, listing
from lcapy.report.table import Table
from lcapy.results import goodness
from lcapy.results.classification import class_posteriors
from lcapy.results.fit import Fit

CRITERIA = ("AIC", "AICc", "BIC", "SABIC", "CAIC", "AWE", "ICL")
COLUMNS = (
    *("llf", "n_params", "df", "G2", "X2", "p", *CRITERIA, "bayes_factor", "model_prob"),
    *("entropy", "smallest_class", "hits", "starts", "LR", "vlmr_p", "lmr_p"),
    *("blrt_p", "blrt_draws", "problem"),
)
_FORMATS: dict[Hashable, str] = {
    **dict.fromkeys(COLUMNS, ".3f"),
    **dict.fromkeys(CRITERIA, ".2f"),
    **dict.fromkeys(("vlmr_p", "lmr_p", "blrt_p"), ".4f"),
    **dict.fromkeys(("n_params", "df", "hits", "starts", "blrt_draws"), ".12g"),
    "bayes_factor": ".3g",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection(Table):
    """The table that `lcapy.select` returns. `[k]`, or `[structure, k]`, gives that row's fit.

    Attributes
    ----------
    blrt_ratios : dict
        For each row that has a bootstrap test, the likelihood ratio in each draw.

    Examples
    --------
    >>> import lcapy as lc
    >>> table = lc.select("A + B + C + D ~ 1", lc.datasets.load("values"), classes=[1, 2])
    >>> round(table[2].llf, 4)
    -504.4677
    """

    outcomes: Mapping[Hashable, Fit | LcapyError]
    blrt_ratios: Mapping[Hashable, Array]
    __iter__ = None  # or Python would count from 0 through __getitem__

    def __getitem__(self, row: Hashable) -> Fit:
        if not isinstance(row, Hashable) or row not in self.outcomes:
            raise ModelError(
                f"There is no row {row!r}. The rows are {listing(self.outcomes, 12)}, and the "
                "numbers are in .frame."
            )
        found = self.outcomes[row]
        if isinstance(found, LcapyError):
            raise ModelError(f"The model {row!r} could not be fitted: {found}") from found
        return found

    def best(self, criterion: str = "BIC") -> Fit:
        """The fit with the lowest `criterion`, among the rows that have no problem.

        Examples
        --------
        >>> import lcapy as lc
        >>> table = lc.select("A + B + C + D ~ 1", lc.datasets.load("values"), classes=[1, 2, 3])
        >>> table.best("BIC").graph
        A + B + C + D ~ 1 | C(2)
        """
        winners = _winners(self.frame)
        if choice("criterion", criterion, CRITERIA) not in winners:
            raise ModelError(f"No row without a problem has a {criterion}. Try fewer classes.")
        return self[winners[criterion]]

    def plot(self, ax: Any = None, criteria: str | Sequence[str] | None = None) -> Any:
        """Draw information criteria against the number of classes, without rows that cannot win.

        Examples
        --------
        >>> import lcapy as lc
        >>> table = lc.select("A + B + C + D ~ 1", lc.datasets.load("values"), classes=[1, 2])
        >>> from matplotlib.figure import Figure
        >>> table.plot(Figure().subplots(), criteria="BIC").get_ylabel()
        'BIC'
        """
        from lcapy.plots.criteria import plot_criteria

        sound = self.frame.drop(columns="problem").mask(self.frame["problem"] != "")
        return plot_criteria(sound, ax=ax, criteria=criteria)


def describe(fit: Fit) -> tuple[dict[str, float], str]:
    """A fit's own columns, and why any of its chi-squared tests is withheld."""
    values, reason = goodness.statistics(fit)
    size, spare = fit.n_params, fit.nobs - fit.n_params - 1
    sizes = [class_posteriors(fit, name) @ fit.design.sample.weights for name in fit.spec.latents]
    values["AICc"] = fit.aic + 2 * size * (size + 1) / spare if spare > 0 else np.nan
    values["smallest_class"] = min(own.min() for own in sizes) / fit.nobs
    if math.prod(fit.spec.shape) > 1:
        values |= {"hits": fit.run.hits, "starts": fit.run.starts}
    return values, reason


def tabulate(rows: list[dict[str, Any]], index: pd.Index, repeats: list[bool]) -> pd.DataFrame:
    """The frame, with the columns that compare its rows; `repeats` marks a model's later rows."""
    frame = pd.DataFrame(rows, index, COLUMNS).astype(dict.fromkeys(COLUMNS[:-1], float))
    evidence = (-frame["BIC"] / 2).where(frame["problem"] == "")
    distinct = evidence.mask(np.array(repeats))  # or a model's prior would grow with its rows
    if distinct.notna().any():
        frame["model_prob"] = np.exp(distinct - special.logsumexp(distinct.dropna()))
    following = evidence.groupby(level=0).shift(-1) if index.nlevels > 1 else evidence.shift(-1)
    with np.errstate(over="ignore"):
        frame["bayes_factor"] = np.exp(evidence - following)
    return frame


def _winners(frame: pd.DataFrame) -> dict[str, Hashable]:
    sound = frame[frame["problem"] == ""]
    return {name: sound[name].idxmin() for name in CRITERIA if sound[name].notna().any()}


def present(frame: pd.DataFrame, **fields: Any) -> Selection:
    """The table, shown without the columns that apply to no row."""
    flags = {(row, name) for name, row in _winners(frame).items()}
    shown = frame.loc[:, (frame.notna() & (frame != "")).any()]
    huge = [name for name in ("G2", "X2") if (frame[name] > 1e9).any()]
    part = Table(shown, flags=flags, formats=_FORMATS | dict.fromkeys(huge, ".3e"))
    return Selection(frame, "Class enumeration", flags=flags, parts=[part], **fields)
