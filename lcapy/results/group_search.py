"""The search for a model whose measurement differs by group.

A random start must be lucky in every group at once, so each group is searched on its own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.design import assemble
from lcapy.design.binding import Design
from lcapy.design.spec import Spec
from lcapy.engine import search
from lcapy.engine.problem import Problem
from lcapy.engine.search import Maximum, Search
from lcapy.engine.space.space import Constraints
from lcapy.results import averages, ordering

# Searches a problem from random starts, and from any further ones (S, parameters).
Searcher = Callable[[Problem, Array | None], Search]
_MOST_REFERENCES = 8


class _Alone(NamedTuple):
    """A group's own search, and where its parameters stand among all."""

    found: Search
    positions: Array


def search_groups(design: Design, searcher: Searcher, extra: Array | None = None) -> Search:
    """What `searcher(design.problem, extra)` finds, by way of each group's best where it helps."""
    spec, problem = design.spec, design.problem
    if problem.model.cells == 1 or all(own.group is None for own in spec.measurements):
        return searcher(problem, extra)
    sizes = [averages.unit_weights(design.sample, g).sum() for g in range(_groups(spec))]
    alone = [_search_alone(design, group, searcher, extra) for group in range(len(sizes))]
    if any(own.found.degenerate for own in alone):
        return searcher(problem, extra)
    theta = problem.initial.copy()
    for own in alone:
        theta[own.positions] = own.found.solution.theta
    if ordering.groups_are_separate(spec):
        return _combined(search.from_start(problem, theta), theta, alone)
    largest = np.argsort(sizes)[::-1][:_MOST_REFERENCES]
    starts = problem.space.project(_aligned(design, theta, alone, largest))
    return searcher(problem, starts if extra is None else np.vstack([starts, extra]))


def _groups(spec: Spec) -> int:
    return len(spec.schema.groups or ())


def _search_alone(design: Design, group: int, searcher: Searcher, extra: Array | None) -> _Alone:
    spec, positions = _of_group(design.spec, group)
    records, weights, owner = design.units
    rows = units = np.flatnonzero(records.in_group(group))
    if owner is not None:
        units, owner = np.unique(owner[rows], return_inverse=True)
    problem = assemble.problem(spec, assemble.Units(records.take(rows), weights[units], owner))
    return _Alone(searcher(problem, None if extra is None else extra[:, positions]), positions)


def _of_group(spec: Spec, group: int) -> tuple[Spec, Array]:
    """The model of one group, without the constraints that reach into another."""
    kept = [own for own in spec.components if own.group in (None, group)]
    positions = np.concatenate([own.positions.ravel() for own in kept])
    place = np.full(spec.size, -1)
    place[positions] = np.arange(len(positions))
    starts = np.cumsum([0, *(own.positions.size for own in kept)])
    components = tuple(replace(own, start=int(at)) for own, at in zip(kept, starts, strict=False))
    simplex, ties = spec.constraints.simplex[positions], place[spec.constraints.ties]
    rows = (row._replace(positions=place[row.positions]) for row in spec.constraints.restrictions)
    constraints = Constraints(
        np.where(simplex < 0, -1, place[simplex]),
        ties[:, (ties >= 0).all(axis=0)],
        tuple(row for row in rows if (row.positions >= 0).all()),
    )
    return replace(spec, components=components, constraints=constraints), positions


def _combined(whole: Search, theta: Array, alone: list[_Alone]) -> Search:
    """The record of separate searches, whose maximum is as well replicated as their weakest."""
    others = []
    for found, positions in alone:
        for lower in found.others[:10]:
            point = theta.copy()
            point[positions] = lower.theta
            others.append(
                Maximum(point, whole.solution.llf + lower.llf - found.solution.llf, lower.hits)
            )
    weakest = min((own.found for own in alone), key=lambda own: own.hits)
    others.sort(key=lambda own: -own.llf)
    return replace(weakest, solution=whole.solution, degenerate=whole.degenerate, others=(*others,))


def _aligned(design: Design, theta: Array, alone: list[_Alone], references: Array) -> Array:
    """The separate solutions, with classes matched to a reference group's by profile or share."""
    spec = design.spec
    everyone = averages.fitted_rows(design.sample, by_person=True)
    latents = list(dict.fromkeys(spec.linked(name)[0] for name in spec.latents))
    by_profile = {name: ordering.group_orders(spec, theta, everyone, name) for name in latents}
    by_share: dict[str, list[list[int]]] = {name: [] for name in latents}
    points = np.tile(theta, (len(alone), 1))  # each with one group's values for what is shared
    for group, (point, (found, positions)) in enumerate(zip(points, alone, strict=True)):
        point[positions] = found.solution.theta
        for name in latents:
            shares = averages.share_values(spec, point, everyone.in_group(group), group, [name])
            cost = np.outer(np.arange(len(shares)), shares)
            by_share[name].append(ordering.matching(cost, spec.interchangeable[name]))
    starts = []
    for reference in references:
        for orders in (by_profile, by_share):
            moved = spec
            for name, each in orders.items():
                for group, order in enumerate(each):
                    matched = np.array(order)[np.argsort(each[reference])]
                    moved = moved.renumbered(name, matched.tolist(), group)
            starts.append(ordering.transferred(moved, points[reference], spec))
    return np.array(starts)
