"""Starting values of several kinds, and variations of a maximum for the local search.

Every start is a soft partition of a pilot sample, followed by M-steps. So each kind works for any
family and meets all constraints. Rows are compared by their scores in the one-class model.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import threads
from lcapy.engine.blocks.normal_items import NormalItems
from lcapy.engine.expectation import Workspace, log_joint, normalize
from lcapy.engine.model import Model
from lcapy.engine.problem import Problem
from lcapy.engine.sampling import misfit, subsample
from lcapy.engine.space.affine import AffinePart
from lcapy.engine.space.base import Step
from lcapy.families.base import LOG_ZERO

_MOST_ELEMENTS = 2_000_000
_EMPHASES = np.array([0, 0, 0.3, 1])


def fit_partition(
    problem: Problem,
    workspace: Workspace,
    theta: Array,
    assigned: Sequence[Array],
    steps: int,
    prior_count: float = 0.0,
) -> Array:
    """M-steps from `theta` (S, parameters) with each latent variable's class weights fixed."""
    step = Step(1e-7, prior_count)
    if not any(isinstance(part, AffinePart) for part in problem.space.parts):
        sums = workspace.expect(theta, assigned=assigned).sums
        return problem.space.maximize(theta, sums, step)
    best, best_llf = theta, np.full(len(theta), -np.inf)
    for _ in range(steps):
        found = workspace.expect(theta, assigned=assigned)
        better = found.llf >= best_llf - 1e-6 * workspace.total_weight
        stepped = problem.space.maximize(theta, found.sums, step)
        best, best_llf = (
            np.where(better[:, None], theta, best),
            np.where(better, found.llf, best_llf),
        )
        theta = np.where(better[:, None], stepped, (theta + best) / 2)
        if np.abs(theta - best).max() < 1e-3:
            break
    last = workspace.expect(theta, assigned=assigned, summarize=False).llf
    return np.where((last >= best_llf - 1e-6 * workspace.total_weight)[:, None], theta, best)


class Pilot:
    """A sample of at most `size` units, on which partitions are drawn and fitted.

    Given `best`, a fifth are the units that it fits worst, since a rare class would be among them.
    """

    def __init__(
        self, problem: Problem, size: int, null: Array | None = None, best: Array | None = None
    ) -> None:
        model, self.extremity, self._least_odds = problem.model, None, 0.0
        if model.units > size:
            self.extremity = model.extremity if best is None else misfit(model, best, size // 5)
            model, self._least_odds = subsample(model, size, self.extremity), 1 / size
        self.problem = problem
        self.model, self.workspace = model, Workspace(model, np.float32)
        self.share = model.weights / model.weights.sum()
        self.case = model.weights.sum() / max(model.units, min(model.weights.sum(), size), 30)
        possible = log_joint(model, problem.initial) > LOG_ZERO / 2
        self.possible = [model.marginal(possible, (axis,)) > 0 for axis in range(len(model.shape))]
        if null is None:
            even = [np.ones((size, 1, model.units), np.float32) for size in model.shape]
            null = self.fit(problem.initial[None], even, steps=12)[0]
        self.null: Array = null
        self.features = [self._features(axis) for axis in range(len(model.shape))]
        # Rows enough to fit one class's regression. Lines through so few vary far more in their
        # slopes than those through any partition of all rows do.
        self.handful = _handful(model) if len(model.shape) == 1 and possible.all() else 0

    def _features(self, axis: int) -> tuple[Array, Array]:
        """Standardised scores (features, n), and which of them measure a response's location."""
        scores, locations = [np.zeros((1, self.model.units))], [np.ones(1, bool)]
        for term in self.model.terms:
            if term.scope == (axis,) and term.block.width == 1 and term.block.size:
                own = term.block.scores(self.null[term.positions[:1]])[0]
                scores.append(term.to_units(own, self.model.units))
                locations.append(term.block.locations())
        features = np.nan_to_num(np.concatenate(scores), posinf=0, neginf=0)
        features -= (features @ self.share)[:, None]
        spread = np.sqrt(features**2 @ self.share)
        kept = spread > 1e-9
        kept[0] = not kept.any()
        features = np.clip(features[kept] / np.maximum(spread[kept, None], 1e-9), -4, 4)
        location = np.concatenate(locations)[kept]
        return features.astype(np.float32), location | ~location.any()

    def fit(
        self, theta: Array, assigned: list[Array], steps: int = 3, smoothing: float = 0.2
    ) -> Array:
        """Parameters for partitions, kept off the boundary by `smoothing` imaginary cases."""
        for classes, possible in zip(assigned, self.possible, strict=True):
            if not possible.all():
                classes += 1e-6
                classes *= possible[:, None]
            classes /= classes.sum(axis=0) + 1e-30
        return fit_partition(
            self.problem, self.workspace, theta, assigned, steps, smoothing * self.case
        )

    def _in_batches(self, count: int) -> list[int]:
        most = max(_MOST_ELEMENTS // (self.model.units * sum(self.model.shape)), 1)
        return [min(most, count - start) for start in range(0, count, most)]

    def _emphasis(self, rng: np.random.Generator, axis: int, count: int) -> Array:
        """A weight for each feature: slopes and scales count in only some starts."""
        location = self.features[axis][1]
        others = _EMPHASES[rng.integers(len(_EMPHASES), size=(count, 1))]
        others = others * rng.exponential(size=(count, len(location)))
        return np.where(location, 1.0, others).astype(np.float32)

    def random(self, rng: np.random.Generator, count: int) -> Array:
        """Independent starts, (count, parameters)."""
        found = []
        for size in self._in_batches(count):
            assigned = [self._partition(rng, axis, size) for axis in range(len(self.features))]
            if self.handful:
                few = assigned[0][:, : 2 * size // 5]
                few[:] = self.handfuls(rng, self.share, few.shape[:2])
            found.append(self.fit(np.tile(self.null, (size, 1)), assigned))
        return np.concatenate(found)

    def _partition(self, rng: np.random.Generator, axis: int, count: int) -> Array:
        """Class weights (K, S, n): around random rows, along one direction, or at random."""
        features, classes = self.features[axis][0], self.model.shape[axis]
        emphasis = self._emphasis(rng, axis, count)
        centres = features.T[rng.choice(self.model.units, (classes, count), p=self.share)]
        kind = rng.permuted(np.array([0, 2, 4, 3, 4, 1, 2])[np.arange(count) % 7])[:, None]
        centres = np.where(kind < 2, rng.standard_normal(centres.shape), centres)
        centres += 0.1 * rng.standard_normal(centres.shape)  # tied rows must still differ
        direction = (rng.standard_normal(emphasis.shape) * emphasis) @ features * self.share
        direction = direction @ features.T * emphasis
        direction /= np.linalg.norm(direction, axis=1, keepdims=True) + 1e-30
        along = (centres * direction).sum(axis=-1, keepdims=True) * direction
        slopes = np.where(kind == 4, along + 0.1 * centres * emphasis, centres * emphasis)
        logits = slopes.astype(np.float32) @ features
        logits -= (
            (0.5 * (kind >= 2) * slopes * centres).sum(axis=-1, keepdims=True).astype(np.float32)
        )
        spread = np.sqrt(logits[..., ::5].var(axis=0).mean(axis=-1, keepdims=True)) + 1e-9
        logits *= (np.exp(rng.uniform(0.2, 2.1, (count, 1))) / spread).astype(np.float32)
        weights: Array = np.exp((logits - logits.max(axis=0)).clip(-7, 0))
        return weights

    def smallest_class(self, theta: Array) -> float:
        """The least share that any latent variable gives a class."""
        shares = normalize(log_joint(self.model, theta))[1] @ self.share
        return min(self.model.marginal(shares, (a,)).min() for a in range(len(self.model.shape)))

    def variations(
        self, rng: np.random.Generator, theta: Array, count: int, ordered: bool = False
    ) -> Array:
        """Starts that keep most of the classes of `theta`, (count, parameters).

        If the classes are `ordered`, some starts keep them all and only change their roles.
        """
        density, joint = normalize(log_joint(self.model, theta))
        axes = range(len(self.model.shape))
        posteriors = [self.model.marginal(joint, (axis,)) + 1e-30 for axis in axes]
        found = self.vary(rng, theta, posteriors, density, count)
        if not ordered:
            return found
        swapped = [
            np.stack([own[rng.permutation(len(own))] for _ in range(count // 2)], axis=1)
            for own in posteriors
        ]
        return np.concatenate([found, self.fit(np.tile(theta, (count // 2, 1)), swapped)])

    def vary(
        self,
        rng: np.random.Generator,
        theta: Array,
        posteriors: Sequence[Array],
        density: Array,
        count: int,
        victim: int | None = None,
    ) -> Array:
        """Empty one class of `posteriors` (each (K, n)), and seed it again elsewhere."""
        found = []
        for size in self._in_batches(count):
            assigned = [np.repeat(own[:, None].astype(np.float32), size, 1) for own in posteriors]
            chosen = rng.integers(len(assigned), size=size)
            everywhere = rng.random(size) < 0.3
            for axis, classes in enumerate(assigned):
                own = np.flatnonzero((chosen == axis) | everywhere)
                if len(classes) > 1 and len(own):
                    classes[:, own] = self._reseeded(
                        rng, axis, posteriors[axis], density, len(own), victim
                    )
            found.append(self.fit(np.tile(theta, (size, 1)), assigned))
        return np.concatenate(found)

    def _reseeded(
        self,
        rng: np.random.Generator,
        axis: int,
        posterior: Array,
        density: Array,
        count: int,
        victim: int | None,
    ) -> Array:
        features, each = self.features[axis][0], np.arange(count)
        posterior = posterior.astype(np.float32)
        shares = posterior @ self.share + 1e-12
        # A class that is small, or that others could stand in for, is the cheapest to give up.
        loss = -np.log(np.maximum(1 - posterior, 1e-4)) @ self.share + 1e-6
        odds = 0.75 / loss / (1 / loss).sum() + 0.25 / len(loss)
        victims = rng.choice(len(shares), count, p=odds / odds.sum())
        victims = victims if victim is None else np.full(count, victim)
        classes = np.repeat(posterior[:, None], count, axis=1)
        classes[victims, each] = 0
        classes /= classes.sum(axis=0)
        hosts = np.sqrt(shares) * rng.random((count, len(shares))) ** 2 + 1e-9
        hosts[each, victims] = 0
        host = classes[hosts.argmax(axis=1), each]
        emphasis = self._emphasis(rng, axis, count)
        split = rng.random((count, 1)) < 0.5
        # Split a class along a direction in which its rows vary together ...
        weights = host * self.share.astype(np.float32)
        weights /= weights.sum(axis=1, keepdims=True) + 1e-30
        direction = rng.standard_normal(emphasis.shape).astype(np.float32)
        within = weights @ (features**2).T - (weights @ features.T) ** 2 + 1e-3
        for _ in range(2):
            along = _standardized((direction * emphasis) @ features, weights)
            direction = (along * weights) @ features.T / within
        along = _standardized((direction * emphasis) @ features, weights)
        cut = rng.uniform(-0.5, 1.8, (count, 1)).astype(np.float32)
        taken = host * _logistic(along - cut, 4)
        # ... or gather the neighbours of a row.
        taken = np.where(split, taken, self.neighbourhoods(rng, axis, density, count, 0.005, 0.2))
        if self.problem.space.shares_variances:
            # ... or take one of the worst rows alone, which a shared variance lets a class do.
            alone, worst = np.flatnonzero(rng.random(count) < 0.2), np.argsort(density)
            ranks = rng.geometric(0.25, len(alone)).clip(max=len(worst)) - 1
            split[alone], taken[alone] = False, 0
            taken[alone, worst[ranks]] = 1
        classes -= np.where(split, classes == host, classes) * taken
        classes[victims, each] = taken
        return classes.clip(1e-5, np.inf)

    def neighbourhoods(
        self,
        rng: np.random.Generator,
        axis: int,
        density: Array,
        count: int,
        least: float,
        most: float,
    ) -> Array:
        """Weights (count, n) on the rows nearest to one row, most often a badly fitted one.

        Each covers a fraction of the rows between `least` and `most`.
        """
        features, emphasis = self.features[axis][0], self._emphasis(rng, axis, count)
        units = self.model.units
        centres = features.T[rng.choice(units, count, p=self.ill_fitted(density))]
        slopes = np.hstack([centres * emphasis, -0.5 * emphasis])
        powers, share = np.vstack([features, features**2]), self.share.astype(np.float32)
        fractions = np.exp(rng.uniform(np.log(least), np.log(most), count))
        ranks = np.minimum(np.maximum(units * fractions, 2), units).astype(int)
        weights = np.empty((count, units), np.float32)

        def work(seeds: slice) -> threads.Totals:
            near = _standardized(slopes[seeds] @ powers, share)
            near -= np.sort(near, axis=1)[np.arange(len(near)), -ranks[seeds], None]
            np.multiply(_logistic(near, 12), 0.9, out=weights[seeds])
            return {}

        threads.total(work, threads.slices(count, 200_000 // units))
        return weights

    def handfuls(self, rng: np.random.Generator, odds: Array, shape: tuple[int, ...]) -> Array:
        """Weights (*shape, n) that are 1 on a few rows, drawn with probabilities `odds`."""
        weights = np.zeros((*shape, len(odds)), np.float32)
        np.put_along_axis(weights, rng.choice(len(odds), (*shape, self.handful), p=odds), 1, -1)
        return weights

    def ill_fitted(self, density: Array) -> Array:
        """Probabilities of drawing each row, highest for those of low log `density`."""
        surprise = np.argsort(np.argsort(-density)) / len(density)
        odds = np.maximum(self.share, self._least_odds) * (0.1 + surprise**4)
        return np.asarray(odds / odds.sum())


def _handful(model: Model) -> int:
    blocks = [term.block for term in model.terms if not isinstance(term.block, NormalItems)]
    return max((own.size + 1 for own in blocks if not own.locations().all()), default=0)


def _standardized(values: Array, weights: Array) -> Array:
    """Each row of `values` with mean 0 and variance 1, overwriting it."""
    values -= (values[:, None] @ weights[..., None])[:, 0]
    values *= 1 / (np.sqrt((values * values)[:, None] @ weights[..., None])[:, 0] + 1e-12)
    return values


def _logistic(values: Array, slope: float) -> Array:
    """Of `slope` times `values`, overwriting them."""
    values *= slope / 2
    np.tanh(values, out=values)
    values += 1
    values *= 0.5
    return values
