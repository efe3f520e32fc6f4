"""The E-step: log likelihoods, posterior weights and expected sums, for a batch of starts.

Arrays are laid out class x start x unit, in chunks of units that stay in cache.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from lcapy.arrays import Array
from lcapy.engine import matrices, threads
from lcapy.engine.blocks.base import GeneralBlock, LinearBlock, Summarize, Sums, product
from lcapy.engine.blocks.probabilities import Probabilities
from lcapy.engine.layout import Factor
from lcapy.engine.model import Model

CHUNK_ELEMENTS = 400_000
_WORTH_TWO_THREADS = 100_000
_CHUNK_BYTES = 8 << 20
_CACHE_BYTES = 400 << 20


class Expectation(NamedTuple):
    llf: Array  # (S,)
    sums: list[Sums]  # one for each term
    sizes: Array  # expected counts of the states of every factor in turn, (S, states)


class _Chunk:
    """Some units, with their statistics and kernels in one precision."""

    def __init__(self, model: Model, factors: Sequence[Factor], dtype: DTypeLike) -> None:
        self.model, self.weights = model, model.weights.astype(dtype)
        self.statistics = []
        for factor in factors:
            stacked = np.empty((factor.height, model.units), dtype)
            stacked[0] = 1
            for at, (count, own) in factor.rows.items():
                term = model.terms[at]
                assert isinstance(term.block, LinearBlock | Probabilities)
                stacked[own] = term.to_units(term.block.statistics(), model.units)
                if term.owner is not None:
                    stacked[count] = np.bincount(term.owner, minlength=model.units)
            self.statistics.append(stacked)
        self.kernels = {
            at: term.block.kernel(dtype)
            for at, term in enumerate(model.terms)
            if isinstance(term.block, GeneralBlock)
        }
        self.nbytes = sum(stacked.nbytes for stacked in self.statistics)
        self.nbytes += sum(kernel.nbytes for kernel in self.kernels.values())
        # Units are sorted by group, so a chunk has only zeros for most groups' statistics.
        self.used = [matrices.rows_in_use(stacked) for stacked in self.statistics]
        self.statistics = [own[used] for own, used in zip(self.statistics, self.used, strict=True)]


class Workspace:
    """Evaluates one model in one precision, keeping its chunks while they fit in memory."""

    def __init__(self, model: Model, dtype: DTypeLike = np.float64) -> None:
        self.model = model
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.layout, self.factors = model.layout, model.layout.factors
        self.total_weight = float(model.weights.sum())
        self.single = self.dtype == np.float32
        self._lowest: Any = self.dtype.type(-40 if self.single else -300)
        self._rounding = 2.0 ** (-23 if self.single else -52) + 1e-14
        load = max(
            term.block.load * (1 if term.owner is None else max(len(term.owner) / model.units, 1))
            for term in model.terms
        )
        self.elements = load * max(factor.states for factor in self.factors)  # a unit and a start
        self._pieces = max(term.block.pieces for term in model.terms)
        self._unit_bytes = 0.0
        self._chunks: dict[tuple[int, int], _Chunk] = {}
        self._slices: list[slice] = []
        self._sliced_for = -1

    def in_double(self) -> Self:
        return type(self)(self.model)

    def noise(self, llf: float) -> float:
        """How much of a difference near this log likelihood rounding can explain."""
        return self._rounding * (abs(llf) + 3 * self.total_weight)

    def slices(self, starts: int) -> list[slice]:
        if starts == self._sliced_for:
            return self._slices
        self._sliced_for = starts
        elements = self.elements * starts / self._pieces  # in each array, for a unit
        most = int(CHUNK_ELEMENTS * 4 / self.dtype.itemsize / elements)
        if self.model.units > 2_000:
            if not self._unit_bytes:
                probe = _Chunk(self.model.take(slice(0, 200)), self.factors, self.dtype)
                self._unit_bytes = probe.nbytes / 200
            most = min(most, int(_CHUNK_BYTES / self._unit_bytes))
        work = self.model.units * (elements + self._unit_bytes / 16)
        most = max(min(most, -(-self.model.units // 2)) if work > _WORTH_TWO_THREADS else most, 64)
        # Building chunks costs about a pass, so keep them while their size is tolerable.
        held = self._slices[0].stop if self._slices else 0
        if not min(most, self.model.units) / 4 < held <= most * 1.5:
            self._slices, self._chunks = threads.slices(self.model.units, most), {}
        return self._slices

    def _chunk(self, units: slice) -> _Chunk:
        chunk = self._chunks.get((units.start, units.stop))
        if chunk is None:
            chunk = _Chunk(self.model.take(units), self.factors, self.dtype)
            if self._unit_bytes * units.stop <= _CACHE_BYTES:
                self._chunks[units.start, units.stop] = chunk
        return chunk

    def _logs(
        self, chunk: _Chunk, coefficients: dict[Any, Any]
    ) -> tuple[list[Array], dict[int, Summarize]]:
        """Each factor's log densities, (states, S, n)."""
        logs, summarizers = [], {}
        for factor, statistics, used in zip(
            self.factors, chunk.statistics, chunk.used, strict=True
        ):
            stacked = coefficients[factor][..., used]
            log = product(stacked, statistics) if factor.height > 1 else None
            for at in factor.general:
                values, summarizers[at] = chunk.kernels[at].evaluate(coefficients[at])
                values = chunk.model.terms[at].to_units(values, chunk.model.units)
                if log is None and at in factor.complete:
                    log = np.add(values, stacked, out=values)
                    continue
                log = stacked * statistics if log is None else log
                log[factor.index[at]] += values
            logs.append(stacked * statistics if log is None else log)
        return logs, summarizers

    def _posteriors(self, logs: list[Array], weights: Array) -> tuple[Array, list[Array]]:
        """Log likelihoods (S, n) and each factor's weighted posteriors, overwriting `logs`.

        Latent variables are summed out one at a time, so a chain costs its length, not its cells.
        """
        tops = [np.maximum.reduce(log) for log in logs]
        for factor, log, top in zip(self.factors, logs, tops, strict=True):
            log -= top
            log.clip(self._lowest, -self._lowest, out=log)  # subnormal numbers are very slow
            np.exp(log, out=log)
            if factor.general:  # an impossible row's derivatives may be huge, so give it no weight
                log -= np.exp(self._lowest)
        llf = sum(tops[1:], tops[0])
        if len(logs) == 1:
            density = np.add.reduce(logs[0])
            logs[0] *= weights / density
            llf += np.log(density, out=density)
            return llf, logs
        rest, axes = logs[0].shape[1:], range(len(self.model.shape))
        values = [log.reshape(*f.shape, *rest) for f, log in zip(self.factors, logs, strict=True)]
        forward, joints = np.ones(1, self.dtype), []
        for at, value in enumerate(values):
            joints.append(forward * value)
            needed = {axis for factor in self.factors[at + 1 :] for axis in factor.scope}
            forward = _sum_over(joints[-1], [axis for axis in axes if axis not in needed])
        density = np.maximum(forward.reshape(rest), np.finfo(self.dtype).tiny ** 0.9)
        backward, posteriors = weights / density, []
        for at, factor in reversed(list(enumerate(self.factors))):
            outside = [axis for axis in axes if axis not in factor.scope]
            posteriors.append(_sum_over(joints[at] * backward, outside).reshape(-1, *rest))
            if at:
                seen = {axis for earlier in self.factors[:at] for axis in earlier.scope}
                backward = _sum_over(backward * values[at], [a for a in axes if a not in seen])
        return llf + np.log(density), posteriors[::-1]

    def expect(
        self,
        theta: Array,
        weights: Array | None = None,
        assigned: Sequence[Array] | None = None,
        summarize: bool = True,
    ) -> Expectation:
        """One pass over the data for the batch `theta` (S, parameters).

        `weights` (S, units) gives each start its own, as a bootstrap does. `assigned` gives each
        latent variable class weights (classes, S, units) to use in place of its posterior.
        """
        coefficients = self.layout.coefficients(self.model, theta, self.dtype)
        if assigned is None and self.model.assigned is not None:
            assigned = [self.model.assigned[:, None]]

        def work(units: slice) -> threads.Totals:
            chunk = self._chunk(units)
            weight = chunk.model.weights if weights is None else weights[:, units]
            rounded = chunk.weights if weights is None else weight.astype(self.dtype)
            logs, summarizers = self._logs(chunk, coefficients)
            if assigned is None:
                llf, posteriors = self._posteriors(logs, rounded)
            else:
                given = [classes[..., units] for classes in assigned]
                llf, posteriors = self._fixed(logs, rounded, given)
            llf = llf.astype(float)
            found: threads.Totals = {"llf": llf @ weight if weight.ndim == 1 else _dot(llf, weight)}
            if not summarize:
                return found
            for factor, posterior, statistics, used in zip(
                self.factors, posteriors, chunk.statistics, chunk.used, strict=True
            ):
                found[factor] = totals = product(posterior, statistics.T)
                if not isinstance(used, slice):
                    found[factor] = np.zeros((*posterior.shape[:-1], factor.height))
                    found[factor][..., used] = totals
                for at in factor.general:
                    own = chunk.model.terms[at].to_rows(posterior[factor.index[at]])
                    found.update({(at, key): sums for key, sums in summarizers[at](own).items()})
            return found

        totals = threads.total(work, self.slices(len(theta)))
        if not summarize:
            return Expectation(totals["llf"], [], np.zeros((len(theta), 0)))
        return Expectation(totals["llf"], *self.layout.sums(totals))

    def _fixed(
        self, logs: list[Array], weights: Array, assigned: list[Array]
    ) -> tuple[Array, list[Array]]:
        llf: Any = 0
        posteriors = []
        for factor, log in zip(self.factors, logs, strict=True):
            joint, *others = (np.asarray(assigned[axis], self.dtype) for axis in factor.scope)
            for classes in others:
                joint = joint[:, None] * classes
                joint = joint.reshape(-1, *joint.shape[2:])
            log *= joint
            llf = llf + np.add.reduce(log)
            posteriors.append(np.multiply(joint, weights, out=log))
        return llf, posteriors

    def joint(self, theta: Array) -> Callable[[slice], tuple[Model, Array]]:
        """A function from a run of units to their model and log joint densities (cells, n)."""
        coefficients = self.layout.coefficients(self.model, theta[None], self.dtype)

        def densities(units: slice) -> tuple[Model, Array]:
            chunk = _Chunk(self.model.take(units), self.factors, self.dtype)
            joint = np.zeros((*self.model.shape, chunk.model.units))
            for factor, log in zip(self.factors, self._logs(chunk, coefficients)[0], strict=True):
                joint += log.reshape(*factor.shape, chunk.model.units)
            return chunk.model, joint.reshape(self.model.cells, -1)

        return densities


def _sum_over(values: Array, axes: Sequence[int]) -> Array:
    long = tuple(axis for axis in axes if values.shape[axis] > 1)
    return values.sum(axis=long, keepdims=True) if long else values


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("sn,sn->s", left, right)


def normalize(joint: Array) -> tuple[Array, Array]:
    """Log likelihoods (n,) and posteriors (cells, n) from log joint densities."""
    top = joint.max(axis=0)
    shifted = joint - top
    posterior = np.exp(shifted.clip(-300.0, 0.0))
    posterior[shifted < -300] = 0
    density = posterior.sum(axis=0)
    posterior /= density
    return top + np.log(density), posterior


def log_joint(model: Model, theta: Array) -> Array:
    """The log of prior times density, for every cell and unit, (cells, units)."""
    joint = np.empty((model.cells, model.units))
    with threads.numerics():
        densities = Workspace(model).joint(theta)

        def work(units: slice) -> threads.Totals:
            joint[:, units] = densities(units)[1]
            return {}

        threads.total(work, threads.slices(model.units, 8_192))
    return joint
