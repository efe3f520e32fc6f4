"""What the formula and `invariant=` hold equal, as constraints on the parameter vector."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Component, Label, Row
from lcapy.design.components.item import Item
from lcapy.design.components.membership import Membership
from lcapy.design.components.regressed import Predicted
from lcapy.design.plan import Plan, Rule
from lcapy.design.schema import Schema
from lcapy.design.terms import Terms
from lcapy.design.waves import counterparts, wave_pairs
from lcapy.engine.space.base import Restriction
from lcapy.errors import ModelError, suggest

_WORDS = ("none", "all", "variances", "covariances", "intercepts", "slopes")
Place = tuple[Component, int, int]  # a reported parameter: its component, class row and label


@dataclass
class Equalities:
    """Collects constraints, as ties where they can be, since those keep closed forms."""

    ties: list[Array] = field(default_factory=list)
    restrictions: list[Restriction] = field(default_factory=list)

    def tie(self, left: Array, right: Array) -> None:
        self.ties.append(np.stack([np.ravel(left), np.ravel(right)]))

    def restrict(self, terms: Iterable[tuple[float, Row]], constant: float, text: str) -> None:
        """Require sum(factor * row) + constant = 0."""
        terms = list(terms)
        positions = np.concatenate([row.positions for _, row in terms])
        coefficients = np.concatenate([factor * row.coefficients for factor, row in terms])
        value = -constant - sum(factor * row.constant for factor, row in terms)
        if not text and len(positions) == 2 and value == 0 and coefficients.sum() == 0:
            self.tie(positions[0], positions[1])
        else:
            self.restrictions.append(Restriction(positions, coefficients, value, text))

    def equate(self, places: Sequence[Place]) -> None:
        rows = [component.row(at, index) for component, at, index in places]
        for one, other in itertools.pairwise(rows):
            assert one is not None and other is not None
            self.restrict([(1, one), (-1, other)], 0, "")

    def equate_all(self, one: Component, other: Component) -> None:
        """Hold two components of the same form equal, class by class."""
        if one.relative().all() and other.relative().all() and not isinstance(one, Predicted):
            self.tie(one.positions, other.positions)
            return
        pairs = counterparts(one, other)
        for at, (mine, theirs) in itertools.product(range(len(one.reported_classes)), pairs):
            self.equate([(one, at, mine), (other, at, theirs)])


def structural(plan: Plan, schema: Schema, components: Sequence[Component]) -> Equalities:
    found = Equalities()
    shared: dict[tuple[int | None, Label], list[Place]] = {}
    _check_equal(schema, components)
    for component in components:
        if isinstance(component, Membership):
            _identify(found, component)
        elif isinstance(component, Item):
            if {"all", "intercepts"} & set(component.responses[0].rules[0].equal):
                found.tie(component.positions[1:], component.positions[:-1])
        elif isinstance(component, Predicted):
            for index, own in enumerate(component.labels):
                if is_shared(plan, component, own):
                    places = shared.setdefault((component.group, own), [])
                    places += [(component, at, index) for at in range(component.sets)]
    for places in shared.values():
        found.equate(places)
    for names in plan.uniform:
        _make_uniform(found, names, schema, components)
    for one, other in wave_pairs(plan, schema, components):
        found.equate_all(one, other)
    return found


def _identify(found: Equalities, component: Membership) -> None:
    """Pin the first class's logits, and keep the sets to what the formula's terms can express."""
    if component.scaling is None:
        return
    positions = component.by_class(component.positions)
    found.restrictions += [Restriction(np.array([at]), np.ones(1), 0.0, "") for at in positions[0]]
    coding = component.coding[1]
    if coding.shape[0] > coding.shape[1]:
        scale = np.kron(np.eye(component.sets), component.scaling.coefficients())
        # Orthonormal in the internal coordinates, so that a predictor's units do not matter.
        spanned = np.linalg.solve(scale, coding)
        excluded = np.linalg.qr(spanned, mode="complete")[0][:, coding.shape[1] :].T
        found.restrictions += [
            Restriction(own, row, 0.0, "") for own in positions[1:] for row in excluded
        ]


def _rule(component: Predicted, response: str) -> Rule:
    return next(side.rule for side in component.sides if side.response == response)


def _spellings(terms: Terms, at: int) -> set[str]:
    """The ways to name a design's column in `equal=`: itself, or its whole term."""
    names = {terms.names[at], ":".join(terms.term_of[at])}
    names |= {name[2:-1] for name in names if name.startswith("C(") and name.endswith(")")}
    return {_bare(name) for name in names if name}


def _bare(text: str) -> str:
    return text.replace(" ", "").replace("`", "")


def is_shared(plan: Plan, component: Predicted, own: Label) -> bool:
    """Whether `equal` holds this parameter equal across classes."""
    if own.kind in ("cov", "assoc"):
        other = component.partner(own)
        stated = plan.pairs[own.response, other]
        equals = [stated] if stated else [_rule(component, n).equal for n in (own.response, other)]
        return all({"all", "covariances"} & set(equal) for equal in equals)
    equal = {_bare(word) for word in _rule(component, own.response).equal}
    if own.is_intercept or own.kind != "coef":
        return bool(equal & {"all", "intercepts" if own.is_intercept else "variances"})
    terms = next(side.terms for side in component.sides if side.response == own.response)
    return bool(equal & {"all", "slopes", *_spellings(terms, terms.names.index(own.term))})


def _check_equal(schema: Schema, components: Sequence[Component]) -> None:
    for response in schema.responses.values():
        for rule in response.rules:
            terms = schema.terms[rule.predictors]
            for word in rule.equal:
                if word in _WORDS:
                    continue
                valid = {name for at in range(len(terms.names)) for name in _spellings(terms, at)}
                if _bare(word) not in valid - {"1"}:
                    raise ModelError(
                        f"equal={word} names no term of {response.name} ~ {terms.text}."
                        f"{suggest(word, [*_WORDS, *sorted(valid - {'1'})])}"
                    )


def _make_uniform(
    found: Equalities, names: Sequence[str], schema: Schema, components: Sequence[Component]
) -> None:
    """One variance, and one covariance, for all of `names` within each class."""
    for name in names:
        families = schema.responses[name].families if name in schema.responses else ()
        if any(family.name != "gaussian" for family in families):
            raise ModelError(f"covariance= needs Gaussian responses, and {name!r} is not one.")
    places: dict[tuple[int | None, int, str], list[Place]] = {}
    for component in components:
        for index, own in enumerate(component.labels):
            if own.kind in ("var", "cov") and {own.response, own.term or own.response} <= set(
                names
            ):
                for at, number in enumerate(component.classes):
                    key = component.group, number, own.kind
                    places.setdefault(key, []).append((component, at, index))
    for alike in places.values():
        found.equate(alike)
