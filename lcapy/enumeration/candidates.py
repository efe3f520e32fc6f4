"""The models that `select` compares, and their fits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from lcapy.design.binding import Design, bind
from lcapy.design.settings import Settings, choice
from lcapy.engine import search, threads
from lcapy.engine.climb import Climb, State
from lcapy.engine.expectation import Workspace
from lcapy.engine.race import PILOT
from lcapy.engine.starts import Pilot
from lcapy.enumeration.splits import embedded, splits
from lcapy.errors import LcapyError, ModelError
from lcapy.graph import Equation, ModelGraph, Options
from lcapy.results.estimation import estimate
from lcapy.results.fit import Fit
from lcapy.results.run import Effort, Progress, in_parallel

Key = tuple[str, int]  # a covariance structure, or "" for the formula's own, and a class count
_SHARED, _FREE = ("equal", ("variances", "covariances")), ("equal", ("none",))
STRUCTURES: dict[str, Options] = {
    "equal_diagonal": (_SHARED,),
    "free_diagonal": (_FREE,),
    "equal_unstructured": (_SHARED, ("covariance", "unstructured")),
    "free_unstructured": (_FREE, ("covariance", "unstructured")),
}
_NESTED = {  # the structures that each one contains
    "free_diagonal": ("equal_diagonal",),
    "equal_unstructured": ("equal_diagonal",),
    "free_unstructured": ("equal_diagonal", "free_diagonal", "equal_unstructured"),
}
_SPLITS = 8


def with_count(graph: ModelGraph, count: int, latent: str | None) -> ModelGraph:
    """`graph` with `count` classes in one latent variable, or by default in each."""
    if latent is not None or not graph.latents:
        return graph.with_classes(count, latent)
    for own in graph.latents:
        graph = graph.with_classes(count, own.name)
    return graph


def structure_names(structures: object) -> list[str]:
    if isinstance(structures, str):
        structures = list(STRUCTURES) if structures == "all" else [structures]
    names = list(structures) if isinstance(structures, Iterable) else []
    if not names:
        raise ModelError(f'structures= takes "all", or a list from {", ".join(STRUCTURES)}.')
    chosen = {choice("structures", name, tuple(STRUCTURES)) for name in names}
    return [name for name in STRUCTURES if name in chosen]


def structured(design: Design, name: str) -> ModelGraph:
    """The graph of `design`, with its Gaussian responses given a covariance structure."""
    spec = design.spec
    profiles: dict[str, list[str]] = {}
    for response in spec.schema.responses.values():
        if {family.name for family in response.families} - {"pointmass"} == {"gaussian"}:
            profiles.setdefault(response.latent, []).append(response.name)
            if any("equal" in rule.options for rule in response.rules):
                raise ModelError("structures= sets equal= itself. Remove it from the formula.")
    if any("covariance" in dict(equation.options) for equation in spec.graph.equations):
        raise ModelError("structures= sets covariance= itself. Remove it from the formula.")
    for pair in spec.graph.associations:
        if any(pair.left in names for names in profiles.values()):
            raise ModelError(
                f"structures= sets the covariances itself. Remove {pair.left} ~~ {pair.right} "
                "from the formula."
            )
    if not profiles:
        raise ModelError(
            "structures= compares the variances of Gaussian responses, and this model has none. "
            "Add family=gaussian, or leave structures= out."
        )
    added = [
        Equation(tuple(names), latent=latent, options=STRUCTURES[name])
        for latent, names in profiles.items()
    ]
    return replace(spec.graph, equations=(*spec.graph.equations, *added))


def bound(
    graph: ModelGraph, count: int, latent: str | None, frame: pd.DataFrame, settings: Settings
) -> Design | LcapyError:
    try:
        return bind(with_count(graph, count, latent), frame, settings)
    except LcapyError as error:
        return error


def fit_all(
    designs: Mapping[Key, Design | LcapyError], vce: str, effort: Effort
) -> dict[Key, Fit | LcapyError]:
    """Fit each design by itself, then try on each starts from the smaller ones that it contains.

    `designs` must be in order of structure, and then of class count.
    """
    quiet = replace(effort, n_jobs=None, progress=False)
    tasks = [(design, vce, quiet) for design in designs.values()]
    fits: dict[Key, Fit | LcapyError] = {}
    leaders: dict[str, Fit] = {}
    with Progress(effort.progress, "Fitting", "models", len(tasks)) as tick:
        for key, fit in zip(designs, in_parallel(_fitted, tasks, effort.n_jobs), strict=True):
            if isinstance(fit, Fit):
                for own in (leaders.get(key[0]), *simpler(fits, key)):
                    if own is not None and same_cases(own, fit):
                        fit = _improved(fit, own, vce, quiet)
                fit = replace(fit, run=replace(fit.run, effort=effort))
                if not fit.run.degenerate:
                    leaders[key[0]] = fit
            fits[key] = fit
            tick()
    return fits


def simpler(fits: Mapping[Key, Fit | LcapyError], key: Key) -> list[Fit]:
    """The maxima, at the same class count, of the structures that this one contains."""
    found = (fits.get((name, key[1])) for name in _NESTED.get(key[0], ()))
    return [own for own in found if isinstance(own, Fit) and not own.run.degenerate]


def bootstrapped(fit: Fit | LcapyError) -> Fit | LcapyError:
    try:
        return fit if isinstance(fit, LcapyError) else fit.bootstrap()
    except LcapyError as error:
        return error


def same_cases(one: Fit, other: Fit) -> bool:
    """Whether two fits have the same units, which a class-specific equation can undo."""
    left, right = one.design.sample, other.design.sample
    return np.array_equal(left.rows, right.rows) and np.array_equal(left.row_unit, right.row_unit)


def _fitted(design: Design | LcapyError, vce: str, effort: Effort) -> Fit | LcapyError:
    try:
        return design if isinstance(design, LcapyError) else estimate(design, vce, effort)
    except LcapyError as error:
        return error


def _improved(fit: Fit, smaller: Fit, vce: str, effort: Effort) -> Fit:
    """`fit`, or a better one if a split of `smaller` leads to one."""
    assert fit.bound is not None  # starts are laid out in the class order before renumbering
    problem, model = fit.bound.problem, smaller.design.problem.model
    # In place of a collapsed fit, a copy of the smaller model would only hide the collapse.
    to_beat = smaller.llf if fit.run.degenerate else fit.llf
    with threads.numerics():
        pilot, rng = Pilot(problem, PILOT), np.random.default_rng((effort.seed, 3))
        climb = Climb(
            problem,
            Workspace(problem.model, np.float32),
            splits(pilot, model, smaller.theta, rng, _SPLITS),
        )
        climb.run(300, 2e-3, race=True, to_beat=to_beat)
        better = (climb.state <= State.CONVERGED) & (
            climb.llf > to_beat + search.SAME + climb.noise
        )
        extra = climb.theta[better]
        if not fit.run.degenerate and fit.llf < smaller.llf - 1e-7:
            extra = np.vstack([extra, embedded(pilot, model, smaller.theta)])
    if not len(extra):
        return fit
    again = estimate(fit.bound, vce, effort, extra=extra)
    return again if again.llf > to_beat and not again.run.degenerate else fit
