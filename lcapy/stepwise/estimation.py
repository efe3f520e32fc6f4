"""Runs one method from the first step to a structural fit with its covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from lcapy.arrays import Array
from lcapy.design import assemble
from lcapy.design.binding import Design
from lcapy.design.spec import Spec
from lcapy.engine.search import Maximum
from lcapy.errors import Diagnostic, ModelError, listing
from lcapy.inference import identification, sandwich
from lcapy.inference.covariance import Covariance
from lcapy.results import resampling, unobserved
from lcapy.results.run import Run
from lcapy.stepwise import bootstrap, findings, joint, links, pseudoclass, solving, variance
from lcapy.stepwise import structure as structures
from lcapy.stepwise.findings import Shift
from lcapy.stepwise.first_step import FirstStep
from lcapy.stepwise.options import NAIVE, Inference, Method
from lcapy.stepwise.steps import Steps
from lcapy.stepwise.structure import Structure

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


@dataclass(frozen=True, eq=False)
class Analysis:
    """A method's structural fit, and what was noticed on the way.

    `fit` holds the structural parameters alone, so its likelihood and posteriors mean nothing.
    """

    method: Method
    fit: Fit
    findings: tuple[Diagnostic, ...]
    errors: Array | None  # P(assigned | true), if the method corrects for it
    shift: Shift | None


def analyse(
    source: Fit, first: FirstStep, structure: Structure, method: Method, inference: Inference
) -> Analysis:
    from lcapy.results.fit import Fit

    _check(first, structure, method, inference)
    errors = None
    found: list[Diagnostic] = []
    if method.name in ("bch", "ml"):
        errors, found = findings.error_matrix(first, method)
    steps = _steps(first, structure, method)
    theta, covariance = _sandwich(steps, method, inference)
    if inference.draws is not None:
        covariance, doubts = bootstrap.covariance(source, steps, covariance, inference)
        found += doubts
    design, solution = steps.structure.design, steps.solution
    geometry, size = covariance.geometry, design.spec.size
    geometry = replace(geometry, free=geometry.free[:size], boundary=geometry.boundary[:size])
    df = sandwich.design_df(Design(first.spec, first.sample, ()))
    if method.shares == "fixed":  # the last step held placeholders, with these in its density
        theta, sizes = theta.copy(), first.posterior @ first.sample.weights
        theta[design.spec.memberships[0].positions] = sizes / sizes.sum()
    run = Run(inference.effort, "given", 1, (Maximum(theta[:size], solution.llf, 1),))
    names = source.class_labels.get(first.latent)
    fit = Fit(
        design.spec,
        theta[:size],
        replace(covariance, geometry=geometry, df=df, counted=source.covariance.counted),
        solution.llf,
        round(design.sample.nobs, 6),
        solution.converged,
        run,
        design,
        {} if names is None else dict.fromkeys(design.spec.latents, names),
        level=inference.level,
    )
    fit = unobserved.withhold(fit, steps.members)
    shift = findings.shift(steps, method)
    found += findings.of_fit(fit, steps, method, shift)
    if not any(own.code == "not_counts" for own in found):  # the last step knows of no groups
        found += [own for own in source.run.findings if own.code == "not_counts"]
    return Analysis(method, fit, tuple(found), errors, shift)


def _check(first: FirstStep, structure: Structure, method: Method, inference: Inference) -> None:
    plan = structure.design.spec.plan
    if method.refits and not first.plain:
        raise ModelError(
            f"{method.label} estimates the classes again, which this fit's membership predictors, "
            'groups or other latent variables rule out. Use method="two-step" or "bch", or state '
            "the joint model in lc.fit."
        )
    if method.name == "lanza":
        joint.check_lanza(structure.design.spec, method.density == "kernel")
    if inference.draws is not None and not first.estimated:
        raise ModelError(
            "The bootstrap draws the cases of every step together, and cannot tell which rows of "
            'data= were fitted. Use vce="robust", or fit the classes to that frame.'
        )
    direct = set(structures.direct_causes(first.spec)) & set(structures.variables(plan))
    if direct and method.name in ("bch", "ml"):
        raise ModelError(
            f"{listing(sorted(direct))} has direct effects on the items, so the errors of "
            f"classification vary with it, which {method.name} cannot allow for. "
            'Use method="two-step".'
        )
    if method.shares == "fixed" and plan.priors[0].predictors != "1":
        raise ModelError('Membership predictors make the shares vary. Use shares="free".')
    if method.shares == "fixed" and _constrains_shares(structure.design.spec):
        raise ModelError('Fixed shares cannot also obey constraints=. Use shares="free".')


def _constrains_shares(spec: Spec) -> bool:
    _, ties, restrictions = spec.constraints
    named = np.concatenate([ties.ravel(), *(row.positions for row in restrictions)])
    return bool(np.isin(spec.memberships[0].positions, named).any())


def _steps(first: FirstStep, structure: Structure, method: Method) -> Steps:
    if method.name == "one-step":
        refitted, solution = joint.refit(first, structure)
        return Steps(first, structure, refitted, None, None, refitted.problem, solution, structure)
    outer, scoring = structure, first
    if method.refits:
        spec = structure.design.spec
        settings = spec.schema.settings
        graph = structures.membership_graph(first, joint.inclusive_terms(spec))
        outer = structures.structure(first, graph, replace(settings, constraints=()))
        scoring = joint.refit(first, outer)[0]
        structure = structures.structure(scoring, spec.graph, settings)
    link = _link(scoring, outer, structure, method)
    given = link.given(scoring.theta[None], scoring.sample.weights[None])
    own = structure.design.problem
    constraints = structure.design.spec.constraints
    if method.shares == "fixed":  # they are in the link's density, so hold these at 1 / classes
        (shares,) = structure.design.spec.memberships[0].positions
        constraints = constraints._replace(
            ties=np.hstack([constraints.ties, [shares[1:], shares[:-1]]])
        )
        own = assemble.problem(
            replace(structure.design.spec, constraints=constraints), structure.design.units
        )
    problem = replace(own, model=links.last_step(link, given))
    start = own.initial
    if not link.weighs:
        plain = replace(given.model, weights=problem.model.weights)
        posterior = scoring.posterior[:, structure.first_unit[given.unit]]
        start = solving.rough(replace(own, model=plain), posterior)
    solution = solving.maximum(problem, start)
    again = scoring if method.refits else None
    return Steps(first, outer, again, link, given, problem, solution, structure, constraints)


def _link(first: FirstStep, outer: Structure, structure: Structure, method: Method) -> links.Link:
    if method.name in NAIVE:
        rule = "modal" if method.name == "modal" else "proportional"
        return links.Assigned(first, structure, rule, first.classes)
    if method.name == "lanza":
        return joint.lanza(first, outer, structure, method.density == "kernel")
    if method.name == "bch":
        return links.Bch(first, structure, method.assignment)
    if method.name == "ml":
        return links.ThreeStep(first, structure, method.assignment, method.shares == "fixed")
    return links.TwoStep(first, structure)


def _sandwich(steps: Steps, method: Method, inference: Inference) -> tuple[Array, Covariance]:
    """The estimates, pooled if classes are drawn, and their analytic covariance."""
    model, solution = steps.problem.model, steps.solution
    theta, geometry = solution.theta, identification.geometry(solution)
    drawn, between = method.name == "pseudoclass", np.zeros_like(geometry.inverse)
    if steps.link is None or steps.given is None:
        assert steps.refitted is not None
        meat = variance.meat(steps.refitted.sample, variance.scores(model, theta, geometry.free))
    else:
        correction = inference.correction and method.name != "modal"  # a small change moves no one
        meat = variance.score_variance(
            steps.link, steps.given, model, theta, geometry.free, correction, drawn
        )
    if drawn:
        structure, count = steps.structure, method.imputations
        each = pseudoclass.imputed(
            steps.problem, theta, structure.sample, structure.present, count, inference.effort.seed
        )
        theta = each.mean(axis=0)
        moves = resampling.coordinates(geometry, each - theta)
        between = (1 + 1 / count) * moves.T @ moves / (count - 1)
    matrix = geometry.inverse @ meat @ geometry.inverse + between
    return theta, Covariance(geometry, matrix, "robust")
