"""A model bound to its variables, without their rows: all that a prediction needs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Component, Measurement
from lcapy.design.components.membership import Membership
from lcapy.design.parameters import Parameters
from lcapy.design.plan import Plan
from lcapy.design.schema import Schema
from lcapy.engine.space.space import Constraints
from lcapy.graph import ModelGraph


@dataclass(frozen=True, eq=False)
class Spec:
    """The graph, the schema, the components and the constraints on their parameter vector.

    A model without a latent variable has one with an empty name and a single class.
    """

    graph: ModelGraph
    plan: Plan
    schema: Schema
    components: tuple[Component, ...]
    constraints: Constraints
    interchangeable: dict[str, tuple[tuple[int, ...], ...]]  # classes that the model treats alike

    @cached_property
    def latents(self) -> dict[str, int]:
        """The number of classes of each latent variable, in the order of the engine's axes."""
        return {prior.latent.name: prior.latent.classes for prior in self.plan.priors}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.latents.values())

    @property
    def size(self) -> int:
        return len(self.constraints.simplex)

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.schema, self.components)

    @property
    def memberships(self) -> list[Membership]:
        return [own for own in self.components if isinstance(own, Membership)]

    @property
    def measurements(self) -> list[Measurement]:
        return [own for own in self.components if isinstance(own, Measurement)]

    def option_columns(
        self, options: Collection[str] | None = None, responses: Collection[str] | None = None
    ) -> dict[str, str]:
        """The columns that options name, each with its option. The default is all of them."""
        return {
            value: option
            for name, response in self.schema.responses.items()
            if responses is None or name in responses
            for rule in response.rules
            for option, value in rule.columns.items()
            if isinstance(value, str) and (options is None or option in options)
        }

    def linked(self, latent: str) -> list[str]:
        """The latent variables whose classes mean the same as `latent`'s."""
        shared = {"waves", "transitions"} & set(self.schema.settings.invariant)
        return list(self.latents) if shared else [latent]

    def relative(self) -> Array:
        """Which internal parameters are positive, so that their changes are relative."""
        return np.concatenate([np.tile(own.relative(), own.sets) for own in self.components])

    def report(self, theta: Array) -> Array:
        """The user's parameters, in the order of `parameters`."""
        with np.errstate(all="ignore"):
            parts = [own.report(theta[own.positions]).ravel() for own in self.components]
        return np.concatenate(parts)[self.parameters.order]

    def internal(self, reported: Array) -> Array:
        """The inverse of `report`."""
        flat = np.empty(len(reported))
        flat[self.parameters.order] = reported
        theta, start = np.zeros(self.size), 0
        for own in self.components:
            shape = len(own.reported_classes), len(own.labels)
            theta[own.positions] = own.internal(
                flat[start : start + shape[0] * shape[1]].reshape(shape)
            )
            start += shape[0] * shape[1]
        return theta

    def renumbered(self, latent: str, order: Sequence[int], group: int | None = None) -> Spec:
        """The same model with class `order[i]` as class i, in one group or in all.

        The parameter vector keeps its meaning, and so does everything computed from it.
        """
        new = {int(old): at for at, old in enumerate(order)}
        components, alike = list(self.components), dict(self.interchangeable)
        for name in self.linked(latent):
            components = [
                own.renumbered(name, new) if group in (None, own.group) else own
                for own in components
            ]
            alike[name] = tuple(tuple(sorted(new[old] for old in own)) for own in alike[name])
        return replace(self, components=tuple(components), interchangeable=alike)

    def with_base(self, latent: str, base: int) -> Spec:
        components = tuple(
            replace(own, base=base) if isinstance(own, Membership) and own.latent == latent else own
            for own in self.components
        )
        return replace(self, components=components)
