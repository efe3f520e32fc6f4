"""The first step: what a measurement model says about each case's class."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse, special

from lcapy.arrays import Array
from lcapy.design import assemble, patterns
from lcapy.design.binding import bind
from lcapy.design.frames import as_frame
from lcapy.design.sample import Sample
from lcapy.design.spec import Spec
from lcapy.engine.expectation import Workspace
from lcapy.engine.information import unit_scores
from lcapy.engine.model import Model
from lcapy.engine.problem import Problem
from lcapy.errors import DataError, ModelError
from lcapy.graph import Latent, ModelGraph
from lcapy.inference.covariance import Covariance
from lcapy.results import classification, labels, unobserved
from lcapy.results.prediction import Scored

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


@dataclass(frozen=True, eq=False)
class Classes:
    """One latent variable of a model. Arrays are (classes, parameter vectors, units)."""

    model: Model
    axis: int = 0

    @cached_property
    def _members(self) -> Array:
        """Which cells belong to each class, (classes, cells, 1)."""
        own = np.indices(self.model.shape)[self.axis].reshape(-1, 1)
        return np.asarray(own == np.arange(self.model.shape[self.axis])[:, None, None], float)

    def _logs(self, theta: Array) -> Array:
        workspace, everyone = Workspace(self.model), slice(0, self.model.units)
        return np.stack([workspace.joint(own)(everyone)[1] for own in theta], axis=1)

    def posterior(self, theta: Array) -> Array:
        return np.tensordot(self._members[..., 0], special.softmax(self._logs(theta), axis=0), 1)

    def log_density(self, theta: Array) -> Array:
        """For a model whose terms all belong to this latent variable."""
        return self._logs(theta)[self._members[..., 0].argmax(axis=1)]

    def through_posterior(self, theta: Array, basis: Any, slopes: Array) -> Array:
        """Derivatives in the directions `basis`, from `slopes` (..., classes, units) in these."""
        cells = special.softmax(self._logs(theta[None])[:, 0], axis=0)
        weights = [cells * (own - (cells * own).sum(axis=0)) for own in self._members]
        return self._chain(theta, basis, slopes, weights)

    def through_log_density(self, theta: Array, basis: Any, slopes: Array) -> Array:
        weights = [np.repeat(own / own.sum(), self.model.units, axis=1) for own in self._members]
        return self._chain(theta, basis, slopes, weights)

    def _chain(self, theta: Array, basis: Any, slopes: Array, weights: list[Array]) -> Array:
        # Scores are found in the model's own parameters, which may be few of the first step's.
        used = np.unique(np.concatenate([own.positions.ravel() for own in self.model.terms]))
        terms = tuple(
            replace(t, positions=used.searchsorted(t.positions)) for t in self.model.terms
        )
        total, each = np.zeros((len(slopes), len(used))), sparse.eye_array(len(used), format="csr")
        for number, assigned in enumerate(weights):
            model = replace(self.model, terms=terms, assigned=assigned)
            for run, scores in unit_scores(model, theta[used], each):
                total += slopes[:, number, run] @ scores.T
        return np.asarray(total @ basis[used])


@dataclass(frozen=True, eq=False)
class FirstStep:
    """A fitted measurement model, and the cases that it classifies.

    Attributes
    ----------
    sample
        Its cases are the rows `sample.rows`, or with `id` their persons; its units, the problem's.
    measuring
        The positions in `theta` of the parameters that measure this latent variable.
    plain
        Whether the classes have one prior for everyone, so that only their items tell them apart.
    answered
        How many of this latent variable's responses each unit has.
    estimated
        Whether `theta` was estimated from these very cases.
    """

    spec: Spec
    problem: Problem
    theta: Array
    covariance: Covariance
    sample: Sample
    latent: str
    measuring: Array
    plain: bool
    answered: Array
    estimated: bool = True

    @cached_property
    def classes(self) -> Classes:
        return Classes(self.problem.model, list(self.spec.latents).index(self.latent))

    @cached_property
    def items(self) -> Classes:
        """The same with nothing but the latent variable's own responses."""
        model, axis = self.problem.model, self.classes.axis
        terms = tuple(
            term
            for term in model.terms
            if term.scope == (axis,) and np.isin(term.positions, self.measuring).all()
        )
        return Classes(replace(model, terms=terms), axis)

    @cached_property
    def posterior(self) -> Array:
        """(classes, units)."""
        return self.classes.posterior(self.theta[None])[:, 0]

    def assignments(self, rule: str, theta: Array, posterior: Array, weights: Array) -> Array:
        """Assignments whose errors depend on the class alone, (classes, S, units).

        They ignore predictors of membership and other latent variables' items. Otherwise the
        errors would vary with those, and so with any outcome that is related to them.
        """
        if not self.plain:
            sizes = (posterior * weights).sum(axis=-1, keepdims=True)
            posterior = special.softmax(self.items.log_density(theta) + np.log(sizes), axis=0)
        return ASSIGN[rule](posterior)

    def assigned(self, rule: str) -> Array:
        """The assignments at the estimates, (classes, units)."""
        posterior = self.posterior[:, None]
        return self.assignments(rule, self.theta[None], posterior, self.sample.weights)[:, 0]


def _modal(posterior: Array) -> Array:
    return classification.modal(posterior.reshape(len(posterior), -1)).reshape(posterior.shape)


ASSIGN: dict[str, Callable[[Array], Array]] = {"modal": _modal, "proportional": np.asarray}


def first_step(fit: Fit, latent: str | None, data: Any) -> FirstStep:
    """The fit on its own cases, or on those of `data`."""
    spec = fit.spec
    name = labels.one_latent(spec, latent)
    if spec.latents[name] < 2:
        raise ModelError("This model has one class, so there are no classes to compare.")
    if fit.run.degenerate or not unobserved.otherwise_identified(fit.covariance.geometry):
        raise ModelError(
            "The fit is degenerate or not identified, so its classes are arbitrary and so would "
            "be their outcomes and predictors. See fit.diagnostics, and mend that first."
        )
    own = [component for component in spec.measurements if component.latent == name]
    if any(component.group is not None for component in own):
        raise ModelError(
            "Each group has its own measurement model, so a class does not mean the same in all "
            'of them. Use invariant="measurement", or fit and analyse each group apart.'
        )
    measuring = np.concatenate([component.positions.ravel() for component in own])
    priors = spec.memberships
    plain = len(priors) == 1 and priors[0].group is None and not priors[0].terms.variables
    if data is None:
        problem, sample = fit.design.problem, fit.design.sample
        answered = _answered(spec, name, fit.design.units)
    else:
        problem, sample, answered = _scored(fit, name, data)
    return FirstStep(
        spec,
        problem,
        fit.theta,
        fit.covariance,
        sample,
        name,
        measuring,
        plain,
        answered,
        data is None,
    )


def _answered(spec: Spec, latent: str, units: assemble.Units) -> Array:
    counts = np.zeros(units.records.rows, np.int32)
    for name, response in spec.schema.responses.items():
        if response.latent == latent:
            counts += units.records.observed(name)
    return counts if units.owner is None else np.bincount(units.owner, counts)


def _scored(fit: Fit, latent: str, data: Any) -> tuple[Problem, Sample, Array]:
    """The rows of `data` that have an item, with the fit's own weights and survey columns."""
    spec, frame = fit.spec, as_frame(data)
    settings = replace(spec.schema.settings, group=None, invariant=(), constraints=())
    nothing = ModelGraph((), (Latent("C", 1),))
    sample = bind(nothing, frame, replace(settings, missing="available"), measured=True).sample
    scored = Scored(spec, fit.theta, frame.iloc[sample.rows], strict=True)
    units, row_unit = scored.units
    records = scored.records
    seen = np.array([records.observed(name) for name in spec.schema.responses])
    usable = seen.all(axis=0) if settings.missing == "listwise" else seen.any(axis=0)
    usable &= ~np.isnan(scored.probabilities(True).reshape(-1, records.rows)[0])
    if not usable.any():
        raise DataError("No row of data= has the responses and predictors that classify it.")
    if units.owner is None:
        first, case_unit = patterns.collapse(
            records.take(np.flatnonzero(usable)).arrays(), usable.sum()
        )
        units = assemble.Units(records.take(np.flatnonzero(usable)[first]), np.ones(len(first)))
        sample = regrouped(sample, case_unit, usable)
        problem = assemble.problem(spec, units._replace(weights=sample.weights))
        return problem, sample, _answered(spec, latent, units)
    kept = np.bincount(np.asarray(row_unit), usable) > 0
    problem = assemble.problem(spec, units._replace(weights=sample.weights))
    problem = replace(problem, model=problem.model.take(np.flatnonzero(kept)))
    sample = regrouped(sample, np.arange(kept.sum()), kept, by_person=True)
    return problem, sample, _answered(spec, latent, units)[kept]


def regrouped(
    sample: Sample, case_unit: Array, kept: Array | None = None, by_person: bool = False
) -> Sample:
    """The same cases and survey design in other units, for weighing and resampling only.

    Cases that are not `kept` stay in the design, as those outside a subpopulation do.
    """
    if kept is not None and not kept.all():
        survey = sample.survey
        if survey is not None:
            cluster = None if survey.cluster is None else survey.cluster[kept]
            survey = replace(survey, cluster=cluster, stratum=survey.stratum[kept])
        rows = kept[sample.row_unit] if by_person else kept
        freq, weight = (
            None if v is None else v[kept] for v in (sample.case_freq, sample.case_weight)
        )
        sample = replace(
            sample,
            rows=sample.rows[rows],
            row_unit=(np.cumsum(kept) - 1)[sample.row_unit[rows]] if by_person else case_unit,
            case_freq=freq,
            case_weight=weight,
            survey=survey,
            nobs=float(kept.sum() if freq is None else freq.sum()),
        )
    counts = np.bincount(case_unit, sample.case_freq).astype(float)
    sample = replace(sample, case_unit=case_unit, counts=counts, weights=counts)
    return replace(sample, weights=sample.total(), squares=sample.total(sample.case_weight))
