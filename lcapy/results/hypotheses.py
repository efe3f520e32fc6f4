"""Wald tests and linear combinations, as Stata's `test` and `lincom`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.parameters import Linear
from lcapy.design.weighting import PROPORTIONS
from lcapy.engine import threads
from lcapy.errors import ModelError, listing
from lcapy.inference.covariance import CONSTRAINED, NO_COUNTS, NOT_IDENTIFIED
from lcapy.report.table import Table
from lcapy.results.combinations import Combinations, combine, read
from lcapy.results.tables import derived_table
from lcapy.results.verdict import HypothesisTest, wald

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


def wald_test(fit: Fit, restrictions: str | Sequence[str]) -> HypothesisTest:
    """The joint Wald test of linear restrictions, with the fit's own covariance.

    Redundant restrictions are dropped. A stratified design with d degrees of freedom gives
    Stata's adjusted test of k restrictions, (d - k + 1) W / (k d) on F(k, d - k + 1). The test is
    withheld, with the reason, if it involves an estimate at a boundary or is not identified.

    Parameters
    ----------
    restrictions : str or list of str
        Equations in parameter names, such as ``"y~x[1] = y~x[2] = 0"``, in bare names such as
        ``"A[1] = A[2]"``, or in probabilities such as ``"P(A=1)[1] = 0.5"``. An expression
        without ``=`` is tested against zero.

    Returns
    -------
    HypothesisTest
        With `statistic`, `pvalue`, `df` and `df_denom`.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> test = fit.wald_test(["P(B=1)[1] = P(C=1)[1]", "P(B=1)[2] = P(C=1)[2]"])
    >>> test.df, bool(test.pvalue > 0.9)
    (2, True)
    """
    with threads.numerics():
        found = combine(fit, read(fit, restrictions))
        _check_one_scale(fit, found)
        reason = _why_withheld(found)
        lines = [f"({at + 1}) {_text(row, equation=True)}" for at, row in enumerate(found.rows)]
        if reason:
            return HypothesisTest(
                "\n".join(["Wald test", *lines]), math.nan, len(lines), None, reason
            )
        kept = _independent(found)
        test = wald(*_orthonormal(found, kept), fit.covariance.df)
    dropped = [at + 1 for at in range(len(lines)) if at not in kept]
    notes = [f"Dropped as redundant: restriction {listing(dropped, 20)}."] if dropped else []
    return replace(test, title="\n".join([test.title, *lines]), notes=notes)


def _check_one_scale(fit: Fit, found: Combinations) -> None:
    """A hypothesis stated on both scales would count twice: it is redundant only if true."""
    by_name, components = fit.spec.parameters.by_name, fit.spec.components
    for name in (name for row in found.rows for name in row.coefficients if name in by_name):
        for probability, owner in found.probabilities.items():
            if components[by_name[name].component] is owner:
                raise ModelError(
                    f"{name} and {probability} describe one variable on two scales. State the "
                    "test in coefficients or in probabilities."
                )


def _why_withheld(found: Combinations) -> str:
    if found.at_boundary:
        return (
            f"{listing(found.at_boundary)} lies at a boundary or grows without limit, so its "
            "estimate is not normal. Fit the restricted model with constraints= and use lc.lrtest."
        )
    flat = np.flatnonzero(found.estimates.status == NOT_IDENTIFIED)
    if len(flat):
        return f"restriction {listing(flat + 1)} is not identified. See fit.diagnostics."
    return PROPORTIONS if NO_COUNTS in found.estimates.status else ""


def _independent(found: Combinations) -> list[int]:
    """The restrictions that neither the model nor earlier ones imply."""
    estimates = found.estimates
    loadings = estimates.loadings.toarray()
    loadings[estimates.status == CONSTRAINED] = 0
    basis, offsets, sizes = np.zeros((0, loadings.shape[1])), np.zeros(0), np.zeros(0)
    kept = []
    for at, row in enumerate(loadings):
        rest, offset, size = row, estimates.values[at], found.magnitudes[at]
        for _ in range(2):  # Gram-Schmidt, twice for accuracy
            shared = basis @ rest
            rest, offset = rest - shared @ basis, offset - shared @ offsets
            size += np.abs(shared) @ sizes
        length = np.linalg.norm(rest)
        if length > 1e-8 * np.linalg.norm(row):
            kept.append(at)
            basis = np.vstack([basis, rest / length])
            offsets, sizes = np.append(offsets, offset / length), np.append(sizes, size / length)
        elif abs(offset) > 1e-7 * size + 1e-10:
            raise ModelError(
                f"{_text(found.rows[at], equation=True)} contradicts the model's constraints or "
                "the restrictions before it. Remove or change it."
            )
    if not kept:
        raise ModelError(
            "The model already imposes these restrictions, so there is nothing to test. Free "
            "them first, by changing equal=, invariant= or constraints=."
        )
    return kept


def _orthonormal(found: Combinations, kept: list[int]) -> tuple[Array, Array]:
    """The same hypothesis, as values and their covariance, free of the predictors' units."""
    estimates = found.estimates
    basis, triangle = np.linalg.qr(estimates.loadings[kept].toarray().T)
    return np.linalg.solve(triangle.T, estimates.values[kept]), basis.T @ estimates.matrix @ basis


def lincom(
    fit: Fit,
    expressions: str | Sequence[str] | Mapping[str, str],
    level: float | None = None,
    eform: bool = False,
) -> Table:
    """Estimates, tests and intervals for linear combinations of parameters or probabilities.

    Parameters
    ----------
    expressions : str, list of str or dict
        Such as ``"y~x[1] - y~x[2]"`` or ``"P(A=1)[1] - P(A=1)[2]"``. A dict gives them labels.
    level : float, optional
        The confidence level: 0.95, unless a pasted command stated another.
    eform : bool
        Show exp() of each, such as an odds ratio. The test is then of a ratio of one.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.lincom("P(A=2)[2] - P(A=2)[1]").frame["estimate"].round(3).tolist()
    [0.28]
    """
    if isinstance(expressions, Mapping) and expressions:
        each = {name: read(fit, text) for name, text in expressions.items()}
        rows = [row for own in each.values() for row in own]
        names = [
            name if len(own) == 1 else f"{name}: {_text(row)}"
            for name, own in each.items()
            for row in own
        ]
    else:
        rows = read(fit, expressions or [])  # type: ignore[arg-type]
        texts = [row.text for row in rows]
        names = [row.text if texts.count(row.text) == 1 else _text(row) for row in rows]
    with threads.numerics():
        found = combine(fit, rows)
    if eform and found.probabilities:
        raise ModelError("eform=True applies to coefficients, not to probabilities. Remove it.")
    lone = [_text(row) in found.probabilities for row in rows]
    index = pd.Index(names, name="expression")
    heading = "exp(b)" if eform else "Coef."
    table = derived_table(
        fit,
        found.estimates,
        index,
        "Linear combinations",
        level,
        np.array(lone),
        estimate_label=heading,
        se_label="",
    )
    if not eform:
        return table
    frame, limits = table.frame.copy(), ["estimate", "ci_low", "ci_high"]
    with np.errstate(over="ignore"):
        frame[limits] = np.exp(frame[limits])
    frame["std_err"] *= frame["estimate"]
    return replace(table, frame=frame)


def _text(row: Linear, equation: bool = False) -> str:
    terms = [
        (factor, name if abs(factor) == 1 else f"{abs(factor):.10g}*{name}")
        for name, factor in row.coefficients.items()
    ]
    if row.constant and not equation:
        terms.append((row.constant, f"{abs(row.constant):.10g}"))
    text = " ".join(f"{'-' if factor < 0 else '+'} {term}" for factor, term in terms)
    text = text.removeprefix("+ ") or "0"
    return f"{text} = {0 - row.constant:.10g}" if equation else text
