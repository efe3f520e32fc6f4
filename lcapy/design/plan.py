"""Resolves a graph against the frame's column names: which equation holds where."""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from lcapy.design import frames
from lcapy.design.terms import expand
from lcapy.errors import ModelError, listing
from lcapy.families import COLUMN_OPTIONS
from lcapy.graph import Association, Equation, Latent, ModelGraph, Span, quote
from lcapy.syntax.rhs import names_in

NO_LATENT = Latent("", 1)
SHIFTS = ("offset", "exposure")
RECORDED = ("event", "upper")  # options whose columns are part of the response
DEFAULT_EQUAL = ("variances", "covariances")


@dataclass(frozen=True)
class Rule:
    """The right-hand side and options of one response in some classes, counted from 0."""

    classes: tuple[int, ...]
    predictors: str
    options: Mapping[str, Any]

    @cached_property
    def columns(self) -> dict[str, str | float]:
        """The options whose value is a column or a number that stands for one."""
        return {k: v for k, v in self.options.items() if k in COLUMN_OPTIONS or k in SHIFTS}

    @property
    def equal(self) -> tuple[str, ...]:
        return tuple(self.options.get("equal", DEFAULT_EQUAL))


@dataclass(frozen=True)
class Prior:
    """A latent variable's membership model, split into observed and latent predictors.

    `terms` pairs the latent variables in each term with its observed factors.
    """

    latent: Latent
    predictors: str = "1"
    parents: tuple[str, ...] = ()
    terms: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...] = ()


@dataclass(frozen=True)
class Plan:
    """Each response's rules, in an order in which predictors come before what they predict."""

    priors: tuple[Prior, ...]
    rules: dict[str, tuple[Rule, ...]]
    latent_of: dict[str, str]
    first_equation: dict[str, int]
    causal_order: tuple[str, ...]
    pairs: dict[tuple[str, str], tuple[str, ...] | None]  # `~~`, each with its own `equal`
    uniform: list[tuple[str, ...]] = field(default_factory=list)  # one variance, one covariance
    measured: bool = False  # by an earlier step, so that rows and classes need no response


def resolve(graph: ModelGraph, frame: pd.DataFrame, measured: bool = False) -> Plan:
    latents = {latent.name: latent for latent in graph.latents or (NO_LATENT,)}
    stated_in: dict[str, list[int]] = {}  # each response's equations
    latent_of: dict[str, str] = {}
    pairs: dict[tuple[str, str], tuple[str, ...] | None] = {}
    uniform: list[tuple[str, ...]] = []
    for at, equation in enumerate(graph.equations):
        responses = _responses(equation, frame)
        for name in responses:
            _assign_latent(name, equation, latent_of, latents)
            stated_in.setdefault(name, []).append(at)
        if structure := _structure(equation, responses):  # it replaces any earlier one
            pairs = {pair: None for pair in pairs if not set(pair) <= set(responses)}
            uniform = [names for names in uniform if not set(names) <= set(responses)]
        if structure in ("unstructured", "exchangeable"):
            pairs.update(dict.fromkeys(itertools.combinations(responses, 2)))
        if structure in ("exchangeable", "identity"):
            uniform.append(tuple(responses))
    order = {name: at for at, name in enumerate(stated_in)}
    pairs = {(min(p, key=order.__getitem__), max(p, key=order.__getitem__)): None for p in pairs}
    for pair in graph.associations:
        for name in (pair.left, pair.right):
            if name not in stated_in:
                frames.require(frame, name, "named in ~~")
                raise ModelError(f"{name!r} is named in ~~ but is not a response. Add {name} ~ 1.")
        left, right = sorted((pair.left, pair.right), key=order.__getitem__)
        pairs[left, right] = _pair_equal(pair)
    for left, right in pairs:
        if latent_of[left] != latent_of[right]:
            raise ModelError(f"{left} ~~ {right} joins responses of different latent variables.")
    rules_of, by_equations = {}, {}
    for name, own in stated_in.items():
        latent, key = latents[latent_of[name]], (latent_of[name], *own)
        if key not in by_equations:
            by_equations[key] = _rules(name, [graph.equations[at] for at in own], latent)
        rules_of[name] = by_equations[key]
    first_equation = {name: own[0] for name, own in stated_in.items()}
    priors = tuple(_prior(latent, latents, frame) for latent in latents.values())
    for prior in priors:
        _check_prior(prior, latent_of, measured)
    causal_order = _causal_order(rules_of, latents, frame)
    return Plan(priors, rules_of, latent_of, first_equation, causal_order, pairs, uniform, measured)


def _structure(equation: Equation, responses: Sequence[str]) -> object:
    structure = dict(equation.options).get("covariance")
    if structure not in (None, "diagonal") and equation.classes:
        raise ModelError("covariance= cannot be limited to some classes. Use constraints=.")
    if structure not in (None, "diagonal") and len(responses) < 2:
        raise ModelError(
            f"covariance={structure} joins the responses of one equation, and {responses[0]!r} is "
            "alone in its own. List them together with +, or join two with ~~."
        )
    return structure


def _pair_equal(pair: Association) -> tuple[str, ...] | None:
    stated = dict(pair.options).get("equal")
    if not isinstance(stated, tuple):
        return None
    if others := set(stated) - {"none", "all", "covariances"}:
        raise ModelError(
            f"equal={listing(others)} does not apply to {pair.left} ~~ {pair.right}. Use none or "
            "covariances."
        )
    return tuple(map(str, stated))


def _responses(equation: Equation, frame: pd.DataFrame) -> list[str]:
    names: list[str] = []
    for response in equation.responses:
        if isinstance(response, Span):
            ends = response.first, response.last
            first, last = (frames.position(frame, end, "a response") for end in ends)
            if first > last:
                raise ModelError(
                    f"In {response}, {response.last!r} comes before {response.first!r} in the "
                    "data. Swap them, or list the columns with +."
                )
            names += frame.columns.tolist()[first : last + 1]
        else:
            frames.require(frame, response, "a response")
            names.append(response)
    return list(dict.fromkeys(names))


def _assign_latent(
    name: str, equation: Equation, latent_of: dict[str, str], latents: Mapping[str, Latent]
) -> None:
    stated = equation.latent if "" not in latents else ""
    if stated is None and name not in latent_of:
        raise ModelError(
            f"Say which latent variable governs {name!r}: end its equation with | and one of "
            f"{listing(latents)}."
        )
    known = latent_of.setdefault(name, stated or "")
    if stated not in (None, known):
        raise ModelError(f"{name!r} cannot depend on both {known} and {stated}. Choose one.")


def _refined(earlier: Rule | None, equation: Equation) -> Rule:
    """A later statement adds its terms and overrides the options that it states."""
    options = {key: value for key, value in equation.options if key != "covariance"}
    if earlier is None or options.get("family") == "pointmass":
        return Rule((), equation.predictors, options)
    if earlier.options.get("family") == "pointmass":  # it has nothing to refine
        return Rule((), equation.predictors, options) if equation.classes else earlier
    kept = {k: v for k, v in earlier.options.items() if k != "link" or "family" not in options}
    texts = dict.fromkeys(t for t in (earlier.predictors, equation.predictors) if t != "1")
    return Rule((), " + ".join(texts) or "1", {**kept, **options})


def _rules(name: str, equations: Sequence[Equation], latent: Latent) -> tuple[Rule, ...]:
    """What `equations` say of a response, with one rule for all classes that are alike."""
    by_class: dict[int, Rule] = {}
    for equation in equations:
        for number in equation.classes or range(1, latent.classes + 1):
            by_class[number - 1] = _refined(by_class.get(number - 1), equation)
    absent = [number + 1 for number in range(latent.classes) if number not in by_class]
    if absent:
        raise ModelError(
            f"{name!r} has no equation in class {listing(absent)} of {latent.name}, so those "
            f"classes could not be compared. Add {quote(name)} ~ 1 | {latent.name}{absent}."
        )
    alike: dict[Any, list[int]] = {}
    for number, rule in sorted(by_class.items()):
        alike.setdefault((rule.predictors, frozenset(rule.options.items())), []).append(number)
    rules = [replace(by_class[own[0]], classes=tuple(own)) for own in alike.values()]
    # A point mass is recorded as the other classes are. Among survival times, it is the cured.
    shared = {k: v for rule in rules[::-1] for k, v in rule.options.items() if k in RECORDED}
    masses = [rule for rule in rules if rule.options.get("family") == "pointmass"]
    uppers = {None, *(rule.options.get("upper") for rule in rules if rule not in masses)}
    if any(rule.options.get("upper") not in uppers for rule in masses):
        raise ModelError(f"The pointmass of {name!r} takes upper= from the other classes. Move it.")
    return tuple(
        replace(rule, options={**shared, **rule.options}) if rule in masses else rule
        for rule in rules
    )


def _prior(latent: Latent, latents: Mapping[str, Latent], frame: pd.DataFrame) -> Prior:
    text = latent.predictors
    if text is None:
        return Prior(latent)
    parents = tuple(name for name in latents if name in names_in(text))
    for name in (latent.name, *parents):
        if name in frame.columns:
            raise ModelError(
                f"In '{latent.name} ~ {text}', {name} could mean the latent variable or the column "
                f"of that name. Rename the latent variable, as in | Class({latents[name].classes})."
            )
    if not parents:
        return Prior(latent, text)
    terms = [
        (tuple(p for p in parents if p in term), tuple(f for f in term if f not in parents))
        for term in expand(text)
    ]
    for own, observed in terms:
        hidden = any(name in parents for factor in observed for name in _names(factor))
        lower = [(fewer, observed) for fewer in itertools.combinations(own, max(len(own) - 1, 0))]
        if hidden or ((), ()) not in terms or not set(lower) <= set(terms):
            raise ModelError(
                f"In '{latent.name} ~ {text}', a latent predictor must stand alone or be crossed "
                f"with *, as in {parents[0]} * x, and the intercept must be kept."
            )
    observed_terms = (":".join(map(_written, seen)) for own, seen in terms if seen and not own)
    return Prior(latent, " + ".join(observed_terms) or "1", parents, tuple(terms))


def _names(factor: str) -> Sequence[str]:
    return names_in(_written(factor))


def _written(factor: str) -> str:
    return factor if factor.endswith(")") else quote(factor)


def _check_prior(prior: Prior, latent_of: Mapping[str, str], measured: bool) -> None:
    name = prior.latent.name
    if name not in latent_of.values() and not measured:
        raise ModelError(f"The latent variable {name} has no responses. Add an equation | {name}.")
    for variable in names_in(prior.predictors):
        if variable in latent_of:
            raise ModelError(
                f"{variable!r} is a response, so it cannot also predict {name}: that is a cycle. "
                "Remove it from one side."
            )


def _causal_order(
    rules: Mapping[str, Sequence[Rule]], latents: Mapping[str, Latent], frame: pd.DataFrame
) -> tuple[str, ...]:
    named = {rule.predictors for own in rules.values() for rule in own}
    variables = {text: names_in(text) for text in named}
    for text, names in variables.items():
        for name in names:
            if name in latents and name not in frame.columns:
                raise ModelError(
                    f"The latent variable {name} cannot stand in {text!r}: every coefficient "
                    f"already differs by class. End the equation with | {name} instead."
                )
    causes = {
        response: [name for rule in own for name in variables[rule.predictors] if name in rules]
        for response, own in rules.items()
    }
    if not any(causes.values()):
        return tuple(rules)
    try:
        return tuple(graphlib.TopologicalSorter(causes).static_order())
    except graphlib.CycleError as error:
        raise ModelError(
            f"The path model has a cycle: {' -> '.join(error.args[1])}. Remove one of these paths."
        ) from None
