"""Bootstrap standard errors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from lcapy.arrays import Array
from lcapy.design.settings import Settings
from lcapy.engine import newton, threads
from lcapy.engine.expectation import log_joint, normalize
from lcapy.engine.information import information
from lcapy.engine.matrices import Matrix
from lcapy.engine.model import Model
from lcapy.engine.problem import Problem
from lcapy.errors import Diagnostic, ModelError
from lcapy.inference import sandwich
from lcapy.inference.covariance import Covariance
from lcapy.inference.identification import Geometry
from lcapy.inference.replicates import Resampler, resampler
from lcapy.results import unobserved
from lcapy.results.refits import Refitter, refitter
from lcapy.results.run import Effort, Progress, in_parallel, whole

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

MOST_DRAWS = 100_000
_TOLERABLE_FAILURES = 0.1
_FAR = 3  # standard errors
_FADING, _VANISHED = 0.1, 1e-3  # shares of the information that a replicate's move leaves


def bootstrap(
    fit: Fit,
    draws: int = 200,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """The same fit with bootstrap standard errors, which all its tables and tests then use.

    Cases are drawn with replacement: persons with `id`, and clusters within strata in a survey.
    Each replicate starts at the estimates, and its classes are matched to the fit's. The spread
    of a probability is measured on its own scale and carried to its logit by the delta method,
    so a replicate at 0 or 1 counts without swamping the rest.

    Parameters
    ----------
    draws : int
        The number of replicates. The summary says how many failed, and why.
    seed, n_jobs, progress : optional
        As in `fit`, whose values are the defaults. The result does not depend on `n_jobs`.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.bootstrap(100).lcprob().frame["std_err"].round(1).tolist()
    [0.1, 0.1]
    """
    from lcapy.results.estimation import warn

    draws = whole("draws", draws, 2, MOST_DRAWS)
    effort = effort_of(fit, seed, n_jobs, progress)
    design, geometry = fit.design, fit.covariance.geometry
    if fit.run.degenerate:
        note = "No bootstrap was run, because the likelihood has no maximum."
        return replace(fit, covariance=replace(fit.covariance, note=note))
    refit, sampler = refitter(design, fit.theta), resampler(design.sample)
    tasks = [(refit, sampler, geometry, effort.seed, batch) for batch in refit.batches(draws)]
    moves, failures, separated = [], [], 0
    with Progress(effort.progress, "Bootstrap", "draws", draws) as tick:
        for own, failure, runaways in in_parallel(_replicates, tasks, effort.n_jobs):
            moves.append(own)
            failures += list(failure)
            separated += runaways
            tick(len(failure))
    note = account(design.spec.schema.settings, failures, separated)
    warn(doubts(failures))
    centred = np.concatenate(moves)
    centred -= centred.mean(axis=0)
    with threads.numerics():
        matrix = centred.T @ centred / (len(centred) - 1)
    found = Covariance(geometry, matrix, "bootstrap", sandwich.design_df(design), note)
    return replace(fit, covariance=found)


def effort_of(fit: Fit, seed: int | None, n_jobs: int | None, progress: bool | None) -> Effort:
    """The keywords that were given, checked, and the fit's own for the rest."""
    own = fit.run.effort
    return Effort(
        own.starts,
        own.seed if seed is None else seed,
        own.n_jobs if n_jobs is None else n_jobs,
        own.progress if progress is None else progress,
    )


def account(settings: Settings, failures: Sequence[str], separated: int) -> str:
    """What was drawn and what failed, from each replicate's reason for failing, or ""."""
    reasons = Counter(filter(None, failures))
    used = len(failures) - reasons.total()
    why = "; ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
    if used < 2:
        raise ModelError(
            f"The bootstrap failed: of {len(failures):,} replicates, {why}. Simplify the model, "
            'or use vce="robust".'
        )
    what = "clusters" if settings.cluster else "persons" if settings.id else "cases"
    what += " within strata" if settings.strata else ""
    failed = f"{reasons.total():,} failed ({why})" if reasons else "none failed"
    note = f"Bootstrap of {what}: {used:,} of {len(failures):,} replicates used; {failed}."
    if separated:
        note += (
            f" In {separated:,}, a coefficient grew without limit or nearly so, and their spread "
            "was measured on the scale of the predictions."
        )
    return note


def doubts(failures: Sequence[str]) -> list[Diagnostic]:
    """A warning, if so many replicates failed that the rest may not be typical."""
    failed = sum(map(bool, failures))
    if failed <= _TOLERABLE_FAILURES * len(failures):
        return []
    message = (
        f"{failed:,} of {len(failures):,} bootstrap replicates failed, so the standard errors may "
        "be too small. Use fewer classes, or merge rare levels."
    )
    return [Diagnostic("not_converged", message)]


def _replicates(
    refit: Refitter, sampler: Resampler, geometry: Geometry, seed: int, batch: range
) -> tuple[Array, Array, int]:
    """Good replicates' moves in the free directions, each one's failure, and how many ran away."""
    with threads.numerics():
        weights = np.array([sampler.units(seed, draw) for draw in batch])
        theta, failure = refit(weights)
        theta, weights = theta[failure == ""], weights[failure == ""]
        model = refit.problem.model
        found = finite_moves(
            geometry,
            refit.problem,
            refit.theta,
            theta,
            lambda at: replace(model, weights=weights[at]),
        )
    return found.moves, failure, int(found.ran_away.sum())


class Moves(NamedTuple):
    """Replicates' moves (S, free directions), which ran away, and which did so or converged."""

    moves: Array
    ran_away: Array
    usable: Array


def finite_moves(
    geometry: Geometry,
    problem: Problem,
    estimates: Array,
    theta: Array,
    model_of: Callable[[int], Model],
    converged: Array | bool = True,
) -> Moves:
    """From `estimates` to the replicates `theta`, whose own data are `model_of` their positions.

    How far a separated replicate goes depends only on when its iterations stop, and leaving it out
    would trim the distribution's tail. So it gets the move that its predictions make.
    """
    moves, ran_away = coordinates(geometry, theta - estimates), np.zeros(len(theta), bool)
    unbounded = abs(geometry.free).T @ problem.space.unbounded > 0
    unbounded &= ~unobserved.directions(geometry)
    usable, basis = np.full(len(theta), converged), geometry.free[:, np.flatnonzero(unbounded)]
    # Nothing is judged one axis at a time, because the axes depend on the base class.
    spread = geometry.inverse[np.ix_(unbounded, unbounded)] + 1e-9 * np.eye(basis.shape[1])
    own = moves[:, unbounded].T
    far = (own * np.linalg.solve(spread, own)).sum(axis=0) > _FAR**2

    for at in np.flatnonzero(far | ~usable).tolist():
        model = model_of(at)
        verdict = _judged(model, basis, estimates, theta[at], moves[at, unbounded])
        if not verdict.separated and (verdict.fading or not usable[at]):
            # EM only creeps towards infinity, where Newton's steps keep their length.
            finished = newton.finish(replace(problem, model=model), theta[at])
            moves[at] = coordinates(geometry, finished.theta[None] - estimates)[0]
            usable[at] |= finished.converged
            verdict = _judged(model, basis, estimates, finished.theta, moves[at, unbounded])
        if verdict.separated:
            moves[at, unbounded], ran_away[at] = verdict.predicted, True
    return Moves(moves, ran_away, usable | ran_away)


class _Verdict(NamedTuple):
    """Whether a replicate's information fades or is gone, and if so its predictions' move."""

    fading: bool = False
    separated: bool = False
    predicted: Array | None = None


def _judged(model: Model, basis: Matrix, estimates: Array, theta: Array, move: Array) -> _Verdict:
    """Compare a replicate's completed data at `theta` and at the fit's `estimates`.

    `basis` has unit information in the fit. The predictions' move is one scoring step from the
    estimates. For a logit that is X'(p* - p), which stays finite under separation.
    """
    if not len(move):
        return _Verdict()
    has_fixed_classes = model.assigned is not None
    if not has_fixed_classes:
        model = replace(model, assigned=normalize(log_joint(model, theta))[1])
    left, axes = np.linalg.eigh(np.nan_to_num(information(model, theta, basis).observed))
    left = abs(left)
    if left.min() >= _FADING:
        return _Verdict()
    start = information(model, estimates, basis)
    # What was lost with the cases that were not drawn is no sign of separation.
    share = left / np.clip((axes * (start.observed @ axes)).sum(axis=0), _VANISHED, 1)
    fading, separated = share < _FADING, share < _VANISHED
    if has_fixed_classes:
        # Traces of other cases stop an emptied cell part way. With under half a case left, even
        # so long a move is within two of the replicate's own standard errors.
        separated |= fading & (left * (move @ axes) ** 2 < 2**2)
    return _Verdict(bool(fading.any()), bool(separated.any()), basis.T @ start.gradient)


def coordinates(geometry: Geometry, changes: Array) -> Array:
    """Changes (S, parameters) in the free directions, less their part along a boundary."""
    from scipy.sparse.linalg import norm, splu

    free = geometry.free.shape[1]
    if not free or not len(changes):
        return np.zeros((len(changes), free))
    basis = sparse.hstack([geometry.free, geometry.boundary], format="csc")
    lengths = norm(basis, axis=0) + 1e-300
    basis = basis @ sparse.diags_array(1 / lengths)
    gram = basis.T @ basis + 1e-14 * sparse.eye_array(len(lengths))
    solved: Array = splu(gram.tocsc()).solve(basis.T @ changes.T).T / lengths
    return solved[:, :free]
