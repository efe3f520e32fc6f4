"""Which parameters of one wave stand for which of another."""

from __future__ import annotations

from collections.abc import Sequence

from lcapy.design.components.base import Component, Label, Measurement
from lcapy.design.components.membership import Membership
from lcapy.design.plan import Plan
from lcapy.design.schema import Schema
from lcapy.errors import ModelError, listing


def wave_pairs(
    plan: Plan, schema: Schema, components: Sequence[Component]
) -> list[tuple[Component, Component]]:
    """The components that `invariant="waves"` and `"transitions"` hold equal."""
    pairs: list[tuple[Component, Component]] = []
    for word, wanted in (
        ("waves", lambda c: isinstance(c, Measurement)),
        ("transitions", lambda c: isinstance(c, Membership) and c.prior.parents),
    ):
        if word not in schema.settings.invariant:
            continue
        by_latent: dict[str, list[Component]] = {}
        for component in filter(wanted, components):
            by_latent.setdefault(component.latent, []).append(component)
        if len(by_latent) < 2:
            what = "latent variables" if word == "waves" else "transitions, as in T2 ~ T1; T3 ~ T2"
            raise ModelError(f'invariant="{word}" needs two or more {what}.')
        (name, first), *later = by_latent.items()
        for other, own in later:
            if [_form(plan, c) for c in first] != [_form(plan, c) for c in own]:
                raise ModelError(
                    f'invariant="{word}" needs {name} and {other} to match in classes, and in the '
                    f"order, families, levels, terms and ~~ of their equations: {name} has "
                    f"{listing(map(_describe, first), 12)}; {other} has "
                    f"{listing(map(_describe, own), 12)}. Use constraints= for a partial match."
                )
            pairs += zip(first, own, strict=True)
    return pairs


def counterparts(one: Component, other: Component) -> list[tuple[int, int]]:
    """The indices of matching labels. Terms of one role match by name, or else by position."""
    pairs: list[tuple[int, int]] = []
    others = _roles(other)
    for role, mine in _roles(one).items():
        theirs = others[role]
        if sorted(name for name, _ in mine) == sorted(name for name, _ in theirs):
            mine, theirs = sorted(mine), sorted(theirs)
        pairs += [(a, b) for (_, a), (_, b) in zip(mine, theirs, strict=True)]
    return sorted(pairs)


def _roles(component: Component) -> dict[object, list[tuple[list[str], int]]]:
    """Each label's observed factors and index, under what it must share with its counterpart."""
    found: dict[object, list[tuple[list[str], int]]] = {}
    for index, own in enumerate(component.labels):
        role, factors = _role(component, own)
        found.setdefault(role, []).append((sorted(factors), index))
    return found


def _role(component: Component, own: Label) -> tuple[object, list[str]]:
    factors = own.term.split(":")
    if isinstance(component, Membership):
        written = dict.fromkeys(name for latents, _ in component.prior.terms for name in latents)
        dummies = {
            f"{name}={number + 1}": (at, number)
            for at, name in enumerate(written)
            for number in component.parent_classes[component.prior.parents.index(name)]
        }
        observed = [factor for factor in factors if factor not in dummies]
        latent = frozenset(dummies[factor] for factor in factors if factor in dummies)
        return (latent, own.is_intercept, bool(observed)), observed
    assert isinstance(component, Measurement)
    names = [response.name for response in component.responses]
    role = own.kind, names.index(own.response), own.level, own.is_intercept
    if own.kind in ("cov", "assoc"):
        return (*role, names.index(component.partner(own))), []
    return role, factors


def _form(plan: Plan, component: Component) -> object:
    responses = component.responses if isinstance(component, Measurement) else ()
    # Among the responses as written, since one that never varies is left out of the model.
    written = [name for name, latent in plan.latent_of.items() if latent == component.latent]
    families = [
        (written.index(r.name), r.levels, [(f.name, f.link) for f in r.families]) for r in responses
    ]
    roles = {role: len(own) for role, own in _roles(component).items()}
    return component.classes, component.sets, component.group, families, roles


def _describe(component: Component) -> str:
    if not isinstance(component, Measurement):
        return f"{len(component.classes)} classes and {len(component.labels)} terms"
    return " ~~ ".join(
        f"{own.name} ({'/'.join(own.labels) or own.families[0].name})"
        for own in component.responses
    )
