"""What a fit's tables take from its rows, kept so that a loaded fit can do without them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.spec import Spec
from lcapy.errors import Diagnostic
from lcapy.inference.covariance import Local
from lcapy.results import averages

if TYPE_CHECKING:
    from lcapy.results.goodness import ChiSquared


@dataclass(frozen=True, eq=False)
class Digest:
    """Sums over the fitted rows.

    Classes stand in the order of their parameter sets, which renumbering does not change.
    """

    columns: tuple[str, ...]  # the model's columns, in the frame's order
    cases: Mapping[int | None, float]  # by group
    joint_shares: Mapping[int | None, Local]  # by group, if membership has predictors
    means: Mapping[int, Mapping[int | None, list[Local]]]  # by component's index, then by group
    tallies: Mapping[tuple[str, int | None], tuple[Array, float]]  # by latent variable and group
    total_entropy: float
    fingerprint: Array  # by which two fits are known to be of the same data
    intervals: Mapping[str, Array] | None  # the same for censoring; None if the file lacks it
    tests: ChiSquared
    maxima: pd.DataFrame
    findings: tuple[Diagnostic, ...] | None  # None once the classes that they name have changed

    def shares(self, spec: Spec, group: int | None, kept: Sequence[str]) -> Local:
        """What `averages.shares` gave for the fitted rows."""
        values, slopes, positions = self.joint_shares[group]
        needed = [own.positions.ravel() for own in averages.ancestry(spec, group, kept)]
        used = np.isin(positions, np.concatenate(needed))
        table = np.column_stack([values, slopes[:, used]]).reshape(*spec.shape, -1)
        table = table[np.ix_(*(np.argsort(set_classes(spec, n, group)) for n in spec.latents))]
        axes = [list(spec.latents).index(name) for name in kept]
        table = np.moveaxis(table, axes, range(len(axes)))
        table = table.sum(axis=tuple(range(len(axes), len(spec.shape))))
        table = table.reshape(-1, table.shape[-1])
        return Local(table[:, 0], table[:, 1:], positions[used])

    def tally(self, spec: Spec, latent: str, group: int | None) -> tuple[Array, float]:
        """What `classification.tally` gave for the fitted rows."""
        counts, entropy = self.tallies[latent, group]
        order = np.argsort(set_classes(spec, latent, group))
        return counts[np.ix_(order, order)], entropy


def set_classes(spec: Spec, latent: str, group: int | None) -> list[int]:
    """The class that each place in a latent variable's parameters now stands for."""
    owners = averages.memberships(spec, group or 0)
    return list(next(own.classes for own in owners if own.latent == latent))
