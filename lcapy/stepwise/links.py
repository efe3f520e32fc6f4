"""What each method carries from the first step to the last, and how that varies.

A link gives the structural model either fixed class weights or a fixed log density. It does so
for a batch of first steps, which serves the bootstrap, and it has a derivative, which serves the
correction of Bakk, Oberski and Vermunt (2014), Political Analysis 22, 520-540.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.blocks.base import Block
from lcapy.engine.blocks.known import Known
from lcapy.engine.model import Model, Term
from lcapy.stepwise.first_step import ASSIGN, Classes, FirstStep
from lcapy.stepwise.structure import Structure

_LEAST_ERROR = 1e-12


class Given(NamedTuple):
    """The rows of a last step, for each of S first steps."""

    model: Model  # the structural terms on those rows
    unit: Array  # each row's unit in the structure, (rows,)
    part: Array  # the share of its unit's weight, (S or 1, rows)
    values: Array  # class weights or log densities, (classes, S, columns)
    column: Array  # which of them each row has, (rows,)


class Sensitivity(NamedTuple):
    """How the last step's total score (d,) depends on the first step."""

    direct: Array | None  # on each of its units' weights, through the error matrix, (d, units)
    parameters: Array  # on its parameters, (d, free directions)


@dataclass(frozen=True, eq=False)
class Link(ABC):
    first: FirstStep
    structure: Structure
    weighs: ClassVar[bool] = True  # whether the values are class weights

    @abstractmethod
    def given(self, theta: Array, weights: Array) -> Given:
        """For first steps with parameters (S, all) and unit weights (S, units)."""

    @abstractmethod
    def sensitivity(self, slopes: Array) -> Sensitivity:
        """From the total score's derivatives in the values, (d, classes, columns)."""

    @property
    def _basis(self) -> Any:
        return self.first.covariance.geometry.free

    def _by_first_unit(self, values: Array) -> Given:
        unit = self.structure.present
        column = self.structure.first_unit[unit]
        return Given(self.structure.model, unit, np.ones((1, len(unit))), values, column)


def with_block(model: Model, block: Block, positions: Array) -> Model:
    term = Term(block, positions, (0,), np.arange(model.cells))
    return replace(model, terms=(*model.terms, term))


def last_step(link: Link, given: Given, at: int = 0, weights: Array | None = None) -> Model:
    """The model to maximise after one of `given`'s first steps; a replicate has its `weights`."""
    if weights is None:
        weights = link.structure.sample.weights[given.unit] * given.part[0]
    model, values = replace(given.model, weights=weights), given.values[:, at, given.column]
    if link.weighs:
        return replace(model, assigned=values)
    return with_block(model, Known(values), np.zeros((len(values), 0), int))


@dataclass(frozen=True, eq=False)
class Assigned(Link):
    """Classify by `rule` and analyse, as if the classes were then known."""

    rule: str
    classes: Classes

    def given(self, theta: Array, weights: Array) -> Given:
        return self._by_first_unit(ASSIGN[self.rule](self.classes.posterior(theta)))

    def sensitivity(self, slopes: Array) -> Sensitivity:
        assert self.rule == "proportional"
        return Sensitivity(
            None, self.classes.through_posterior(self.first.theta, self._basis, slopes)
        )


@dataclass(frozen=True, eq=False)
class Smoothed(Assigned):
    """Lanza's kernel form: each unit is spread over nodes, and `classes` has a unit for each."""

    model: Model
    nodes: Array  # the share of a unit at each node

    def given(self, theta: Array, weights: Array) -> Given:
        present = self.structure.present
        unit, part = np.repeat(present, len(self.nodes)), np.tile(self.nodes, len(present))
        return Given(
            self.model, unit, part[None], self.classes.posterior(theta), np.arange(len(unit))
        )


@dataclass(frozen=True, eq=False)
class TwoStep(Link):
    """Bakk and Kuha (2018), Psychometrika 83, 871-892: the items keep their fitted density."""

    weighs = False

    def given(self, theta: Array, weights: Array) -> Given:
        return self._by_first_unit(self.first.items.log_density(theta))

    def sensitivity(self, slopes: Array) -> Sensitivity:
        first = self.first
        return Sensitivity(None, first.items.through_log_density(first.theta, self._basis, slopes))


@dataclass(frozen=True, eq=False)
class _Corrected(Link):
    """A method that uses the errors of assigning by `rule`."""

    rule: str

    def _table(self, theta: Array, weights: Array) -> tuple[Array, Array]:
        """Assignments (classes, S, units), and expected counts (S, true class, assigned class)."""
        posterior = self.first.classes.posterior(theta)
        assigned = self.first.assignments(self.rule, theta, posterior, weights)
        return assigned, (posterior * weights).swapaxes(0, 1) @ assigned.transpose(1, 2, 0)

    def _fitted(self) -> tuple[Array, Array]:
        assigned, counts = self._table(self.first.theta[None], self.first.sample.weights[None])
        return assigned[:, 0], counts[0]

    def _through_counts(self, slopes: Array, assigned: Array) -> Sensitivity:
        """From derivatives (d, true, assigned) in the expected counts; assignments stay fixed."""
        first, by_unit = self.first, slopes @ assigned
        weighted = by_unit * first.sample.weights
        return Sensitivity(
            (by_unit * first.posterior).sum(axis=1),
            first.classes.through_posterior(first.theta, self._basis, weighted),
        )


def _in_counts(slopes: Array, counts: Array) -> Array:
    """Derivatives in the expected counts, from those in the error matrix."""
    sizes = counts.sum(axis=1, keepdims=True)
    return np.asarray((slopes - (slopes * counts / sizes).sum(axis=-1, keepdims=True)) / sizes)


@dataclass(frozen=True, eq=False)
class Bch(_Corrected):
    """Bolck, Croon and Hagenaars's weights: assignments times the inverse error matrix."""

    def given(self, theta: Array, weights: Array) -> Given:
        assigned, counts = self._table(theta, weights)
        errors = counts / counts.sum(axis=-1, keepdims=True)
        singular = ~(np.abs(np.linalg.det(errors)) > 0)
        errors[singular] = np.eye(len(assigned))
        values = np.einsum("jsu,sjk->ksu", assigned, np.linalg.inv(errors))
        values[:, singular] = np.nan
        return self._by_first_unit(values)

    def sensitivity(self, slopes: Array) -> Sensitivity:
        assigned, counts = self._fitted()
        inverse = np.linalg.inv(counts / counts.sum(axis=1, keepdims=True))
        in_errors = -inverse.T @ (slopes @ assigned.T).swapaxes(1, 2) @ inverse.T
        return self._through_counts(_in_counts(in_errors, counts), assigned)


@dataclass(frozen=True, eq=False)
class ThreeStep(_Corrected):
    """Vermunt (2010), Political Analysis 18, 450-469: the assignment is an item with known errors.

    With `fixed_shares` the first step's shares are part of that density.
    """

    fixed_shares: bool
    weighs = False

    def given(self, theta: Array, weights: Array) -> Given:
        assigned, counts = self._table(theta, weights)
        table = counts / counts.sum(axis=(1, 2) if self.fixed_shares else 2, keepdims=True)
        present = self.structure.present
        first_unit = self.structure.first_unit[present]
        at, column = np.nonzero(assigned.max(axis=1).T[first_unit])
        part = assigned[column, :, first_unit[at]].T
        values = np.log(np.maximum(table, _LEAST_ERROR)).swapaxes(0, 1)
        return Given(self.structure.model.take(at), present[at], part, values, column)

    def sensitivity(self, slopes: Array) -> Sensitivity:
        assigned, counts = self._fitted()
        sizes = counts.sum(axis=1, keepdims=True)
        slopes = slopes / np.maximum(counts, _LEAST_ERROR * sizes)
        slopes = slopes if self.fixed_shares else _in_counts(slopes * sizes, counts)
        return self._through_counts(slopes, assigned)
