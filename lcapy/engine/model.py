"""A model as the engine sees it: blocks over units, whose states are classes of latent variables.

A unit has one class. It is a row, a pattern of identical rows, or a person with many rows.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.blocks.base import Block, Rows
from lcapy.engine.layout import Layout


@dataclass(frozen=True, eq=False)
class Term:
    """A block, and its place in the model.

    Attributes
    ----------
    positions
        Where each parameter set stands in the one parameter vector, (R, P).
    scope
        The latent variables that the block depends on, ascending.
    states
        For each of the block's states, its index among the joint classes of `scope`.
    owner
        The unit of each of the block's rows, ascending; None if rows and units are the same.
    subject
        Equal for terms that describe the same responses on one scale, each in its own classes.
    """

    block: Block
    positions: Array
    scope: tuple[int, ...]
    states: Array
    owner: Array | None = None
    subject: Hashable = None

    def take(self, units: Rows) -> Term:
        if self.owner is None:
            return replace(self, block=self.block.take(units))
        if isinstance(units, slice):
            rows = slice(*np.searchsorted(self.owner, [units.start, units.stop]))
            return replace(self, block=self.block.take(rows), owner=self.owner[rows] - units.start)
        first = np.searchsorted(self.owner, units)
        sizes = np.searchsorted(self.owner, units, side="right") - first
        owner = np.repeat(np.arange(len(units)), sizes)
        chosen = np.arange(len(owner)) + (first - np.cumsum(sizes) + sizes)[owner]
        return replace(self, block=self.block.take(chosen), owner=owner)

    def parameters(self, theta: Array) -> Array:
        """This block's parameters (R, S, P) out of a batch of vectors (S, all)."""
        return theta.take(self.positions, axis=1).swapaxes(0, 1)

    def to_units(self, values: Array, units: int) -> Array:
        """Sum values by row (..., rows) into values by unit (..., units)."""
        if self.owner is None:
            return values
        totals = np.zeros((*values.shape[:-1], units), np.result_type(values, np.float32))
        first = np.flatnonzero(np.diff(self.owner, prepend=-1))
        if len(first) < len(self.owner):
            values = np.add.reduceat(values, first, axis=-1, dtype=totals.dtype)
        if len(first) == units:
            return values
        totals[..., self.owner[first]] = values
        return totals

    def to_rows(self, values: Array) -> Array:
        return values if self.owner is None else values.take(self.owner, axis=-1)


@dataclass(frozen=True, eq=False)
class Model:
    """Terms, and the units that they describe.

    Attributes
    ----------
    shape
        The number of classes of each latent variable. Their joint classes are the cells.
    weights
        Each unit's weight in the log likelihood, never negative, (units,).
    assigned
        Fixed class weights of any sign, (cells, units). They stand in for the posterior, and the
        objective becomes the weighted sum of each class's log density.
    """

    shape: tuple[int, ...]
    terms: tuple[Term, ...]
    weights: Array
    assigned: Array | None = None

    @property
    def units(self) -> int:
        return len(self.weights)

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self)

    @cached_property
    def extremity(self) -> Array | None:
        """How far out each unit's rows lie, in squared standard scores; None for discrete items."""
        found = [
            term.to_units(own, self.units)
            for term in self.terms
            if (own := term.block.extremity(term.to_rows(self.weights))) is not None
        ]
        return reduce(np.maximum, found) if found else None

    def take(self, units: Rows) -> Model:
        if isinstance(units, slice) and units == slice(0, self.units):
            return self
        assigned = None if self.assigned is None else self.assigned[:, units]
        terms = tuple(term.take(units) for term in self.terms)
        return Model(self.shape, terms, self.weights[units], assigned)

    def scope_shape(self, scope: tuple[int, ...]) -> tuple[int, ...]:
        """`shape` with 1 for each latent variable outside `scope`."""
        return tuple(size if axis in scope else 1 for axis, size in enumerate(self.shape))

    def marginal(self, joint: Array, scope: tuple[int, ...]) -> Array:
        """Sum (cells, ...) down to the joint classes of `scope`."""
        others = tuple(axis for axis in range(len(self.shape)) if axis not in scope)
        if not others:
            return joint
        rest = joint.shape[1:]
        return joint.reshape(*self.shape, *rest).sum(axis=others).reshape(-1, *rest)
