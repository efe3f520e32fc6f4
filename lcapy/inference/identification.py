"""Splits the directions of the parameter space into estimable, boundary and unidentified ones."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from lcapy.arrays import Array
from lcapy.design import assemble, outcomes
from lcapy.design.binding import Design
from lcapy.design.components.item import Item
from lcapy.design.components.membership import Membership
from lcapy.design.components.regressed import Predicted
from lcapy.design.feasible import feasible
from lcapy.design.spec import Spec
from lcapy.engine.expectation import Workspace
from lcapy.engine.information import unit_scores
from lcapy.engine.matrices import Matrix, dense
from lcapy.engine.newton import Solution

ALONG_RIDGE = 1e-3  # the share of a quantity's variation that makes it unidentified
_NO_INFORMATION = 1e-8  # for each case, even if classes were observed
_FLAT = 1e-7  # the share of that information which is left when they are not
_MOST_CELLS = 5_000  # of the responses' table
_MOST_OUTCOMES, _MOST_WORK = 200_000, 10**9  # over all cases; work is outcomes * parameters ** 2
_PROBE = 0.01  # in standard errors


@dataclass(frozen=True, eq=False)
class Geometry:
    """Directions in the parameter vector, each set (parameters, directions).

    `free` are those off the boundary, scaled to unit complete-data information; `inverse` is the
    generalised inverse of the observed information in them, and `flat` its null space there.
    """

    free: sparse.csr_array
    scale: Array  # what each free direction was multiplied by
    boundary: sparse.csr_array
    inverse: Array
    flat: Array
    count: int  # of free parameters, those at a boundary included
    rank: int  # how many of them the data could determine

    @property
    def identified(self) -> bool:
        return self.rank == self.count and not self.flat.shape[1]

    def withheld(self) -> Geometry:
        """The same, with no direction estimable: for a point that is not a maximum."""
        return replace(self, flat=np.eye(len(self.inverse)))


def examine(design: Design, solution: Solution) -> Geometry:
    """The geometry at a maximum, checked against the rank of the model's Jacobian."""
    found = geometry(solution)
    if not found.count or not (found.boundary.shape[1] or found.flat.shape[1]):
        return found
    if found.flat.shape[1]:
        found = replace(found, flat=np.hstack([found.flat, _splits(design.spec, solution, found)]))
    null = _structural_null(design, found.count)
    if null is None:
        return found
    flat = found.flat
    loadings = found.free[np.flatnonzero(null[1])]
    lengths = np.sqrt(loadings.multiply(loadings).sum(axis=1))
    # Close to its end, a ridge moves little but the coefficient that is on its way to infinity.
    unmoved = np.linalg.norm(loadings @ flat, axis=1) < ALONG_RIDGE * lengths
    if null[0] > found.count - found.rank or unmoved.any():
        # The ridge ends at a boundary, which hides it: withhold all that it could involve.
        involved = np.flatnonzero(abs(found.free).T @ null[1])
        flat = np.hstack([flat, np.eye(len(flat))[:, involved]])
    return replace(found, flat=flat, rank=found.count - null[0])


def geometry(solution: Solution) -> Geometry:
    """The geometry at a maximum, from the likelihood around it alone."""
    problem, tangent, information = solution.problem, solution.tangent, solution.information
    basis, observed = tangent.basis, _finite(information.observed)
    count = basis.shape[1]
    size = np.abs(_finite(information.complete.diagonal()))
    if tangent.oblique:
        turn = _principal_axes(information.complete, tangent.oblique, size)
        basis, observed = basis @ turn, turn.T @ (turn.T @ observed).T
    boundary = tangent.boundary | (size < _NO_INFORMATION * problem.model.weights.sum())
    doubtful = np.flatnonzero(boundary & ~tangent.boundary & (size > 0))
    if len(doubtful):
        errors = basis[:, doubtful].toarray().T / np.sqrt(size[doubtful])[:, None]
        boundary[doubtful] = ~_peaked(solution, errors)
    kept = np.flatnonzero(~boundary)
    scale = 1 / np.sqrt(size[kept])
    if boundary.any():
        observed = observed[np.ix_(kept, kept)]
    observed *= scale
    observed *= scale[:, None]
    inverse, flat = invert(observed)
    free, edge = _columns(basis, ~boundary, scale), _columns(basis, boundary)
    return Geometry(free, scale, edge, inverse, flat, count, count - flat.shape[1])


def _finite(values: Array) -> Array:
    """A copy, with zero for NaN."""
    return values.copy() if np.isfinite(values).all() else np.nan_to_num(values)


def _principal_axes(complete: Matrix, runs: list[slice], size: Array) -> sparse.csr_array:
    """The rotation of each run of directions to its axes, whose information is put in `size`."""
    first, widths = np.arange(len(size)), np.ones(len(size), int)
    values, done = [], 0
    for run in runs:
        own, vectors = np.linalg.eigh(_finite(dense(complete[run, run])))
        size[run], first[run], widths[run] = np.abs(own), run.start, len(own)
        values += [np.ones(run.start - done), vectors.ravel()]
        done = run.stop
    values.append(np.ones(len(size) - done))
    ends = np.concatenate([[0], widths.cumsum()])
    columns = np.arange(ends[-1]) + np.repeat(first - ends[:-1], widths)
    return sparse.csr_array((np.concatenate(values), columns, ends), shape=complete.shape)


def _columns(matrix: sparse.csr_array, kept: Array, scale: Array | None = None) -> sparse.csr_array:
    """The columns that a mask keeps, each times its `scale`."""
    entries = np.flatnonzero(kept[matrix.indices])
    values, columns = matrix.data[entries], (kept.cumsum() - 1)[matrix.indices[entries]]
    if scale is not None:
        values *= scale[columns]
    shape = matrix.shape[0], np.count_nonzero(kept)
    found = sparse.csr_array((values, columns, entries.searchsorted(matrix.indptr)), shape=shape)
    found.sort_indices()  # or some later use would, and sums would depend on what came before
    return found


def twins(spec: Spec, theta: Array) -> dict[tuple[str, int, int], Array]:
    """Pairs of a latent variable's classes that are alike, with their positions (2, parameters)."""
    found = {}
    for latent, count in spec.latents.items():
        parts = [own for own in spec.measurements if own.latent == latent]
        for pair in itertools.combinations(range(count), 2):
            holding = [own for own in parts if set(pair) & set(own.classes)]
            if holding and all(set(pair) <= set(own.classes) for own in holding):
                at = np.hstack([own.positions[[*map(own.classes.index, pair)]] for own in holding])
                if np.allclose(theta[at[0]], theta[at[1]], rtol=1e-3, atol=1e-4):
                    found[latent, *pair] = at
    return found


def _splits(spec: Spec, solution: Solution, found: Geometry) -> Array:
    """Directions that part twin classes, whose curvature depends on their arbitrary shares."""
    at = np.hstack([np.zeros((2, 0), int), *twins(spec, solution.theta).values()])
    first, second = found.free[at[0]], found.free[at[1]]
    apart = (first - second).toarray().T
    length = np.linalg.norm(apart, axis=0)
    real = length > 1e-6 * np.linalg.norm(first.toarray(), axis=1)
    return np.asarray(apart[:, real] / length[real])


def _peaked(solution: Solution, errors: Array) -> Array:
    """Whether the likelihood falls as a parabola along each of `errors`, one standard error long.

    A skewed predictor or a rare event leaves little information for each case, but a true peak.
    On the way to an infinite estimate, one side is level or the other is a cliff.
    """
    problem = solution.problem
    steps = _PROBE * np.vstack([0 * errors[:1], errors, -errors])
    tried = problem.space.move(solution.theta, steps)
    llf = Workspace(problem.model).expect(tried, summarize=False).llf
    ahead, behind = (llf[0] - llf[1:]).reshape(2, -1) / (_PROBE**2 / 2)
    return np.asarray((np.minimum(ahead, behind) > 1e-3) & (np.maximum(ahead, behind) < 2))


def invert(information: Array) -> tuple[Array, Array]:
    """The generalised inverse and the null space of a matrix whose scale is about one."""
    if not len(information):
        return information, information
    root, failed = linalg.lapack.dpotrf(information, lower=True)
    if not failed:
        inverse, failed = linalg.lapack.dpotri(root, lower=True, overwrite_c=True)
        if not failed and inverse.trace() < 1 / _FLAT:
            whole = inverse + inverse.T  # one triangle of it is zero
            np.fill_diagonal(whole, inverse.diagonal())
            return whole, np.zeros((len(inverse), 0))
    values, vectors = np.linalg.eigh(information)
    kept = values > _FLAT
    return (vectors[:, kept] / values[kept]) @ vectors[:, kept].T, vectors[:, ~kept]


def table_shape(spec: Spec) -> tuple[int, ...] | None:
    """The levels of each response, if the data are nothing but their cross-table in each group."""
    responses = spec.schema.responses.values()
    discrete = all(r.levels and not any(rule.columns for rule in r.rules) for r in responses)
    if not discrete or spec.schema.settings.id is not None:
        return None
    return tuple(len(response.levels or ()) for response in responses)


def has_predictors(spec: Spec) -> bool:
    return any(terms.variables for terms in spec.schema.terms.values())


def _identified_by_theorem(spec: Spec) -> bool:
    """Whether this is a plain latent class model that is known to be generically identified.

    It is if its items fall into three sets whose numbers of patterns, each counted up to the K
    classes, add up to 2K + 2. See Allman, Matias and Rhodes (2009), Ann. Statist. 37, 3099-3132.
    Predictors of membership do no harm, since the shares are then known at each of their values.
    """
    prior, *items = spec.components
    if spec.constraints.ties.size or spec.schema.settings.constraints or spec.schema.groups:
        return False
    if not all(isinstance(own, Item) for own in items):
        return False
    patterns, classes = [1, 1, 1], len(prior.classes)
    for size in sorted((own.size for own in items), reverse=True):
        patterns[patterns.index(min(patterns))] *= size
    return sum(min(own, classes) for own in patterns) >= 2 * classes + 2


def _generic_point(design: Design) -> Array:
    """Random parameters, at which classes differ clearly but no row's probability is extreme."""
    spec, problem, rows = design.spec, design.problem, design.sample.records
    reach = np.ones(spec.size)

    def largest(terms: Array) -> Array:
        return np.asarray(np.nanmax(np.abs(terms), axis=1))

    for own in spec.components:
        if isinstance(own, Predicted):
            for side, slot in zip(own.sides, own.slots, strict=False):
                reach[own.positions[:, slot]] = largest(side.design(rows))
        elif isinstance(own, Membership) and own.scaling is not None:
            reach[own.positions] = np.tile(largest(own.design(rows)), len(own.classes))
    jitter = np.random.default_rng(0).uniform(0.1, 1, spec.size)
    moved = problem.initial + 4 * (jitter - 0.55) / reach
    generic = np.where(spec.constraints.simplex >= 0, jitter**2, moved)
    return feasible(spec.components, problem.space, generic)


def _structural_null(design: Design, count: int) -> tuple[int, Array] | None:
    """The rank deficit of the Jacobian at a generic point, and the parameters that it involves."""
    spec, records = design.spec, design.sample.records
    responses, full_rank = spec.schema.responses, (0, np.zeros(spec.size, bool))
    cells = math.prod(len(own.levels or "1") for own in responses.values())
    if not outcomes.are_finite(spec) or cells > _MOST_CELLS:
        return None
    if _identified_by_theorem(spec) and np.all([*map(records.observed, responses)], axis=0).any():
        return full_rank
    most = min(_MOST_OUTCOMES, _MOST_WORK // count**2)
    possible = outcomes.outcomes(design, max(most, _MOST_CELLS))
    if possible is None:
        return None
    theta = _generic_point(design)
    basis = design.problem.space.tangent(theta).basis
    root = np.zeros((0, basis.shape[1]))
    for units in possible.batches(_MOST_CELLS):
        if units is None:
            return None
        scores = [own.T for _, own in unit_scores(assemble.model(spec, units), theta, basis)]
        if not all(np.isfinite(own).all() for own in scores):
            return None
        root = np.asarray(np.linalg.qr(np.vstack([root, *scores]), mode="r"))
        left, singular, _ = np.linalg.svd((root / (np.linalg.norm(root, axis=0) + 1e-300)).T)
        rank = int((singular > 1e-10).sum())
        if rank == count:
            return full_rank
    if rank < count and ((singular > 1e-13) & (singular < 1e-7)).any():
        return None  # values that fade away without a gap may be merely weak
    return count - rank, np.abs(basis @ left[:, rank:]).sum(axis=1) > 1e-7
