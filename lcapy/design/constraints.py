"""The user's `constraints=`, as ties and restrictions on the parameter vector."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lcapy.design.components.base import Component, Measurement, Row
from lcapy.design.components.item import Item
from lcapy.design.components.membership import Membership
from lcapy.design.equalities import Equalities
from lcapy.design.parameters import Linear, Parameter, Parameters, suffix
from lcapy.design.plan import Plan
from lcapy.design.schema import Schema
from lcapy.design.waves import wave_pairs
from lcapy.engine.space.base import contradiction
from lcapy.errors import ModelError

_Set = tuple[int, int]  # a component, and one of its classes' rows
_Probability = tuple[Component, int | None]


def probability_names(parameters: Parameters) -> dict[str, _Probability]:
    """Each `P(A=1)[3]`, `P(C=2)` and `P(T2=1|T1=3)`, with its component.

    Beside that stands its position, if it is estimated as a probability.
    """
    found: dict[str, _Probability] = {}
    for own in parameters.components:
        if isinstance(own, Membership):
            found.update(_class_probabilities(parameters.schema, own))
        elif isinstance(own, Measurement):
            found.update(_response_probabilities(parameters.schema, own))
    return found


def _class_probabilities(schema: Schema, own: Membership) -> Iterator[tuple[str, _Probability]]:
    tail = suffix(schema, own, None)
    for positions, state in zip(own.positions, itertools.product(*own.parent_classes), strict=True):
        parents = zip(own.prior.parents, state, strict=True)
        given = ",".join(f"{name}={number + 1}" for name, number in parents)
        for at, number in enumerate(own.classes):
            name = f"P({own.latent}={number + 1}{'|' if given else ''}{given}){tail}"
            yield name, (own, positions[at] if own.scaling is None else None)


def _response_probabilities(schema: Schema, own: Measurement) -> Iterator[tuple[str, _Probability]]:
    for positions, number in zip(own.positions, own.classes, strict=True):
        tail = suffix(schema, own, number)
        for response in own.responses:
            for at, level in enumerate(response.labels):
                position = positions[at] if isinstance(own, Item) else None
                yield f"P({response.name}={level}){tail}", (own, position)


def read(parameters: Parameters, texts: Sequence[str]) -> list[Linear]:
    """The equations in `texts`, without those that always hold."""
    others = probability_names(parameters)
    rows = []
    for text in texts:
        own = parameters.linear(text, others)
        # Names may contain "=". One more side lengthens a chain, but only completes an expression.
        if len(parameters.linear(f"{text} = 0", others)) == len(own):
            raise ModelError(f"The constraint {text!r} is not an equation. Add = and a value.")
        if any(row.constant and not row.coefficients for row in own):
            raise contradiction([text])
        rows += [row for row in own if row.coefficients]
    return rows


def _equated_intercepts(parameters: Parameters, row: Linear) -> tuple[_Set, _Set, int] | None:
    """If `row` equates the same intercept of two like items' classes: those, and its index."""
    named = [parameters.by_name[name] for name in row.coefficients if name in parameters.by_name]
    if not len(named) == len(row.coefficients) == 2:
        return None
    one, other = sorted(named, key=lambda parameter: (parameter.component, parameter.at))
    left, right = parameters.components[one.component], parameters.components[other.component]
    alike = isinstance(left, Item) and isinstance(right, Item) and left.family == right.family
    if not alike or one.index_ != other.index_ or row.constant or sum(row.coefficients.values()):
        return None
    return (one.component, one.at), (other.component, other.at), one.index_


def _whole_ties(
    parameters: Parameters, rows: Sequence[Linear]
) -> tuple[list[tuple[_Set, _Set]], list[Linear]]:
    """Pairs of items' classes whose intercepts are all equated, and the rows that say more."""
    said = [_equated_intercepts(parameters, row) for row in rows]
    equated = Counter(own[:2] for own in dict.fromkeys(said) if own is not None)
    ties = [
        (one, other)
        for (one, other), count in equated.items()
        if count == len(parameters.components[one[0]].labels)
    ]
    rest = [row for row, own in zip(rows, said, strict=True) if own is None or own[:2] not in ties]
    return ties, rest


def _affine(parameters: Parameters, parameter: Parameter) -> Row | None:
    return parameters.components[parameter.component].row(parameter.at, parameter.index_)


def needing_link_scale(plan: Plan, parameters: Parameters, rows: Sequence[Linear]) -> set[str]:
    """Items and latent variables, now estimated as probabilities, that cannot stay so."""
    names = {name for row in _whole_ties(parameters, rows)[1] for name in row.coefficients}
    named = [parameters.by_name[name] for name in names if name in parameters.by_name]
    found = {own.label.response for own in named if _affine(parameters, own) is None}
    for pair in wave_pairs(plan, parameters.schema, parameters.components):
        direct = [own.row(0, 0) is None for own in pair if own.labels and own.reported_classes]
        if len(set(direct)) > 1:
            found.add(pair[direct.index(True)].labels[0].response)
    return found


def stated(parameters: Parameters, rows: Sequence[Linear]) -> Equalities:
    """The constraints, once `needing_link_scale` has nothing left to name."""
    found, components = Equalities(), parameters.components
    probabilities = probability_names(parameters) if rows else {}
    ties, rest = _whole_ties(parameters, rows)
    for (one, at), (other, other_at) in ties:
        found.tie(components[one].positions[at], components[other].positions[other_at])
    for row in rest:
        if len({name in probabilities for name in row.coefficients}) > 1:
            raise ModelError(
                f"{row.text!r} mixes probabilities and coefficients: it is not linear."
            )
        terms = [
            (factor, _term(parameters, probabilities, name, row.text))
            for name, factor in row.coefficients.items()
        ]
        found.restrict(terms, row.constant, row.text)
    return found


def _term(
    parameters: Parameters, probabilities: Mapping[str, _Probability], name: str, text: str
) -> Row:
    if name not in probabilities:
        row = _affine(parameters, parameters.by_name[name])
        assert row is not None
        return row
    position = probabilities[name][1]
    if position is None:
        raise ModelError(
            f"{name} cannot be set in {text!r}: its variable has predictors, a ~~ association, "
            "class-specific equations or values for its coefficients, so this probability is not "
            "a parameter. Set its coefficients instead."
        )
    return Row(np.array([position]), np.ones(1), 0.0)
