"""Bootstrap samples, as new weights for the cases of the fitted one."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcapy.arrays import Array
from lcapy.design.patterns import collapse
from lcapy.design.sample import Sample


@dataclass(frozen=True, eq=False)
class Resampler:
    """Draws sampling units with replacement, within strata.

    A survey's stratum of m units gives m - 1 draws, scaled up by m / (m - 1), as in Rao and Wu
    (1988), JASA 83, 231-241. Units outside the subpopulation are drawn too, and weigh nothing.

    Attributes
    ----------
    item
        Each case's item: its cluster, or the cases that are drawn together with it as copies.
    copies, edges
        How many sampling units each item stands for, and where each stratum's items start.
    sizes, draws
        The sampling units in each stratum, and how many are drawn from it.
    case_unit, mass
        Each case's unit, and its count times its sampling weight.
    """

    item: Array
    copies: Array
    edges: Array
    sizes: Array
    draws: Array
    case_unit: Array
    mass: Array

    def cases(self, seed: int, draw: int) -> Array:
        """The factor on each case's weight in one replicate, whose mean over replicates is one."""
        rng, factor = np.random.default_rng((seed, 2, draw)), np.zeros(len(self.copies))
        for (start, stop), size, draws in zip(
            itertools.pairwise(self.edges), self.sizes, self.draws, strict=True
        ):
            if start < stop:
                copies = self.copies[start:stop]
                factor[start:stop] = self._picks(rng, copies, size, draws) * (size / draws) / copies
        return factor.take(self.item)

    def _picks(self, rng: np.random.Generator, copies: Array, size: float, draws: int) -> Array:
        """How often each item is drawn from a stratum of `size` sampling units."""
        if self._whole and size < 4 * len(copies):  # a unit costs far less than a binomial draw
            drawn = np.bincount(rng.integers(int(size), size=draws), minlength=int(size))
            return np.diff(drawn.cumsum()[copies.astype(int).cumsum() - 1], prepend=0)
        chances = np.append(copies / size * (1 - 1e-12), 0)  # the last takes the rest
        return rng.multinomial(draws, chances)[:-1]

    @cached_property
    def _whole(self) -> bool:
        return not ((self.copies % 1).any() or (self.sizes % 1).any())

    def units(self, seed: int, draw: int) -> Array:
        """The units' weights in the same replicate."""
        return np.bincount(self.case_unit, self.mass * self.cases(seed, draw))


def resampler(sample: Sample, by_case: bool = False) -> Resampler:
    """The bootstrap of a sample's design.

    Cases that the fit cannot tell apart share a factor, which is quicker and does not depend on
    the order of rows. An analysis of other columns needs them drawn `by_case`.
    """
    survey, count = sample.survey, len(sample.case_unit)
    freq = np.ones(count) if sample.case_freq is None else sample.case_freq
    weight = np.ones(count) if sample.case_weight is None else sample.case_weight
    stratum = np.zeros(count, int) if survey is None else survey.stratum
    if survey is not None and survey.cluster is not None:
        first, item = _by_stratum(stratum, [survey.cluster])
        copies: Array = np.ones(len(first))
    else:
        alike = [np.arange(count)] if by_case else [sample.case_unit, weight]
        first, item = _by_stratum(stratum, alike)
        copies = np.bincount(item, freq)
    sizes = copies.sum(keepdims=True) if survey is None else survey.sizes
    draws = np.maximum(np.rint(sizes).astype(np.int64) - (survey is not None), 1)
    edges = np.searchsorted(stratum[first], np.arange(len(sizes) + 1))
    return Resampler(item, copies, edges, sizes, draws, sample.case_unit, freq * weight)


def _by_stratum(stratum: Array, keys: list[Array]) -> tuple[Array, Array]:
    """A case of each item, stratum after stratum, and each case's item."""
    first, item = collapse([stratum, *keys], len(stratum))
    order = np.argsort(stratum[first], kind="stable")  # distinct weights alone decide its order
    return first[order], np.argsort(order)[item]
