"""Chooses the component for each response and latent variable, and learns its internal scale."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lcapy import limits
from lcapy.arrays import Array
from lcapy.design import scaling
from lcapy.design.columns import label
from lcapy.design.components.base import Component, Measurement
from lcapy.design.components.dependent import Associated, Correlated
from lcapy.design.components.item import Item
from lcapy.design.components.membership import Membership
from lcapy.design.components.regressed import Regressed, Side, family_extras, raw_design
from lcapy.design.plan import Plan, Prior, Rule
from lcapy.design.records import Records
from lcapy.design.responses import WITH_LEVELS, Response
from lcapy.design.sample import Sample
from lcapy.design.schema import Schema
from lcapy.engine.space.base import connect
from lcapy.errors import DataError, ModelError, listing
from lcapy.families import Family, LogLinear
from lcapy.families.numerics import holds
from lcapy.families.pointmass import PointMass
from lcapy.syntax.rhs import names_in

_MOST_JOINT_LEVELS = 1_024


def build(
    plan: Plan, schema: Schema, sample: Sample, on_link_scale: Collection[str] = ()
) -> tuple[Component, ...]:
    """All components, laid out in the parameter vector.

    Items and latent variables named in `on_link_scale` are estimated as regressions, not as
    probabilities, because constraints on their coefficients are linear only there.
    """
    invariant, groups = schema.settings.invariant, range(len(schema.groups or ()))
    builder = _Builder(plan, schema, sample, on_link_scale)
    found: list[Component] = []
    for prior in plan.priors:
        for group in [None] if "shares" in invariant or not groups else groups:
            found.append(builder.membership(prior, group))
    for group in [None] if "measurement" in invariant or not groups else groups:
        for members in builder.dependent_sets():
            found += builder.measurements(members, group)
    start, free = 0, 0
    for at, component in enumerate(found):
        found[at] = replace(component, start=start)
        start += component.sets * component.size
        free += len(component.reported_classes) * len(component.labels)
    if free > limits.PARAMETERS:
        raise ModelError(
            f"The model has {free:,} parameters; the limit is {limits.PARAMETERS:,}, since their "
            "information matrix must fit in memory. Use fewer classes, levels or terms."
        )
    return tuple(found)


class Support(NamedTuple):
    """The observed rows that a family cannot have produced, and what it needs of a row."""

    at_pointmass: Array
    impossible: Array
    needed: str


def support(response: Response, family: Family, rule: Rule, records: Records) -> Support:
    stored, extras = records.values[response.name], family_extras(rule, records)
    y, seen = response.values(stored, family), records.observed(response.name)
    invalid, needed = family.invalid(y, extras)
    excluded = np.zeros(records.rows, bool)
    for atom in response.families:
        if isinstance(atom, PointMass) and not atom.is_cure and family.name != "pointmass":
            at_atom = holds(response.values(stored, atom), atom.value)
            excluded |= seen & at_atom & (invalid | family.is_density(y, extras))
    return Support(excluded, invalid & seen & ~excluded, needed)


def excluded_rows(response: Response, family: Family, rule: Rule, records: Records) -> Array:
    """The observed rows that `family` cannot have produced, because a pointmass did.

    Any other row outside its support is an error.
    """
    excluded, impossible, needed = support(response, family, rule, records)
    if impossible.any():
        values = response.values(records.values[response.name], family)[impossible]
        raise DataError(
            f"{response.name!r} is {family.name}, which needs {needed}, but it has "
            f"{listing(np.unique(values).tolist())}. Correct those values, list missing codes in "
            "na_values=, or choose another family."
        )
    return excluded


class _Builder:
    def __init__(
        self, plan: Plan, schema: Schema, sample: Sample, on_link_scale: Collection[str]
    ) -> None:
        self.plan, self.schema, self.sample = plan, schema, sample
        self.records, self.weights = sample.records, sample.row_weights
        self.on_link_scale = on_link_scale
        self.sizes = {prior.latent.name: prior.latent.classes for prior in plan.priors}
        self.pairs = [pair for pair in plan.pairs if set(pair) <= set(schema.responses)]
        self.scalings: dict[Any, scaling.Scaling] = {}

    def scaling(self, text: str, rows: Array, weights: Array, cutpoints: bool) -> scaling.Scaling:
        terms = self.schema.terms[text]
        key = text, cutpoints, weights is self.weights, (terms.variables and rows.tobytes()) or None
        if key not in self.scalings:
            design = raw_design(terms, self.records, cutpoints)
            own = slice(None) if rows.all() else rows
            intercept = terms.has_intercept or cutpoints
            self.scalings[key] = scaling.learn(design[:, own], weights[own], intercept)
        return self.scalings[key]

    def membership(self, prior: Prior, group: int | None) -> Membership:
        latent, terms = prior.latent, self.schema.terms[prior.predictors]
        crossed = not prior.parents or (prior.parents, ()) in prior.terms
        own = None
        if not (terms.names == ("1",) and crossed) or latent.name in self.on_link_scale:
            weights = self.weights
            if self.sample.owner is not None:
                weights = weights / np.bincount(self.sample.owner)[self.sample.owner]
            own = self.scaling(terms.text, self.records.in_group(group), weights, False)
            if not len(own.kept):
                raise ModelError(
                    f"'{latent.name} ~ {terms.text}' leaves no term. Keep its intercept."
                )
        return Membership(
            latent=latent.name,
            classes=tuple(range(latent.classes)),
            group=group,
            prior=prior,
            terms=terms,
            scaling=own,
            parent_classes=tuple(tuple(range(self.sizes[name])) for name in prior.parents),
        )

    def dependent_sets(self) -> list[list[Response]]:
        index = {name: at for at, name in enumerate(self.schema.responses)}
        links = np.array([[index[a], index[b]] for a, b in self.pairs], int).reshape(-1, 2).T
        sets: dict[int, list[Response]] = {}
        for leader, response in zip(
            connect(len(index), links), self.schema.responses.values(), strict=True
        ):
            sets.setdefault(leader, []).append(response)
        return list(sets.values())

    def measurements(self, members: list[Response], group: int | None) -> Iterator[Measurement]:
        first = members[0]
        for response in members if group is not None else ():
            if not self.rows(response, group).any():
                assert self.schema.groups is not None and group is not None
                raise DataError(
                    f"{response.name!r} is never observed in group "
                    f"{label(self.schema.groups[group])}"
                    ', so it needs invariant="measurement", or must be left out.'
                )
        rule_of = [{n: at for at, r in enumerate(own.rules) for n in r.classes} for own in members]
        alike: dict[tuple[int, ...], list[int]] = {}
        for number in range(self.sizes[first.latent]):
            alike.setdefault(tuple([own[number] for own in rule_of]), []).append(number)
        for rules, classes in alike.items():
            place: dict[str, Any] = {
                "latent": first.latent,
                "classes": tuple(classes),
                "group": group,
            }
            place["responses"] = tuple(members)
            if len(members) > 1:
                yield self.dependent(members, rules, place)
            elif self.is_item(first):
                yield Item(**place)
            else:
                family, sides = self.sides(first, rules[0], group)
                yield Regressed(family=family, rule=first.rules[rules[0]], sides=sides, **place)

    def is_item(self, response: Response) -> bool:
        rule, *others = response.rules
        plain = self.schema.terms[rule.predictors].names == ("1",) and not rule.columns
        discrete = response.levels is not None and response.name not in self.on_link_scale
        return discrete and plain and not others

    def rows(self, response: Response, group: int | None) -> Array:
        return self.records.observed(response.name) & self.records.in_group(group)

    def sides(
        self, response: Response, at: int, group: int | None
    ) -> tuple[Family, tuple[Side, ...]]:
        rule, family = response.rules[at], response.families[at]
        if (
            isinstance(family, PointMass)
            and response.levels
            and family.value not in response.levels
        ):
            raise ModelError(
                f"The pointmass of {response.name!r} lies at {family.value:g}, which is none of "
                f"its levels ({listing(response.labels)}). Say where with value=."
            )
        terms = self.schema.terms[rule.predictors]
        rows = self.rows(response, group) & ~excluded_rows(response, family, rule, self.records)
        if not rows.any():
            raise DataError(f"Every value of {response.name!r} lies at its pointmass.")
        own = slice(None) if rows.all() else rows
        y = response.values(self.records.values[response.name], family)[own]
        extras = {key: values[own] for key, values in family_extras(rule, self.records).items()}
        family = family.calibrated(y, extras, self.weights[own], terms.has_intercept)
        cutpoints = not family.has_intercept and family.n_linear > 0
        scaled = self.scaling(terms.text, rows, self.weights, cutpoints)
        levels = response.labels[1:] if family.name == "categorical" else [""] * family.n_linear
        return family, tuple(
            Side(response.name, level, rule, terms, scaled, family.units, cutpoints)
            for level in levels
        )

    def dependent(
        self, members: Sequence[Response], rules: Sequence[int], place: dict[str, Any]
    ) -> Measurement:
        names = [own.name for own in members]
        built = [
            self.sides(own, at, place["group"]) for own, at in zip(members, rules, strict=True)
        ]
        sides = tuple(side for _, own in built for side in own)
        pairs = tuple((names.index(a), names.index(b)) for a, b in self.pairs if a in names)
        kinds = {(family.name, family.link) for own in members for family in own.families}
        options = {key for own in members for rule in own.rules for key in rule.columns}
        if kinds == {("gaussian", "identity")} and options <= {"offset"}:
            return Correlated(sides=sides, pairs=pairs, **place)
        sizes = tuple(len(own.levels or ()) for own in members)
        nominal = kinds <= {(name, "logit") for name in WITH_LEVELS[:2]} and not options
        if not nominal:
            raise ModelError(
                f"~~ and covariance= join uncensored Gaussian responses, or bernoulli and "
                f"categorical ones with the logit link. {listing(names)} are "
                f"{listing(sorted(f'{name} ({link})' for name, link in kinds))}"
                f"{' with ' + listing(sorted(options)) if options else ''}. State family=, or let "
                f"one predict the other, as in {names[1]} ~ {names[0]}."
            )
        if math.prod(sizes) > _MOST_JOINT_LEVELS:
            raise ModelError(
                f"{listing(names)} are joined by ~~ into a table of {math.prod(sizes):,} cells; "
                f"the limit is {_MOST_JOINT_LEVELS:,}."
            )
        predictors = {name for side in sides for name in names_in(side.terms.text)}
        if predictors & set(names):
            raise ModelError(f"{listing(names)} are joined by ~~, so none can predict another.")
        if any((self.rows(own, None) != self.rows(members[0], None)).any() for own in members):
            self.check_predictors_known(members, sides)
        return Associated(sides=sides, family=LogLinear("logit", sizes, pairs), **place)

    def check_predictors_known(self, members: Sequence[Response], sides: Sequence[Side]) -> None:
        """An item that is summed out of a joint table still needs its predictors."""
        rows = np.any([self.rows(own, None) for own in members], axis=0)
        for side in sides:
            if np.isnan(self.records.design(side.terms.text)[:, rows]).any():
                raise DataError(
                    f"{side.response!r} is joined to other items by ~~, so its predictors "
                    f"({side.terms.text}) cannot be missing. Fill them in or use "
                    'missing="listwise".'
                )
