"""Starts for a model that come from the maximum of one with fewer classes."""

from __future__ import annotations

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.expectation import Workspace, log_joint, normalize
from lcapy.engine.model import Model
from lcapy.engine.problem import Problem
from lcapy.engine.race import PILOT
from lcapy.engine.sampling import subsample
from lcapy.engine.starts import Pilot, fit_partition


def splits(
    pilot: Pilot, smaller: Model, theta: Array, rng: np.random.Generator, count: int
) -> Array:
    """Starts that keep the classes of `smaller` at `theta`, and seed a new one among them.

    `smaller` describes the same units as the problem of `pilot`, whose size is `PILOT`.
    """
    sample = subsample(smaller, PILOT, pilot.extremity)
    density, posteriors = _widened(sample, theta, pilot.model.shape, 0.05)
    return pilot.vary(rng, pilot.null, posteriors, density, count, victim=-1)


def embedded(pilot: Pilot, smaller: Model, theta: Array) -> Array:
    """The smaller model itself, with its largest class counted twice, (1, parameters)."""
    problem: Problem = pilot.problem
    posteriors = _widened(smaller, theta, problem.model.shape, 0.5)[1]
    assigned = [own[:, None] for own in posteriors]
    return fit_partition(problem, Workspace(problem.model), pilot.null[None], assigned, steps=50)


def _widened(
    model: Model, theta: Array, shape: tuple[int, ...], part: float
) -> tuple[Array, list[Array]]:
    """Log densities, and posteriors in which each new class takes `part` of the largest."""
    density, joint = normalize(log_joint(model, theta))
    posteriors = []
    for axis, classes in enumerate(shape):
        own = model.marginal(joint, (axis,)) + 1e-30
        while len(own) < classes:
            largest = (own @ model.weights).argmax()
            own = np.vstack([own, part * own[largest]])
            own[largest] *= 1 - part
        posteriors.append(own)
    return density, posteriors
