"""Responses joined by `~~`: correlated Gaussian errors, or a log-linear association."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from lcapy.arrays import Array
from lcapy.design.components.base import Label, Output, outputs_of
from lcapy.design.components.regressed import Predicted
from lcapy.design.records import Records
from lcapy.families import LogLinear


@dataclass(frozen=True, eq=False, kw_only=True)
class Correlated(Predicted):
    """Gaussian responses, one side each; `pairs` index those that covary."""

    pairs: tuple[tuple[int, int], ...]

    @cached_property
    def auxiliary(self) -> list[tuple[Label, float]]:
        names = [side.response for side in self.sides]
        scales = [side.units.scale for side in self.sides]
        variances = [(Label("var", n), s**2) for n, s in zip(names, scales, strict=True)]
        return variances + [
            (Label("cov", names[a], names[b]), scales[a] * scales[b]) for a, b in self.pairs
        ]

    @property
    def outputs(self) -> list[Output]:
        return [Output(side.response, "", False) for side in self.sides]

    def standardized(self, records: Records) -> Array:
        """The responses on the internal scale, less their offsets, (responses, rows)."""
        rows = []
        for side in self.sides:
            offset = side.offset(records)
            own = (records.values[side.response] - side.units.shift) / side.units.scale
            rows.append(own if offset is None else own - offset)
        return np.array(rows)

    def means_at(self, eta: Sequence[Array], records: Records) -> Sequence[Array]:
        return [
            s.units.shift + s.units.scale * own for s, own in zip(self.sides, eta, strict=False)
        ]

    def mean_auxiliaries(self) -> list[Array]:
        return []

    def covariance(self, values: Array) -> Array:
        """The errors' covariance matrix on the user's scale, for one set."""
        entries = self.report(values)[self.slots[-1]]
        matrix = np.diag(entries[: len(self.sides)])
        for (a, b), entry in zip(self.pairs, entries[len(self.sides) :], strict=True):
            matrix[a, b] = matrix[b, a] = entry
        return matrix

    def is_definite(self, values: Array) -> bool:
        scales = np.array([side.units.scale for side in self.sides])
        return bool(np.linalg.eigvalsh(self.covariance(values) / np.outer(scales, scales))[0] > 0)

    def survival(self, values: Array, records: Records) -> dict[str, Array | None]:
        spread = np.sqrt(self.report(values)[:, self.slots[-1].start :][:, : len(self.sides)])
        return {
            name: ndtr((mean - records.values[name]) / spread[:, at, None])
            for at, ((name, _), mean) in enumerate(self.linear(values, records).items())
        }

    def draw(
        self, rng: np.random.Generator, values: Array, records: Records, name: str, memo: dict
    ) -> dict[str, Array]:
        if not memo:
            root = np.linalg.cholesky(self.covariance(values))
            errors = root @ rng.standard_normal((len(root), records.rows))
            memo.update(zip((side.response for side in self.sides), errors, strict=True))
        return {"y": self.linear(values, records)[name, ""] + memo[name]}


@dataclass(frozen=True, eq=False, kw_only=True)
class Associated(Predicted):
    """Categorical responses, with one side for each level but the first of each."""

    family: LogLinear

    @cached_property
    def auxiliary(self) -> list[tuple[Label, float]]:
        found = []
        for a, b in self.family.pairs:
            left, right = self.responses[a], self.responses[b]
            for one, other in itertools.product(left.labels[1:], right.labels[1:]):
                if len(left.labels) == len(right.labels) == 2:
                    found.append((Label("assoc", left.name, right.name), 1.0))
                else:
                    found.append((Label("assoc", left.name, f"{right.name}={other}", one), 1.0))
        return found

    @property
    def outputs(self) -> list[Output]:
        return [o for r in self.responses for o in outputs_of(r, r.families[0].name, True)]

    def response(self, records: Records) -> Array:
        codes = np.array([records.values[own.name] for own in self.responses])
        return np.where(codes < 0, np.nan, codes)

    def means_at(self, eta: Sequence[Array], records: Records) -> Sequence[Array]:
        every = [(own.name, level) for own in self.responses for level in own.labels]
        means = dict(zip(every, self.family.mean(eta, {}), strict=True))
        return [means[output[:2]] for output in self.outputs]

    def survival(self, values: Array, records: Records) -> dict[str, Array | None]:
        return dict.fromkeys(own.name for own in self.responses)

    def draw(
        self, rng: np.random.Generator, values: Array, records: Records, name: str, memo: dict
    ) -> dict[str, Array]:
        if not memo:
            eta = [np.broadcast_to(e, records.rows) for e in self.predictors(values, records)]
            unknown = np.full((len(self.responses), records.rows), np.nan)
            codes = self.family.sample(rng, eta, unknown, {})["y"]
            memo.update(zip((own.name for own in self.responses), codes, strict=True))
        return {"y": memo[name]}
