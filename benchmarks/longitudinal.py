"""Time a growth model beside flexmix, and a transition model beside the `survey` workload."""

from __future__ import annotations

import argparse
import statistics
import sys
import timeit
from typing import Any

import numpy as np
import pandas as pd
from run import HERE, Timing, add_peer_options, run_peer, time_lcapy
from workloads import WORKLOADS, load

GROWTH_PEOPLE, GROWTH_CLASSES, GROWTH_STARTS, GROWTH_TARGET = 5_000, 4, 20, 100
WAVES, WAVE_CLASSES, WAVE_ITEMS, WAVE_PEOPLE, WAVES_TARGET = 4, 4, 6, 5_000, 30


def growth(rng: np.random.Generator) -> pd.DataFrame:
    """Quadratic curves at up to 8 times, with a fifth of the later rows absent."""
    person, time = np.divmod(np.arange(8 * GROWTH_PEOPLE), 8)
    shares = rng.dirichlet(np.full(GROWTH_CLASSES, 6.0))
    member = rng.choice(GROWTH_CLASSES, GROWTH_PEOPLE, p=shares)[person]
    typical = np.array([[0, 0, 0], [0, 0.8, -0.05], [3, -0.5, 0], [3, 0.4, -0.05]])
    curves = rng.normal(typical, [0.3, 0.05, 0.005])
    mean = (curves[member] * time[:, None] ** np.arange(3)).sum(axis=1)
    score = rng.normal(mean, rng.uniform(1, 2, GROWTH_CLASSES)[member])
    frame = pd.DataFrame({"y1": score, "t": time, "t2": time**2, "person": person})
    return frame[(time == 0) | (rng.random(len(time)) > 0.2)]


def waves(rng: np.random.Generator) -> pd.DataFrame:
    """Binary items with the same measurement at each wave; most people stay in their class."""
    high = np.array([[0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [1] * 6])
    yes = np.abs(high - rng.uniform(0.1, 0.3, high.shape))
    member, columns = rng.integers(WAVE_CLASSES, size=WAVE_PEOPLE), {}
    for wave in range(1, WAVES + 1):
        for item in range(WAVE_ITEMS):
            columns[f"w{wave}_{item + 1}"] = rng.binomial(1, yes[member, item])
        moved = rng.integers(WAVE_CLASSES, size=WAVE_PEOPLE)
        member = np.where(rng.random(WAVE_PEOPLE) < 0.4, moved, member)
    return pd.DataFrame(columns)


def timed(formula: str, data: pd.DataFrame, repeats: int, **options: Any) -> Timing:
    """The median time of a fit with its standard errors, after one warm-up."""
    import lcapy as lc

    def fit() -> lc.Fit:
        return lc.fit(formula, data, progress=False, **options)

    llf = fit().llf
    return Timing(
        statistics.median(timeit.repeat(lambda: fit().bse, number=1, repeat=repeats)), llf
    )


def report_growth(options: argparse.Namespace) -> None:
    data = growth(np.random.default_rng(options.seed))
    formula = f"y1 ~ t + t2 | C({GROWTH_CLASSES}), equal=none"
    ours = timed(formula, data, options.repeats, id="person", starts=GROWTH_STARTS)
    print(f"growth: lcapy {ours.seconds:.3f} s, log likelihood {ours.llf:.4f}", flush=True)
    if not options.no_peers:
        theirs = run_peer("flexmix", data, GROWTH_CLASSES, GROWTH_STARTS, options)
        print(
            f"growth: flexmix {theirs.seconds:.1f} s, log likelihood {theirs.llf:.4f}; "
            f"ratio {theirs.seconds / ours.seconds:.0f}, target at least {GROWTH_TARGET}"
        )


def report_waves(options: argparse.Namespace) -> None:
    data, numbers = waves(np.random.default_rng(options.seed)), range(1, WAVES + 1)
    statements = [f"w{w}_1..w{w}_{WAVE_ITEMS} ~ 1 | T{w}({WAVE_CLASSES})" for w in numbers]
    formula = "; ".join([*statements, *(f"T{w} ~ T{w - 1}" for w in numbers[1:])])
    survey = time_lcapy("survey", load("survey", options.seed), options.repeats).seconds
    for invariant in ("waves", "none"):
        starts = WORKLOADS["survey"].starts
        ours = timed(formula, data, options.repeats, invariant=invariant, starts=starts)
        print(
            f"transitions, invariant={invariant}: {ours.seconds:.2f} s, log likelihood "
            f"{ours.llf:.4f}; {ours.seconds / survey:.1f} survey fits (limit {WAVES_TARGET})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the data")
    parser.add_argument("--repeats", type=int, default=3, help="timed fits of each model")
    add_peer_options(parser)
    options = parser.parse_args()
    report_growth(options)
    report_waves(options)


if __name__ == "__main__":
    sys.path.insert(1, str(HERE.parent))  # time this checkout, not an older installed copy
    main()
