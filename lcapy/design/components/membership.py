"""The prior probabilities of a latent variable's classes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Component, Label, Row
from lcapy.design.plan import Prior
from lcapy.design.records import Records
from lcapy.design.scaling import Scaling
from lcapy.design.terms import Terms


@dataclass(frozen=True, eq=False, kw_only=True)
class Membership(Component):
    """A multinomial logit, with one parameter set for each joint class of its latent predictors.

    A set holds coefficients for every class in turn, and what is reported is their difference
    from the `base` class's. Without a `scaling` the model is saturated, and a set holds the
    probabilities themselves.
    """

    prior: Prior
    terms: Terms
    scaling: Scaling | None
    parent_classes: tuple[tuple[int, ...], ...] = ()
    base: int = 0

    @property
    def columns(self) -> Array:
        """The columns of `terms` that have coefficients."""
        return np.zeros(1, int) if self.scaling is None else self.scaling.kept

    @property
    def omitted(self) -> list[str]:
        kept = set(self.columns.tolist())
        return [name for at, name in enumerate(self.terms.names) if at not in kept]

    @property
    def size(self) -> int:
        return len(self.classes) * len(self.columns)

    @property
    def sets(self) -> int:
        return math.prod(map(len, self.parent_classes))

    @property
    def reported_classes(self) -> tuple[int, ...]:
        return tuple(number for number in self.classes if number != self.base)

    @cached_property
    def coding(self) -> tuple[list[str], Array]:
        """The reported terms, and how they add up to each set's coefficients.

        The matrix is (sets * columns, terms). A latent predictor is coded against its first class.
        """
        parents = self.prior.parents
        states, columns = list(itertools.product(*self.parent_classes)), self.columns.tolist()
        every = [((), factors) for factors in dict.fromkeys(self.terms.term_of)]
        names, places = [], []
        for latents, factors in self.prior.terms or every:
            axes = [parents.index(name) for name in latents]
            for levels in itertools.product(*(range(1, len(self.parent_classes[a])) for a in axes)):
                dummy = [tuple(state[axis] for axis in axes) == levels for state in states]
                prefix = [
                    f"{name}={level + 1}" for name, level in zip(latents, levels, strict=True)
                ]
                for at, column in enumerate(columns):
                    if set(self.terms.term_of[column]) == set(factors):
                        own = [self.terms.names[column]] if factors or not prefix else []
                        names.append(":".join(prefix + own))
                        places.append((at, dummy))
        matrix = np.zeros((len(states), len(columns), len(names)))
        for term, (at, dummy) in enumerate(places):
            matrix[:, at, term] = dummy
        return names, matrix.reshape(len(states) * len(columns), len(names))

    @cached_property
    def _reporting(self) -> Array:
        """From one class's internal coefficients in all sets to its reported terms."""
        inverse = self.coding[1].T
        if self.sets > 1:
            inverse = np.linalg.pinv(self.coding[1])
            inverse[np.abs(inverse) < 1e-12] = 0
        if self.scaling is None:
            return inverse
        by_set = inverse.reshape(-1, len(self.columns))
        return (by_set @ self.scaling.coefficients()).reshape(inverse.shape)

    @cached_property
    def labels(self) -> list[Label]:
        return [Label("coef", self.latent, name) for name in self.coding[0]]

    def by_class(self, values: Array) -> Array:
        """(..., sets, size) as (..., classes, sets * columns)."""
        split = values.reshape(*values.shape[:-1], len(self.classes), len(self.columns))
        return split.swapaxes(-3, -2).reshape(*values.shape[:-2], len(self.classes), -1)

    def report(self, values: Array) -> Array:
        logits = self.by_class(
            np.log(np.maximum(values, 1e-300)) if self.scaling is None else values
        )
        base = self.classes.index(self.base)
        others = [at for at in range(len(self.classes)) if at != base]
        return (logits.take(others, axis=-2) - logits[..., base, None, :]) @ self._reporting.T

    def internal(self, reported: Array) -> Array:
        logits = np.insert(reported, self.classes.index(self.base), 0, axis=0) @ self.coding[1].T
        logits = (logits - logits[0]).reshape(len(self.classes), self.sets, -1).swapaxes(0, 1)
        if self.scaling is None:
            return _softmax(logits, axis=1)[..., 0]
        return (logits @ np.linalg.inv(self.scaling.coefficients()).T).reshape(self.sets, -1)

    def row(self, at: int, label: int) -> Row | None:
        if self.scaling is None:
            return None
        positions, own = self.by_class(self.positions), self._reporting[label]
        one, base = map(self.classes.index, (self.reported_classes[at], self.base))
        used = np.flatnonzero(own)
        return Row(positions[[one, base]][:, used].ravel(), np.append(own[used], -own[used]), 0.0)

    def relative(self) -> Array:
        return np.full(self.size, self.scaling is None)

    def design(self, records: Records) -> Array:
        assert self.scaling is not None
        return self.scaling.apply(records.design(self.terms.text))

    def estimable(self, records: Records) -> Array:
        assert self.scaling is not None
        return self.scaling.estimable(records.design(self.terms.text))

    def probabilities(self, values: Array, records: Records) -> Array:
        """(..., each parent's classes, own classes, rows or 1), in the classes' present order."""
        split = values.reshape(*values.shape[:-1], len(self.classes), len(self.columns))
        if self.scaling is not None:
            split = _softmax(self.scaling.linear(split, records.design(self.terms.text)), axis=-2)
        orders = (*self.parent_classes, self.classes)
        table = split.reshape(*values.shape[:-2], *map(len, orders), split.shape[-1])
        for axis, order in enumerate(orders, start=-len(orders) - 1):
            table = table.take(np.argsort(order), axis=axis)
        return table

    def renumbered(self, latent: str, new: Mapping[int, int]) -> Self:
        parents = tuple(
            tuple(new[old] for old in classes) if name == latent else classes
            for name, classes in zip(self.prior.parents, self.parent_classes, strict=True)
        )
        return replace(super().renumbered(latent, new), parent_classes=parents)


def _softmax(logits: Array, axis: int) -> Array:
    odds: Array = np.exp(logits - logits.max(axis=axis, keepdims=True))
    odds /= odds.sum(axis=axis, keepdims=True)
    return odds
