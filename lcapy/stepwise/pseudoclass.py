"""Draws each case's class from its posterior, and pools the analyses by Rubin's rules."""

from __future__ import annotations

import numpy as np

from lcapy.arrays import Array
from lcapy.design import patterns
from lcapy.design.sample import Sample
from lcapy.engine.problem import Problem
from lcapy.errors import ModelError
from lcapy.stepwise import solving
from lcapy.stepwise.structure import totals

_ELEMENTS = 2_000_000


def imputed(
    problem: Problem, theta: Array, sample: Sample, present: Array, count: int, seed: int
) -> Array:
    """The estimates (count, parameters) under classes drawn from the model's class weights.

    The model's rows are the units `present` of `sample`. Cases that are alike are drawn together,
    so that neither their order nor `freq` changes a draw.
    """
    posterior = problem.model.assigned
    assert posterior is not None
    weight = np.ones(len(sample.case_unit)) if sample.case_weight is None else sample.case_weight
    leaders, kind = patterns.collapse([sample.case_unit, weight], len(weight))
    cases = np.bincount(kind, sample.case_freq)
    if (np.abs(cases - cases.round()) > 1e-9).any():
        raise ModelError(
            "Pseudo-class draws need whole cases, and freq= has fractions. Use "
            'method="proportional", which is their average.'
        )
    place = np.full(len(sample.weights), -1)
    place[present] = np.arange(len(present))
    row = place[sample.case_unit[leaders]]
    kept = row >= 0
    row = row[kept]
    cases, share = (
        cases[kept].round().astype(int),
        weight[leaders[kept]] / problem.model.weights[row],
    )
    rng, most = np.random.default_rng(seed), max(_ELEMENTS // (len(row) * len(posterior)), 1)
    chances, found = (posterior / posterior.sum(axis=0)).T[row], []
    for at in range(0, count, most):
        size = min(most, count - at)
        drawn = rng.multinomial(cases, chances, (size, len(row))).transpose(2, 0, 1)
        assigned = totals(np.multiply(drawn, share, order="C"), row, len(present))
        fits, rested, _ = solving.weighted_fits(
            problem, np.tile(theta, (size, 1)), assigned, tolerance=1e-7
        )
        if not rested.all():
            raise solving.NoMaximum(
                "Some pseudo-class draws leave a class with too few cases to estimate this model. "
                'Use method="proportional", which is their average, or a simpler model.'
            )
        found.append(fits)
    return np.concatenate(found)
