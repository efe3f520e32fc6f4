"""Gives each response its levels and family, from the formula or else from its values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcapy import limits
from lcapy.arrays import Array
from lcapy.design.columns import Column, Level, label
from lcapy.design.plan import SHIFTS, Plan, Rule
from lcapy.errors import DataError, ModelError, listing
from lcapy.families import Family, canonical, make_family

WITH_LEVELS = ("bernoulli", "categorical", "ordinal")
_NOT_THE_FAMILYS = ("family", "equal", "levels", "base", *SHIFTS)
MOST_SCALE_POINTS = 10


@dataclass(frozen=True)
class Response:
    """A response, with a family for each of its rules. With `levels`, it is held as codes."""

    name: str
    latent: str
    levels: tuple[Level, ...] | None
    rules: tuple[Rule, ...]
    families: tuple[Family, ...]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(label, self.levels or ()))

    def encode(self, column: Column, strict: bool) -> Array:
        if self.levels is not None:
            return column.coded(self.levels, strict)
        return column.numbers(f"a {self.families[-1].name} response")

    def values(self, stored: Array, family: Family) -> Array:
        """The stored values as `family` takes them: floats, with NaN for missing."""
        if self.levels is None:
            return stored
        table = range(len(self.levels)) if family.name in WITH_LEVELS else self.levels
        return np.array([*table, np.nan], float)[stored]


def stated_family(rule: Rule) -> str | None:
    word = rule.options.get("family")
    return None if word is None else canonical(word)[0]


def describe(plan: Plan, columns: Mapping[str, Column]) -> dict[str, Response]:
    """The responses, given the values of each in the rows where it is fitted."""
    scales: dict[int, list[Column]] = {}
    for name, column in columns.items():
        rules = plan.rules[name]
        unstated = any(stated_family(r) is None and "levels" not in r.options for r in rules)
        if unstated and column.numeric and len(column.levels or "many") > 2:
            scales.setdefault(plan.first_equation[name], []).append(column)
    verdicts = {at: all(map(_is_scale, own)) for at, own in scales.items()}
    responses = {}
    for name, column in columns.items():
        rules = plan.rules[name]
        scale = verdicts.get(plan.first_equation[name], False)
        words = [rule.options.get("family") or _guess(column, rule, scale, plan) for rule in rules]
        levels = _levels(column, rules, [canonical(word)[0] for word in words])
        families = tuple(
            _family(name, word, rule, len(levels or ()))
            for word, rule in zip(words, rules, strict=True)
        )
        if all(family.name == "pointmass" for family in families):
            raise ModelError(f"{name!r} is a pointmass in every class. Give some class a family.")
        responses[name] = Response(name, plan.latent_of[name], levels, rules, families)
    return responses


def _is_scale(column: Column) -> bool:
    levels = column.levels
    if levels is None or len(levels) > MOST_SCALE_POINTS:
        return False
    return all(float(level) % 1 == 0 for level in levels)


def _guess(column: Column, rule: Rule, scale: bool, plan: Plan) -> str:
    if len(rule.options.get("levels", column.levels) or ()) == 2:
        return "bernoulli"
    if not column.numeric or "levels" in rule.options:
        return "categorical"
    if not scale:
        return "gaussian"
    first = plan.first_equation[column.name]
    peers = [name for name, at in plan.first_equation.items() if at == first]
    if all(any(r.predictors != "1" for r in plan.rules[name]) for name in peers):
        raise ModelError(
            f"{column.name!r} has the whole numbers {listing(column.levels or (), 10)} and "
            "predictors, so it could be ordinal, categorical, a count or continuous. State it, as "
            "in family=ologit, family=mlogit, family=poisson or family=gaussian."
        )
    return "categorical"


def _levels(column: Column, rules: tuple[Rule, ...], names: list[str]) -> tuple[Level, ...] | None:
    options = {key: value for rule in rules for key, value in rule.options.items()}
    name, levels = column.name, column.levels
    for option in ("levels", "base"):
        if any(
            rule.options.get(option, options.get(option)) != options.get(option) for rule in rules
        ):
            raise ModelError(
                f"{name!r} has a different {option}= in some classes. State one for all."
            )
    if not set(names) & set(WITH_LEVELS):
        for option in {"levels", "base"} & set(options):
            raise ModelError(f"{option}= does not apply to {name!r}, which is {names[-1]}.")
        return None
    if set(names) - {*WITH_LEVELS, "pointmass"}:
        raise ModelError(f"{name!r} cannot be {' in some classes and '.join(sorted(set(names)))}.")
    if "pointmass" in names:
        column.numbers("it has a pointmass")
    count = len(levels) if levels is not None else len(np.unique(column.values))
    if "bernoulli" in names and count > 2:
        raise DataError(
            f"{name!r} must have two values to be bernoulli, but it has {count:,}: "
            f"{_tally(column)}. Recode the extra values, list missing codes in na_values=, or "
            "choose another family."
        )
    if levels is None or count > limits.LEVELS or count > max(20, len(column.values) // 2):
        raise DataError(
            f"{name!r} has {count:,} distinct values in {len(column.values):,} rows, too many for "
            f"a categorical response (the limit is {limits.LEVELS}, and half the rows). If it is "
            "an identifier, leave it out; if it is a quantity, give it a numeric family."
        )
    if "levels" in options:
        codes = Column(name, np.arange(count), levels).coded(options["levels"])
        levels = tuple(levels[at] for at in np.argsort(codes))
    elif "ordinal" in names and not column.ordered:
        raise DataError(
            f"{name!r} is ordinal, but nothing says how {listing(levels)} are ordered. State "
            "levels=[lowest, ..., highest], or make it an ordered Categorical."
        )
    if "base" in options:
        if set(names) != {"categorical"}:
            raise ModelError(f"base= applies to a categorical response, and {name!r} is not one.")
        base = Column(name, np.zeros(1, int), (options["base"],)).coded(levels)[0]
        levels = (levels[base], *levels[:base], *levels[base + 1 :])
    return levels


def _tally(column: Column) -> str:
    codes, counts = np.unique(column.values, return_counts=True)
    values = codes.tolist() if column.levels is None else [column.levels[code] for code in codes]
    rarest = np.argsort(counts, kind="stable")
    return listing(f"{label(values[at])} ({counts[at]:,} rows)" for at in rarest)


def _family(name: str, word: str, rule: Rule, levels: int) -> Family:
    options = {key: value for key, value in rule.options.items() if key not in _NOT_THE_FAMILYS}
    try:
        family = make_family(word, options, levels if canonical(word)[0] in WITH_LEVELS else 0)
    except ModelError as error:
        raise ModelError(f"For {name!r}: {error}") from None
    if family.name == "pointmass" and rule.predictors not in ("0", "1"):
        raise ModelError(f"A pointmass takes no predictors: write {name} ~ 0.")
    for option in set(SHIFTS) & set(rule.options):
        if family.name in ("categorical", "pointmass"):
            raise ModelError(f"{option}= does not apply to {name!r}, which is {family.name}.")
        if option == "exposure" and family.link != "log":
            raise ModelError(f"exposure= needs a log link, which {name!r} lacks. Use offset=.")
    return family
