"""A discrete response without predictors, estimated as its probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Label, Measurement, Output, outputs_of
from lcapy.design.records import Records
from lcapy.families import Family
from lcapy.families.categorical import draw_levels
from lcapy.families.links import binary_link


@dataclass(frozen=True, eq=False, kw_only=True)
class Item(Measurement):
    """The family only says on which scale the probabilities are reported."""

    @property
    def family(self) -> Family:
        return self.responses[0].families[0]

    @property
    def size(self) -> int:
        return len(self.responses[0].levels or ())

    @cached_property
    def labels(self) -> list[Label]:
        name, levels = self.responses[0].name, self.responses[0].labels
        if self.family.name == "ordinal":
            return [Label("cut", name, str(at)) for at in range(1, len(levels))]
        if self.family.name == "categorical":
            return [Label("coef", name, "1", level) for level in levels[1:]]
        return [Label("coef", name, "1")]

    @property
    def outputs(self) -> list[Output]:
        return outputs_of(self.responses[0], self.family.name, True)

    def report(self, values: Array) -> Array:
        if self.family.name == "categorical":
            return np.log(values[..., 1:]) - np.log(values[..., :1])
        below = np.cumsum(values, axis=-1)[..., :-1]
        above = np.cumsum(values[..., ::-1], axis=-1)[..., -2::-1]
        tails = (below, above) if self.family.name == "ordinal" else (above, below)
        return binary_link(self.family.link).quantile(*tails)

    def internal(self, reported: Array) -> Array:
        eta = [np.zeros((len(reported), 1))] if self.family.name == "ordinal" else []
        means = self.family.mean([*eta, *reported.T[:, :, None]], {})
        return np.hstack([1 - means[0], means[0]] if len(means) == 1 else means)

    def relative(self) -> Array:
        return np.ones(self.size, bool)

    def means(self, values: Array, records: Records) -> Array:
        return values[..., self.size - len(self.outputs) :, None]

    def linear(self, values: Array, records: Records) -> dict[tuple[str, str], Array]:
        if self.family.name == "ordinal":
            return {(self.responses[0].name, ""): np.zeros((self.sets, 1))}
        eta = self.report(values).T[:, :, None]
        return {(own.response, own.level): eta[at] for at, own in enumerate(self.labels)}

    def survival(self, values: Array, records: Records) -> dict[str, Array | None]:
        name = self.responses[0].name
        if self.family.name == "categorical":
            return {name: None}
        above = np.cumsum(values[:, ::-1], axis=-1)[:, -2::-1]
        ends = np.tile([0, np.nan], (self.sets, 1))
        return {name: np.hstack([above, ends])[:, records.values[name]]}

    def draw(
        self, rng: np.random.Generator, values: Array, records: Records, name: str, memo: dict
    ) -> dict[str, Array]:
        return {"y": draw_levels(rng, np.broadcast_to(values[:, None], (self.size, records.rows)))}
