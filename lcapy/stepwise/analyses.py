"""The two stepwise analyses of a fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lcapy.design import settings as checked
from lcapy.design.columns import missing_codes
from lcapy.design.plan import DEFAULT_EQUAL
from lcapy.engine import threads
from lcapy.errors import Diagnostic, ModelError
from lcapy.graph import ModelGraph
from lcapy.inference.intervals import critical
from lcapy.results.resampling import effort_of
from lcapy.stepwise import options, presentation, structure
from lcapy.stepwise.estimation import Analysis, analyse
from lcapy.stepwise.first_step import FirstStep, first_step
from lcapy.stepwise.results import SideBySide, Stepwise
from lcapy.stepwise.solving import NoMaximum

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


def distal(
    fit: Fit,
    formula: str | ModelGraph,
    method: str | Sequence[str] = "bch",
    *,
    data: Any = None,
    latent: str | None = None,
    assignment: str | None = None,
    shares: str | None = None,
    density: str | None = None,
    inclusive: bool = False,
    imputations: int | None = None,
    constraints: Sequence[str] | str | None = None,
    na_values: Any = None,
    correction: bool = True,
    vce: str = "robust",
    draws: int | None = None,
    adjust: str = "holm",
    level: float | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Stepwise | SideBySide:
    """Each class's mean or probability of outcomes that did not define the classes.

    The fit's `freq`, weights, clusters, strata and subpopulation carry through every step. With
    `id`, each variable has one value for each person.

    Parameters
    ----------
    formula : str
        Outcomes in the model language, with any family, controls, ``~~`` and ``C ~ x``. Classes
        share nothing, not even variances, unless ``equal=`` says so.
    method : str or list of str
        "bch", "ml", "two-step", "lanza", "one-step", or the attenuating "modal", "proportional"
        and "pseudoclass". A list gives one table with the methods side by side; in it,
        "modal-inclusive" and the like stand for `inclusive`.
    data : DataFrame, optional
        Other rows, which are classified by their own items. The default is the fitted frame.
    latent : str, optional
        Which latent variable, if there are several.
    assignment : {"modal", "proportional"}, optional
        For "bch" and "ml". The default is "modal".
    shares : {"free", "fixed"}, optional
        Whether "ml" estimates the class shares again, as it does by default.
    density : {"empirical", "kernel"}, optional
        The outcome's distribution for "lanza". The default is "empirical".
    inclusive : bool
        Classify with the formula's variables as predictors of membership (Bray, Lanza and Tan).
    imputations : int, optional
        The number of pseudo-class draws. The default is 20.
    constraints, na_values : optional
        As in `fit`, for the formula's parameters and columns. `na_values` defaults to the fit's.
    correction : bool
        Whether standard errors include the first step's uncertainty. Mplus's do not.
    vce : {"robust", "bootstrap"}
        The bootstrap repeats every step, on `draws` samples (500 by default).
    adjust : {"holm", "bonferroni", "none"}
        For the p-values of each outcome's pairwise differences.
    level : float, optional
        The confidence level: 0.95, unless a pasted command stated another.
    seed, n_jobs, progress : optional
        As in `fit`, whose values are the defaults. The result does not depend on `n_jobs`.

    Returns
    -------
    Stepwise or SideBySide
        A table whose frame is indexed by (outcome, class, level), after the method if there is a
        list. It holds `tests`, `pairwise`, `coefficients` and `diagnostics`, and can `plot`.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("smoke..steal ~ 1 | C(3)", lc.datasets.load("risk"))
    >>> fit.distal("wellbeing ~ 1").frame["estimate"].round(1).tolist()
    [55.3, 50.1, 40.5]
    """
    particular = {"assignment": assignment, "shares": shares, "density": density}
    methods = options.methods(method, inclusive, imputations, **particular)
    effort, level = effort_of(fit, seed, n_jobs, progress), fit.level if level is None else level
    inference = options.inference(vce, correction, draws, level, adjust, effort)
    request = _Request(fit, data, latent, constraints, na_values, inference)
    return request.run(lambda first: structure.outcome_graph(first, formula), methods, method)


def covariates(
    fit: Fit,
    formula: str,
    method: str | Sequence[str] = "two-step",
    *,
    data: Any = None,
    latent: str | None = None,
    assignment: str | None = None,
    inclusive: bool = False,
    imputations: int | None = None,
    constraints: Sequence[str] | str | None = None,
    na_values: Any = None,
    correction: bool = True,
    vce: str = "robust",
    draws: int | None = None,
    level: float | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Stepwise | SideBySide:
    """The multinomial logit of class membership on predictors that did not define the classes.

    Parameters
    ----------
    formula : str
        A right-hand side, such as ``"age + sex"``. It is the whole membership model, in place of
        any that the fit has. The base class is the fit's; see `reorder`.
    method : str or list of str
        As in `distal`, but for "lanza". Mplus's R3STEP is "ml" with ``correction=False``.
    data, latent, assignment, inclusive, imputations, constraints, na_values
        As in `distal`.
    correction, vce, draws, level, seed, n_jobs, progress
        As in `distal`.

    Returns
    -------
    Stepwise or SideBySide
        A table whose frame holds log odds by (class, term), after the method if there is a list.
        It holds `tests`, `odds_ratios`, `margins()` and `diagnostics`, and can `plot`.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("smoke..steal ~ 1 | C(3)", lc.datasets.load("risk"))
    >>> fit.covariates("support").odds_ratios.frame["estimate"].round(2).tolist()
    [0.74, 0.38]
    """
    methods = options.methods(method, inclusive, imputations, assignment=assignment)
    effort, level = effort_of(fit, seed, n_jobs, progress), fit.level if level is None else level
    inference = options.inference(vce, correction, draws, level, "none", effort)
    request = _Request(fit, data, latent, constraints, na_values, inference)
    return request.run(lambda first: structure.predictor_graph(first, formula), methods, method)


class _Request:
    """What every method of one call shares."""

    def __init__(
        self,
        fit: Fit,
        data: Any,
        latent: str | None,
        constraints: Sequence[str] | str | None,
        na_values: Any,
        inference: options.Inference,
    ) -> None:
        critical(inference.level, None)
        self.fit, self.inference = fit, inference
        with threads.numerics():
            self.first = first_step(fit, latent, data)
        own, frame = fit.spec.schema.settings, self.first.sample.frame
        self.settings = checked.Settings(
            own.freq,
            own.weights,
            constraints=checked.constraint_texts(constraints),
            na_values=own.na_values if na_values is None else missing_codes(na_values, frame),
        )

    def run(
        self,
        read: Callable[[FirstStep], ModelGraph],
        methods: list[options.Method],
        asked: str | Sequence[str],
    ) -> Stepwise | SideBySide:
        from lcapy.results.estimation import warn

        if not self.inference.correction and all(own.name == "one-step" for own in methods):
            raise ModelError("one-step has no first step to take as known. Remove correction=.")
        graph = read(self.first)
        with threads.numerics():
            free = self._bound(graph, ("none",))
            found = [self._analyse(graph, free, own) for own in methods]
            result = (
                presentation.present(found[0], self.inference)
                if isinstance(asked, str)
                else presentation.side_by_side(found, self.inference)
            )
        warn(result.diagnostics)
        return result

    def _bound(self, graph: ModelGraph, equal: tuple[str, ...]) -> structure.Structure:
        stated = structure.with_default_equal(self.first, graph, equal)
        return structure.structure(self.first, stated, self.settings)

    def _analyse(
        self, graph: ModelGraph, free: structure.Structure, method: options.Method
    ) -> Analysis:
        """With variances free across classes, unless those have no estimate."""
        try:
            return analyse(self.fit, self.first, free, method, self.inference)
        except NoMaximum:
            shared = self._bound(graph, DEFAULT_EQUAL)
            sizes = [own.design.spec.constraints for own in (free, shared)]
            if len({(own.ties.size, len(own.restrictions)) for own in sizes}) == 1:
                raise
        found = analyse(self.fit, self.first, shared, method, self.inference)
        finding = Diagnostic(
            "out_of_range" if method.name == "bch" else "degenerate",
            "An outcome's variance is zero or negative in some class, so variances were held equal "
            "across classes. State equal=variances to accept that, or choose another family.",
        )
        return replace(found, findings=(*found.findings, finding))
