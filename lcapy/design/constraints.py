"""The user's `constraints=`, as ties and restrictions on the parameter vector."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lcapy.design.components.base import Component, Measurement, Row
from lcapy.design.components.item import Item
from lcapy.design.components.membership import Membership
from lcapy.design.equalities import Equalities, wave_pairs
from lcapy.design.parameters import Linear, Parameters, suffix
from lcapy.engine.space.base import contradiction
from lcapy.errors import ModelError

_Set = tuple[int, int]  # a component, and one of its classes' rows


def probability_names(parameters: Parameters) -> dict[str, tuple[Component, int | None]]:
    """Each `P(A=1)[3]` and `P(C=2)`, with its position if it is estimated as a probability.

    A transition is `P(T2=1|T1=3)`.
    """
    found: dict[str, tuple[Component, int | None]] = {}
    for component in parameters.components:
        if isinstance(component, Membership):
            tail = suffix(parameters.schema, component, None)
            states = np.ndindex(*map(len, component.parent_classes))
            for positions, state in zip(component.positions, states, strict=True):
                parents = zip(component.prior.parents, component.parent_classes, state, strict=True)
                given = ",".join(f"{name}={order[at] + 1}" for name, order, at in parents)
                for at, number in enumerate(component.classes):
                    name = f"P({component.latent}={number + 1}{'|' if given else ''}{given}){tail}"
                    found[name] = component, positions[at] if component.scaling is None else None
        elif isinstance(component, Measurement):
            for positions, number in zip(component.positions, component.classes, strict=True):
                tail = suffix(parameters.schema, component, number)
                for response in component.responses:
                    for at, level in enumerate(response.labels):
                        position = positions[at] if isinstance(component, Item) else None
                        found[f"P({response.name}={level}){tail}"] = component, position
    return found


def read(parameters: Parameters, texts: Sequence[str]) -> list[Linear]:
    others = probability_names(parameters)
    rows = []
    for text in texts:
        own = parameters.linear(text, others)
        if text.count("=") <= sum(name.count("=") for name in own[0].coefficients):
            if not _is_equation(text, own[0]):
                raise ModelError(f"The constraint {text!r} is not an equation. Add = and a value.")
        for row in own:
            if not row.coefficients and row.constant:
                raise contradiction([text])
        rows += [row for row in own if row.coefficients]
    return rows


def _is_equation(text: str, row: Linear) -> bool:
    rest = text.replace(" ", "")
    for name in sorted(row.coefficients, key=len, reverse=True):
        rest = rest.replace(name.replace(" ", ""), "")
    return "=" in rest


def _whole_ties(
    parameters: Parameters, rows: Sequence[Linear]
) -> dict[tuple[_Set, _Set], list[int]]:
    """Pairs of items' classes whose intercepts are all equated, with the rows that say so."""
    said: dict[tuple[_Set, _Set], dict[int, list[int]]] = {}
    for at, row in enumerate(rows):
        named = sorted(
            parameters.by_name[n][1:4] for n in row.coefficients if n in parameters.by_name
        )
        if len(named) == len(row.coefficients) == 2 and not row.constant:
            items = [parameters.components[own[0]] for own in named]
            alike = all(isinstance(item, Item) for item in items) and named[0][2] == named[1][2]
            if alike and not sum(row.coefficients.values()) and len({i.family for i in items}) == 1:  # type: ignore[attr-defined]
                said.setdefault((named[0][:2], named[1][:2]), {}).setdefault(
                    named[0][2], []
                ).append(at)
    return {
        pair: [at for own in by_label.values() for at in own]
        for pair, by_label in said.items()
        if len(by_label) == len(parameters.components[pair[0][0]].labels)
    }


def needing_link_scale(parameters: Parameters, rows: Sequence[Linear]) -> set[str]:
    """Items and latent variables, now estimated as probabilities, that cannot stay so."""
    tied = {at for own in _whole_ties(parameters, rows).values() for at in own}
    found = {
        parameter.label.response
        for at, row in enumerate(rows)
        for name in row.coefficients
        if at not in tied
        and (parameter := parameters.by_name.get(name))
        and parameters.components[parameter.component].row(parameter.at, parameter.index_) is None
    }
    for pair in wave_pairs(parameters.schema, parameters.components):
        direct = [own.row(0, 0) is None for own in pair if own.labels and own.reported_classes]
        if len(set(direct)) > 1:
            found.add(pair[direct.index(True)].labels[0].response)
    return found


def stated(parameters: Parameters, rows: Sequence[Linear]) -> Equalities:
    """The constraints, once `needing_link_scale` has nothing left to name."""
    found, components = Equalities(), parameters.components
    probabilities = probability_names(parameters) if rows else {}
    ties = _whole_ties(parameters, rows)
    for (one, at), (other, other_at) in ties:
        found.tie(components[one].positions[at], components[other].positions[other_at])
    tied = {at for own in ties.values() for at in own}
    for row in (row for at, row in enumerate(rows) if at not in tied):
        if len({name in probabilities for name in row.coefficients}) > 1:
            raise ModelError(
                f"{row.text!r} mixes probabilities and coefficients, so is not linear."
            )
        terms = []
        for name, factor in row.coefficients.items():
            if name in probabilities:
                position = probabilities[name][1]
                if position is None:
                    raise ModelError(
                        f"{name} cannot be constrained in {row.text!r}: its variable has "
                        "predictors, "
                        "a ~~ association or constraints on its coefficients, so this probability "
                        "is not a parameter. Constrain its coefficients instead."
                    )
                terms.append((factor, Row(np.array([position]), np.ones(1), 0.0)))
            else:
                parameter = parameters.by_name[name]
                own = components[parameter.component].row(parameter.at, parameter.index_)
                assert own is not None
                terms.append((factor, own))
        found.restrict(terms, row.constant, row.text)
    return found
