"""What the sets of parameters that an M-step treats together have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import matrices
from lcapy.engine.blocks.base import Sums
from lcapy.errors import ModelError, listing


class Restriction(NamedTuple):
    """coefficients . theta[positions] = value; `text` is how the user stated it."""

    positions: Array
    coefficients: Array
    value: float
    text: str


class Penalty(NamedTuple):
    """A normal prior on each parameter, which keeps it finite where a sample would not."""

    centre: Array
    precision: Array

    def cost(self, theta: Array) -> Array:
        return np.asarray((theta - self.centre) ** 2 @ self.precision / 2)


class Step(NamedTuple):
    """How to take an M-step."""

    floor: float  # the least probability that the precision in use can resolve
    prior_count: float = 0.0  # imaginary cases that keep a start away from the boundary
    least_variance: float = 1e-30  # that it can resolve as a difference of two sums
    penalty: Penalty | None = None


class Ascent(NamedTuple):
    """An M-step's values, and in straightened coordinates its change and the gradient before it."""

    values: Array
    change: Array
    gradient: Array


class Directions(NamedTuple):
    """Columns of a sparse basis over a part's variables, and which of them are at a boundary."""

    rows: Array
    columns: Array
    values: Array
    boundary: Array


class Part(ABC):
    """Parameters that are maximised together.

    Those at `positions` take their values from fewer distinct variables, by `variable_of`.
    """

    positions: Array
    variable_of: Array

    @abstractmethod
    def maximize(self, theta: Array, sums: Sequence[Sums], step: Step) -> Array:
        """New values (S, positions) that raise the expected log likelihood."""

    @abstractmethod
    def ascend(self, theta: Array, sums: Sequence[Sums], step: Step) -> Ascent:
        """The same step, with what an accelerator needs."""

    @abstractmethod
    def project(self, values: Array) -> Array:
        """Nearby values (S, positions) that meet the constraints."""

    @abstractmethod
    def directions(self, values: Array, negligible: float) -> Directions:
        """The ways in which `values` can move. A probability under `negligible` is a boundary."""

    @cached_property
    def index(self) -> slice | Array:
        """`positions`, in the form that is quickest to index with."""
        return matrices.index(self.positions)

    def move(self, values: Array, change: Array) -> Array:
        """Follow a batch of changes (S, positions) that lie in those directions."""
        return values + change

    def bend(self, values: Array, gradient: Array) -> Array:
        """The diagonal that `move`'s curved path adds to the Hessian."""
        return np.zeros(len(values))


class Pool:
    """Adds up the columns that belong to the same variable."""

    def __init__(self, variable_of: Array) -> None:
        self.order = np.argsort(variable_of, kind="stable")
        self.first = np.flatnonzero(changes(variable_of[self.order]))
        self.leaders = self.order[self.first]
        self.is_identity = bool((variable_of == np.arange(len(variable_of))).all())

    def __call__(self, values: Array) -> Array:
        if self.is_identity:
            return values
        values = values.take(self.order, axis=-1)
        if len(self.first) == len(self.order):
            return values
        return np.add.reduceat(values, self.first, axis=-1)


def changes(values: Array) -> Array:
    """Which values differ from the one before; the first does."""
    return np.concatenate([[True], values[1:] != values[:-1]])[: len(values)]


def connect(size: int, pairs: Array) -> Array:
    """For each of `size` items, the lowest one that a chain of `pairs` (2, m) joins it to."""
    leader = np.arange(size)
    while True:
        left, right = leader[pairs[0]], leader[pairs[1]]
        if (left == right).all():
            return leader
        np.minimum.at(leader, np.maximum(left, right), np.minimum(left, right))
        while ((above := leader[leader]) != leader).any():
            leader = above


def equations(
    restrictions: Sequence[Restriction], column_of: Array, columns: int
) -> tuple[Array, Array]:
    """Restrictions as a matrix with rows of unit length, and its right-hand side."""
    matrix = np.zeros((len(restrictions), columns))
    for row, restriction in zip(matrix, restrictions, strict=True):
        np.add.at(row, column_of[restriction.positions], restriction.coefficients)
    lengths = np.linalg.norm(matrix, axis=1)
    lengths[lengths == 0] = 1
    return matrix / lengths[:, None], np.array([r.value for r in restrictions]) / lengths


class Solved(NamedTuple):
    origin: Array  # the shortest solution
    rows: Array  # an orthonormal basis of the equations, (rank, columns)
    free: Array  # an orthonormal basis of the directions that they leave, (columns, free)


def solve(matrix: Array, values: Array, texts: Sequence[str]) -> Solved:
    """All solutions of linear equations, or an error that names those that contradict."""
    left, singular, right = np.linalg.svd(matrix)
    rank = int((singular > 1e-11).sum())
    origin = right[:rank].T @ (left[:, :rank].T @ values / singular[:rank])
    clash = np.abs(matrix @ origin - values) > 1e-9 * max(np.abs(values).max(initial=0), 1)
    if clash.any():
        raise contradiction([text for text, bad in zip(texts, clash, strict=True) if bad])
    return Solved(origin, right[:rank], right[rank:].T)


def by_system(stated: Array, basis: Array) -> Iterator[tuple[Array, Array]]:
    """Each set of variables that the `stated` equations join, with its own orthonormal rows.

    Together they span the rows of `basis`, which span the equations or what those leave free.
    """
    equation, variable = np.nonzero(stated)
    neighbours = np.stack([variable[:-1], variable[1:]])[:, equation[:-1] == equation[1:]]
    system = connect(stated.shape[1], neighbours)
    for leader in np.unique(system):
        columns = np.flatnonzero(system == leader)
        _left, singular, right = np.linalg.svd(basis[:, columns], full_matrices=False)
        yield columns, right[singular > 1e-9]


def contradiction(texts: Sequence[str]) -> ModelError:
    stated = listing((repr(text) for text in dict.fromkeys(texts) if text), 10)
    return ModelError(
        f"These constraints cannot all hold, given each other and the model: {stated}. "
        "Remove or change one of them."
    )
