"""The names of a model's parameters, and linear expressions in them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lcapy.design.columns import label
from lcapy.design.components.base import Component, Label
from lcapy.design.components.membership import Membership
from lcapy.design.schema import Schema
from lcapy.errors import ModelError
from lcapy.syntax.linear import parse_linear


class Parameter(NamedTuple):
    """A reported parameter: entry [at, index] of what its component reports."""

    name: str
    component: int
    at: int
    index_: int
    label: Label
    class_: int
    group: int | None


class Linear(NamedTuple):
    """sum(coefficient * parameter) + constant, and the text that it came from."""

    coefficients: dict[str, float]
    constant: float
    text: str


def suffix(schema: Schema, component: Component, number: int | None) -> str:
    """The brackets after a name: its class, unless there is no latent variable, and its group."""
    parts = [str(number + 1)] if component.latent and number is not None else []
    if component.group is not None and schema.groups is not None:
        parts.append(f"{schema.settings.group}={label(schema.groups[component.group])}")
    return f"[{','.join(parts)}]" if parts else ""


def _written(own: Label, component: Component, latents: Collection[str]) -> str:
    """`C~1` belongs to the latent variable, so a response of that name has `column(C)~1`."""
    clashes = own.kind == "coef" and not own.level and own.response in latents
    if clashes and not isinstance(component, Membership):
        return str(own._replace(response=f"column({own.response})"))
    return str(own)


class Parameters:
    """All reported parameters in Stata's order: membership first, then class by class."""

    def __init__(self, schema: Schema, components: Sequence[Component]) -> None:
        self.schema, self.components = schema, components
        latents = {name: at for at, name in enumerate(dict.fromkeys(c.latent for c in components))}
        names: list[str] = []
        keys, counts, auxiliary = [], [], []  # the first two for each class of each component
        for component in components:
            texts = [_written(own, component, latents) for own in component.labels]
            is_auxiliary = [own.kind not in ("coef", "cut") for own in component.labels]
            group = -1 if component.group is None else component.group
            key = not isinstance(component, Membership), group, latents[component.latent]
            classes = component.reported_classes
            tails = [suffix(schema, component, number) for number in classes]
            names += [text + tail for tail in tails for text in texts]
            keys += [(*key, number) for number in classes]
            counts += [len(texts)] * len(classes)
            auxiliary += is_auxiliary * len(classes)
        by_parameter = np.array(keys, int).reshape(-1, 4).repeat(counts, axis=0)
        # Where each stands among the components' reports, laid end to end.
        self.order = np.lexsort([auxiliary, *by_parameter.T[::-1]])
        self.names = [names[at] for at in self.order.tolist()]

    @cached_property
    def all(self) -> list[Parameter]:
        places = [
            (which, at, index, own, number, component.group)
            for which, component in enumerate(self.components)
            for at, number in enumerate(component.reported_classes)
            for index, own in enumerate(component.labels)
        ]
        order = self.order.tolist()
        return [Parameter(name, *places[at]) for name, at in zip(self.names, order, strict=True)]

    @cached_property
    def by_name(self) -> dict[str, Parameter]:
        return dict(zip(self.names, self.all, strict=True))

    @cached_property
    def aliases(self) -> dict[str, list[str]]:
        """`A[1]` for the intercepts of A in class 1, and `cov(b,a)` for `cov(a,b)`."""
        found: dict[str, list[str]] = {}
        for parameter in self.all:
            own, component = parameter.label, self.components[parameter.component]
            tail = suffix(self.schema, component, parameter.class_)
            if isinstance(component, Membership) and own.response in self.schema.responses:
                continue  # the bare name is the response's
            if own.is_intercept:
                found.setdefault(own.response + tail, []).append(parameter.name)
            elif own.kind in ("cov", "assoc") and not own.level:
                found[f"{own.kind}({own.term},{own.response}){tail}"] = [parameter.name]
        return found

    def linear(self, text: str, others: Collection[str] = ()) -> list[Linear]:
        """The expressions in `text`, one for each intercept that a bare name stands for."""
        found = []
        for terms, constant in parse_linear(text, [*self.names, *self.aliases, *others]):
            lists = {name: self.aliases.get(name, [name]) for name in terms}
            lengths = {len(names) for names in lists.values()} or {1}
            if len(lengths) > 1:
                raise ModelError(
                    f"In {text!r}, the names stand for different numbers of intercepts. Name the "
                    "parameters one by one, as fit.params does."
                )
            for at in range(lengths.pop()):
                coefficients: dict[str, float] = {}
                for name, names in lists.items():
                    coefficients[names[at]] = coefficients.get(names[at], 0) + terms[name]
                found.append(Linear({n: c for n, c in coefficients.items() if c}, constant, text))
        return found
