"""The sections of a file that say what the model is: "model", "variables" and "blocks".

Classes count from 1 in the file. Every key is spelt out here, so that renaming anything in the
package cannot change the format.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from lcapy.design import saved_terms
from lcapy.design.components.base import Component
from lcapy.design.components.dependent import Associated, Correlated
from lcapy.design.components.item import Item
from lcapy.design.components.membership import Membership
from lcapy.design.components.regressed import Predicted, Regressed, Side
from lcapy.design.plan import Plan, Rule, resolve
from lcapy.design.responses import Response
from lcapy.design.scaling import Aliases, Scaling
from lcapy.design.schema import Schema
from lcapy.design.settings import Settings
from lcapy.design.spec import Spec
from lcapy.design.terms import Terms
from lcapy.engine.space.base import Restriction
from lcapy.engine.space.space import Constraints
from lcapy.families import FAMILIES, Family
from lcapy.families.base import Units
from lcapy.saving.values import Json, floats, positions, require, tuples
from lcapy.syntax.formula import parse

_OPTIONS = (
    *("freq", "weights", "cluster", "strata", "subpop", "group", "id"),
    *("invariant", "constraints", "missing"),
)
_KINDS: dict[type, str] = {
    Membership: "membership",
    Item: "probabilities",
    Regressed: "regression",
    Correlated: "multivariate normal",
    Associated: "log-linear",
}


def write(spec: Spec, columns: Sequence[str]) -> Json:
    schema, settings = spec.schema, spec.schema.settings
    codes = settings.na_values
    options = {name: getattr(settings, name) for name in _OPTIONS}
    options["na_values"] = dict(codes) if isinstance(codes, Mapping) else list(codes)
    return {
        "model": {"formula": str(spec.graph), "columns": columns, "options": options},
        "variables": {
            "groups": schema.groups,
            "responses": [
                {"name": own.name, "levels": own.levels, "families": [*map(_family, own.families)]}
                for own in schema.responses.values()
            ],
            "predictors": [_terms(own) for own in schema.terms.values()],
        },
        "blocks": [_block(own) for own in spec.components],
        "constraints": {
            "sums_to_one_with": spec.constraints.simplex,
            "equal": spec.constraints.ties.T,
            "linear": [
                {"positions": at, "coefficients": factors, "value": value, "text": text}
                for at, factors, value, text in spec.constraints.restrictions
            ],
            "interchangeable": {
                name: [*map(_numbers, sets)] for name, sets in spec.interchangeable.items()
            },
        },
    }


def read(document: Json) -> Spec:
    model, variables = document["model"], document["variables"]
    graph = parse(model["formula"])
    # Every right-hand side, used or not, because the graph can be given to `fit` again.
    names = {*model["columns"], *(latent.name for latent in graph.latents)}
    texts = [own.predictors for own in graph.equations]
    texts += [own.predictors for own in graph.latents if own.predictors]
    for text in dict.fromkeys([*texts, *(own["text"] for own in variables["predictors"])]):
        saved_terms.check(text, names)
    plan = resolve(graph, pd.DataFrame(columns=model["columns"]))
    options, codes = model["options"], model["options"]["na_values"]
    settings = Settings(
        **{name: tuples(options[name]) for name in _OPTIONS},
        na_values={k: tuples(v) for k, v in codes.items()}
        if isinstance(codes, dict)
        else tuples(codes),
    )
    schema = Schema(
        settings=settings,
        responses={own["name"]: _read_response(own, plan) for own in variables["responses"]},
        terms={own["text"]: _read_terms(own) for own in variables["predictors"]},
        groups=tuples(variables["groups"]),
    )
    components: list[Component] = []
    size = 0
    for block in document["blocks"]:
        components.append(_read_block(block, plan, schema, size))
        size += components[-1].positions.size
    stated = document["constraints"]
    linear = (
        Restriction(
            positions(row["positions"], size),
            floats(row["coefficients"]),
            row["value"],
            row["text"],
        )
        for row in stated["linear"]
    )
    constraints = Constraints(
        np.array(stated["sums_to_one_with"], int).reshape(size),
        positions(stated["equal"], size).reshape(-1, 2).T,
        tuple(linear),
    )
    alike = {name: tuple(map(_classes, own)) for name, own in stated["interchangeable"].items()}
    return Spec(graph, plan, schema, tuple(components), constraints, alike)


def _numbers(classes: Sequence[int]) -> list[int]:
    return [number + 1 for number in classes]


def _classes(numbers: Sequence[int]) -> tuple[int, ...]:
    return tuple(number - 1 for number in numbers)


def _family(family: Family) -> Json:
    return {"name": family.name, **{own.name: getattr(family, own.name) for own in fields(family)}}


def _read_family(found: Json) -> Any:
    options = {key: tuples(value) for key, value in found.items() if key != "name"}
    return FAMILIES[found["name"]](**options)


def _read_response(found: Json, plan: Plan) -> Response:
    name, families = found["name"], tuple(map(_read_family, found["families"]))
    require(len(families) == len(plan.rules[name]), f"{name} has the wrong number of families")
    return Response(name, plan.latent_of[name], tuples(found["levels"]), plan.rules[name], families)


def _terms(terms: Terms) -> Json:
    return {
        "text": terms.text,
        "variables": [{"name": name, "levels": own} for name, own in terms.variables.items()],
        "columns": [
            {"name": name, "factors": factors}
            for name, factors in zip(terms.names, terms.term_of, strict=True)
        ],
        "learnt": None if terms.model_spec is None else saved_terms.state_of(terms.model_spec),
    }


def _read_terms(found: Json) -> Terms:
    text, state = found["text"], found["learnt"]
    variables = {own["name"]: tuples(own["levels"]) for own in found["variables"]}
    names = tuple(own["name"] for own in found["columns"])
    factors = tuple(tuple(own["factors"]) for own in found["columns"])
    restored = None if state is None else saved_terms.restore(text, variables, names, state)
    return Terms(text, variables, names, factors, restored)


def _basis(scaling: Scaling) -> Json:
    return {
        "columns": scaling.kept,
        "centre": scaling.centre,
        "matrix": scaling.transform,
        "intercept": scaling.intercept,
        **({} if scaling.aliases is None else {"omitted": scaling.aliases._asdict()}),
    }


def _read_basis(found: Json) -> Scaling:
    count = len(found["columns"])
    centre, matrix = floats(found["centre"], count), floats(found["matrix"], count, count)
    aliases = None
    if "omitted" in found:
        omitted, size = found["omitted"], len(found["omitted"]["slack"])
        aliases = Aliases(floats(omitted["matrix"], size, count), floats(omitted["slack"], size))
    return Scaling(np.array(found["columns"], int), centre, matrix, found["intercept"], aliases)


def _block(own: Component) -> Json:
    found: Json = {
        "kind": _KINDS[type(own)],
        "latent": own.latent,
        "classes": _numbers(own.classes),
        "group": own.group,
    }
    if isinstance(own, Membership):
        found["given"] = [*map(_numbers, own.parent_classes)]
        found["base"] = own.base + 1
        found["basis"] = None if own.scaling is None else _basis(own.scaling)
    if isinstance(own, Item | Predicted):
        found["responses"] = [response.name for response in own.responses]
    if isinstance(own, Predicted):
        found["equations"] = [
            {
                "response": side.response,
                "level": side.level,
                "stated_for": _stated_for(side.rule),
                "basis": _basis(side.scaling),
                "units": side.units,
                "cutpoints": side.cutpoints,
            }
            for side in own.sides
        ]
    if isinstance(own, Regressed):
        found["stated_for"] = _stated_for(own.rule)
    if isinstance(own, Regressed | Associated):
        found["family"] = _family(own.family)
    if isinstance(own, Correlated):
        found["pairs"] = own.pairs
    return found


def _stated_for(rule: Rule) -> int:
    """A class, as the formula numbers them, whose equation this is."""
    return rule.classes[0] + 1


def _rule(response: Response, number: int) -> Rule:
    return {own: rule for rule in response.rules for own in rule.classes}[number - 1]


def _read_block(found: Json, plan: Plan, schema: Schema, start: int) -> Component:
    prior = {own.latent.name: own for own in plan.priors}[found["latent"]]
    kind, classes = found["kind"], _classes(found["classes"])
    require(set(classes) <= set(range(prior.latent.classes)), "a block has an unknown class")
    require(found["group"] in (None, *range(len(schema.groups or ()))), "a group is unknown")
    place = {"latent": found["latent"], "classes": classes, "group": found["group"], "start": start}
    if kind == "membership":
        return Membership(
            prior=prior,
            terms=schema.terms[prior.predictors],
            scaling=None if found["basis"] is None else _read_basis(found["basis"]),
            parent_classes=tuple(map(_classes, found["given"])),
            base=found["base"] - 1,
            **place,
        )
    place["responses"] = tuple(schema.responses[name] for name in found["responses"])
    if kind == "probabilities":
        return Item(**place)
    place["sides"] = _read_sides(found["equations"], schema)
    if kind == "multivariate normal":
        return Correlated(pairs=tuples(found["pairs"]), **place)
    if kind == "log-linear":
        return Associated(family=_read_family(found["family"]), **place)
    require(kind == "regression", f"there is no block of the kind {kind!r}")
    rule = _rule(place["responses"][0], found["stated_for"])
    return Regressed(family=_read_family(found["family"]), rule=rule, **place)


def _read_sides(equations: list[Json], schema: Schema) -> tuple[Side, ...]:
    sides = []
    bases: dict[str, Scaling] = {}  # equations with one basis share the work of applying it
    for own in equations:
        rule = _rule(schema.responses[own["response"]], own["stated_for"])
        basis = bases.setdefault(repr((rule.predictors, own["basis"])), _read_basis(own["basis"]))
        terms, units = schema.terms[rule.predictors], Units(*own["units"])
        sides.append(
            Side(own["response"], own["level"], rule, terms, basis, units, own["cutpoints"])
        )
    return tuple(sides)
