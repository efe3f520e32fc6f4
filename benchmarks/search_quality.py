"""Compare the default search with 500 plain random starts, and with a peer given 50 starts."""

from __future__ import annotations

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from hard_problems import Problem, problems
from run import LLF_SLACK, add_peer_options, run_peer

PLAIN_STARTS, PEER_STARTS = 500, 50


def best_of_plain_starts(fit) -> float:
    """Each start is run to convergence alone: no race, no local search, no choice of kinds.

    Half assign the rows to classes at random, as flexmix does, and half draw random parameters,
    as poLCA does. A start whose variance collapses has reached no maximum, and does not count.
    """
    from lcapy.engine import search, threads
    from lcapy.engine.climb import Climb, State
    from lcapy.engine.expectation import Workspace
    from lcapy.engine.starts import fit_partition

    problem, rng, half = fit.design.problem, np.random.default_rng(1), PLAIN_STARTS // 2
    classes, units = problem.model.cells, problem.model.units
    with threads.numerics():
        workspace = Workspace(problem.model)
        assigned = np.eye(classes)[:, rng.integers(classes, size=(half, units))] + 1e-3
        initial = np.tile(problem.initial, (half, 1))
        by_rows = fit_partition(problem, workspace, initial, [assigned], 10)
        shaken = np.where(
            fit.spec.relative(),
            rng.random(initial.shape),
            initial + rng.normal(0, 0.5, initial.shape),
        )
        theta = np.vstack([by_rows, problem.space.project(shaken)])
        climb = Climb(problem, workspace, theta).run(2_000, 1e-5)
        llf = np.where(climb.state <= State.CONVERGED, climb.llf, -np.inf)
        finished = (search.from_start(problem, climb.theta[at]) for at in np.argsort(-llf))
        return next(own for own in finished if not own.degenerate).solution.llf


def default_fit(problem: Problem, seed: int = 0):
    import lcapy as lc

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)
        options = {"constraints": problem.constraints, "seed": seed, "progress": False}
        return lc.fit(problem.formula, problem.data, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="seed of the data")
    add_peer_options(parser)
    options = parser.parse_args()
    print("| Kind | Classes | Rows | Default | Less 500 plain starts | Less the peer |")
    print("|" + " --- |" * 6)
    gaps = []
    for problem in problems(options.seed):
        fit, peer = default_fit(problem), np.nan
        if problem.peer and not options.no_peers:
            peer = run_peer(problem.peer, problem.data, problem.classes, PEER_STARTS, options).llf
        gaps.append((fit.llf - best_of_plain_starts(fit), fit.llf - peer))
        size = f"{problem.classes} | {len(problem.data)}"
        print(
            f"| {problem.name} | {size} | {fit.llf:.3f} | {gaps[-1][0]:.3f} | {gaps[-1][1]:.3f} |",
            flush=True,
        )
    for rival, gap in zip(("500 plain starts", "the peer"), np.array(gaps).T, strict=True):
        counts = (gap > LLF_SLACK).sum(), (np.abs(gap) <= LLF_SLACK).sum(), (gap < -LLF_SLACK).sum()
        print("\nAgainst {}: {} better, {} equal, {} worse.".format(rival, *counts))


if __name__ == "__main__":
    sys.path.insert(1, str(Path(__file__).resolve().parents[1]))
    main()
