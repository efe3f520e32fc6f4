"""What every piece of a model can say about its parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from lcapy.arrays import Array
from lcapy.design.records import Records
from lcapy.design.responses import Response


class Label(NamedTuple):
    """A reported parameter, apart from its class and group."""

    kind: str  # coef, cut, var, cov, assoc, or another auxiliary of a family
    response: str
    term: str = ""
    level: str = ""

    def __str__(self) -> str:
        subject = f"{self.response}={self.level}" if self.level else self.response
        if self.kind == "coef":
            return f"{subject}~{self.term}"
        return f"{self.kind}({subject},{self.term})" if self.term else f"{self.kind}({subject})"

    @property
    def is_intercept(self) -> bool:
        return self.kind == "cut" or (self.kind, self.term) == ("coef", "1")


class Output(NamedTuple):
    """One of a response's class means; `level` is empty unless it has one for each level."""

    response: str
    level: str
    is_probability: bool


class Row(NamedTuple):
    """A reported parameter as constant + coefficients . theta[positions]."""

    positions: Array
    coefficients: Array
    constant: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Component(ABC):
    """Sets of parameters that stand together in the parameter vector, from `start` on.

    `classes` says which class of `latent`, from 0, each set belongs to, so renumbering classes
    changes only that. With a `group`, the component describes only that group's rows.
    """

    latent: str
    classes: tuple[int, ...]
    group: int | None = None
    start: int = 0

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of internal parameters in a set."""

    @property
    def sets(self) -> int:
        return len(self.classes)

    @property
    def positions(self) -> Array:
        sets, size = self.sets, self.size
        return np.arange(self.start, self.start + sets * size).reshape(sets, size)

    @property
    @abstractmethod
    def labels(self) -> Sequence[Label]: ...

    @property
    def reported_classes(self) -> tuple[int, ...]:
        return self.classes

    @abstractmethod
    def report(self, values: Array) -> Array:
        """The user's parameters (..., reported classes, labels) from (..., sets, size)."""

    @abstractmethod
    def internal(self, reported: Array) -> Array:
        """The inverse of `report`, for one vector."""

    def row(self, at: int, label: int) -> Row | None:
        """One reported parameter as an affine function, if it is one."""
        return None

    def relative(self) -> Array:
        """Which of a set's parameters are positive, so that their changes are relative."""
        return np.zeros(self.size, bool)

    def renumbered(self, latent: str, new: Mapping[int, int]) -> Self:
        if latent != self.latent:
            return self
        return replace(self, classes=tuple(new[old] for old in self.classes))


@dataclass(frozen=True, eq=False, kw_only=True)
class Measurement(Component):
    """The distribution of one response, or of several that depend on each other."""

    responses: tuple[Response, ...]

    @property
    @abstractmethod
    def outputs(self) -> Sequence[Output]: ...

    @property
    def varies(self) -> bool:
        """Whether the means differ from row to row."""
        return False

    def partner(self, label: Label) -> str:
        """The second response of a covariance or an association."""
        names = (r.name for r in self.responses if f"{label.term}=".startswith(f"{r.name}="))
        return max(names, key=len)

    @abstractmethod
    def means(self, values: Array, records: Records) -> Array:
        """(..., sets, outputs, rows) from parameters (..., sets, size); rows may be 1."""

    @abstractmethod
    def linear(self, values: Array, records: Records) -> dict[tuple[str, str], Array]:
        """Linear predictors (sets, rows) on the user's scale, by response and level."""

    @abstractmethod
    def survival(self, values: Array, records: Records) -> dict[str, Array | None]:
        """P(Y > y) at each row's own y, (sets, rows), for each response that has an order."""

    @abstractmethod
    def draw(
        self, rng: np.random.Generator, values: Array, records: Records, name: str, memo: dict
    ) -> dict[str, Array]:
        """Simulate the response `name` from one set: its stored values under "y", and any extras.

        Responses that depend on each other are drawn one by one, sharing `memo`.
        """


def outputs_of(response: Response, family_name: str, is_probability: bool) -> list[Output]:
    if family_name in ("categorical", "ordinal"):
        return [Output(response.name, level, True) for level in response.labels]
    level = response.labels[1] if family_name == "bernoulli" else ""
    return [Output(response.name, level, is_probability)]
