"""How a model's terms stack into a few matrix products. It is the same for any of its rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import matrices
from lcapy.engine.blocks.base import GeneralBlock, LinearBlock, Sums
from lcapy.engine.blocks.probabilities import Probabilities

if TYPE_CHECKING:
    from lcapy.engine.model import Model, Term


class Factor:
    """The terms that depend on the same latent variables, whose log densities add."""

    def __init__(self, model: Model, scope: tuple[int, ...], start: int) -> None:
        self.scope, self.shape = scope, model.scope_shape(scope)
        self.states = math.prod(self.shape)
        members = {at: term for at, term in enumerate(model.terms) if term.scope == scope}
        self.index = {at: matrices.index(term.states) for at, term in members.items()}
        self.complete = {at for at, term in members.items() if self._has_every_state(term)}
        self.general = [at for at, term in members.items() if isinstance(term.block, GeneralBlock)]
        # Rows of the stacked statistics: ones, then each term's count of rows and its own.
        self.rows: dict[int, tuple[int, slice]] = {}
        self.height = 1
        for at, term in members.items():
            if isinstance(term.block, LinearBlock | Probabilities):
                first = self.height + (term.owner is not None)
                own = slice(first, first + len(term.block.take(slice(0, 0)).statistics()))
                self.rows[at] = 0 if term.owner is None else self.height, own
                self.height = own.stop
        self.linear = [at for at in self.rows if isinstance(members[at].block, LinearBlock)]
        # Its coefficients, state by state, among those of all factors.
        self.span = slice(start, start + self.states * self.height)

    def _has_every_state(self, term: Term) -> bool:
        return term.states.tolist() == list(range(self.states))


class Layout:
    """A model's factors, and one linear map from its log probabilities to their coefficients."""

    def __init__(self, model: Model) -> None:
        self.terms = len(model.terms)
        self.factors: list[Factor] = []
        size = 0
        for scope in sorted({t.scope for t in model.terms}, key=lambda s: (s[-1], -len(s), s)):
            self.factors.append(Factor(model, scope, size))
            size = self.factors[-1].span.stop
        self._ones = np.concatenate(
            [np.arange(own.span.start, own.span.stop, own.height) for own in self.factors]
        )
        self.discrete = [
            at for at, t in enumerate(model.terms) if isinstance(t.block, Probabilities)
        ]
        positions = probability_positions(model.terms)
        self._probabilities = matrices.index(positions)
        rows, columns, values = matrices.gathered(
            [
                _entries(own, at, model)
                for own in self.factors
                for at in self.discrete
                if at in own.rows
            ]
        )
        columns = np.searchsorted(positions, columns)
        self._expansion = matrices.Entries(rows, columns, values).matrix(size, len(positions))
        self._contraction = self._expansion.T

    def coefficients(self, model: Model, theta: Array, dtype: np.dtype[Any]) -> dict[Any, Any]:
        """Each general term's coefficients by its index, and each factor's (states, S, height)."""
        least = 1e-30 if dtype.itemsize == 4 else 1e-300
        flat = self._expansion @ np.log(np.maximum(theta[:, self._probabilities], least)).T
        found: dict[Any, Any] = {}
        for factor in self.factors:
            stacked = flat[factor.span].reshape(factor.states, factor.height, len(theta))
            found[factor] = stacked = stacked.swapaxes(1, 2).astype(dtype, order="C")
            for at in factor.general + factor.linear:
                term = model.terms[at]
                found[at] = term.block.coefficients(term.parameters(theta), dtype)
            for at in factor.linear:
                count, own = factor.rows[at]
                stacked[factor.index[at], :, count] += found[at][..., 0]
                stacked[factor.index[at], :, own] = found[at][..., 1:]
        return found

    def sums(self, totals: dict[Any, Array]) -> tuple[list[Sums], Array]:
        """Each term's sums and all factors' class sizes (S, states), from one pass's totals.

        Those hold each factor's sums of statistics (states, S, height), and each general term's
        own sums under (its index, their key).
        """
        sums: list[Sums] = [{} for _ in range(self.terms)]
        for key, value in totals.items():
            if isinstance(key, tuple):
                sums[key[0]][key[1]] = value
        by_factor = []
        for factor in self.factors:
            value = totals[factor]
            by_factor.append(value.swapaxes(1, 2).reshape(-1, value.shape[1]))
            for at in factor.linear:
                (count, own), mine = factor.rows[at], value[factor.index[at]]
                mine = np.concatenate([mine[..., count, None], mine[..., own]], axis=-1)
                sums[at] = {"count": mine[..., 0], "totals": mine}
        flat = np.concatenate(by_factor)
        shared: Sums = {"counts": (self._contraction @ flat).T}
        for at in self.discrete:
            sums[at] = shared
        return sums, flat.take(self._ones, axis=0).T


def probability_positions(terms: Sequence[Term]) -> Array:
    """Where the parameters that are probabilities stand, ascending."""
    own = [term.positions for term in terms if isinstance(term.block, Probabilities)]
    return np.sort(np.concatenate([np.zeros(0, int), *own], axis=None))


def _entries(factor: Factor, at: int, model: Model) -> matrices.Entries:
    """A term's expansion for each of its states, with rows among all coefficients."""
    term, (count, own) = model.terms[at], factor.rows[at]
    assert isinstance(term.block, Probabilities)
    statistic, parameter, values = term.block.expansion
    rows = np.where(statistic > 0, own.start - 1 + statistic, count)
    return matrices.Entries(
        factor.span.start + factor.height * term.states[:, None] + rows,
        term.positions[:, parameter],
        np.tile(values, len(term.states)),
    )
