"""Time the stepwise analyses: `python benchmarks/stepwise_speed.py [--peer-python PYTHON]`.

First each analytic analysis, printed in full, against the fit that it follows. Then a bootstrap of
all three steps against StepMix's, which runs in the environment of PYTHON. The data are simulated.
"""

from __future__ import annotations

import argparse
import functools
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from stepwise_simulation import AGREEMENT, sample

import lcapy as lc

ITEMS = "y1..y6 ~ 1 | C(3)"
METHODS = ("modal", "pseudoclass", "bch", "ml", "two-step", "lanza", "one-step")
# Only the bootstrap is timed. It prints the seconds, and the standard errors of the sorted means.
PEER = """
import sys, time, warnings
import pandas as pd
from stepmix import StepMix

warnings.simplefilter("ignore")
path, correction, draws, clock = sys.argv[1:]
data, now = pd.read_csv(path), getattr(time, clock)
items, outcome = data.filter(regex="^y").to_numpy(), data[["continuous"]].to_numpy()
model = StepMix(
    3, measurement="binary", structural="gaussian_diag", n_steps=3, assignment="modal",
    correction=correction, random_state=0, progress_bar=0,
).fit(items, outcome)
start = now()
drawn = model.bootstrap(items, outcome, int(draws), progress_bar=False)[0].reset_index()
seconds = now() - start
means = drawn[drawn["param"] == "means"].groupby("class_no")["value"].agg(["mean", "std"])
print(seconds, *means.sort_values("mean")["std"])
"""


def seconds(work: Callable[[], object], clock: str, repeats: int = 5) -> float:
    """The median time, after a first run that pays for imports."""
    now, times = getattr(time, clock), []
    for _ in range(repeats + 1):
        start = now()
        work()
        times.append(now() - start)
    return float(np.median(times[1:]))


def simulated(rows: int) -> pd.DataFrame:
    return sample(np.random.default_rng(0), rows, AGREEMENT[0.6])[0]


def analytic(
    name: str, formula: str, frame: pd.DataFrame, outcome: str, x: str, clock: str
) -> None:
    fit = lc.fit(formula, frame)
    calls: list[Callable[[], object]] = [functools.partial(lc.fit, formula, frame)]
    calls += [functools.partial(fit.distal, f"{outcome} ~ 1", method) for method in METHODS]
    calls.append(functools.partial(fit.covariates, x))
    times = [seconds(lambda: repr(call()), clock) for call in calls]  # noqa: B023
    print(f"| {name} | {' | '.join(f'{1e3 * own:.0f}' for own in times)} |")


def bootstraps(given: argparse.Namespace) -> None:
    frame = simulated(given.rows)
    fit = lc.fit(ITEMS, frame)
    print(f"\n| {given.draws} draws, {given.rows:,} rows | lcapy | StepMix | Ratio | SEs |")
    print("| --- | --: | --: | --: | --- |")
    for method in given.methods:
        options = {"vce": "bootstrap", "draws": given.draws, "progress": False}
        work = functools.partial(fit.distal, "continuous ~ 1", method, **options)
        ours = seconds(work, given.clock, 3)
        errors = work().frame.sort_values("estimate")["std_err"].round(3).tolist()
        if given.peer_python is None:
            print(f"| {method} | {ours:.2f} s | | | {errors} |")
            continue
        draws = given.peer_draws or given.draws
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder) / "data.csv", index=False)
            command = [given.peer_python, "-c", PEER, path, method.upper(), str(draws), given.clock]
            output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        theirs, *spread = map(float, output.splitlines()[-1].split())
        theirs *= given.draws / draws
        scaled = f" (scaled from {draws} draws)" * (draws != given.draws)
        print(
            f"| {method} | {ours:.2f} s | {theirs:.0f} s{scaled} | {theirs / ours:.0f} | "
            f"{errors} against {np.round(spread, 3).tolist()} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="an interpreter that has StepMix")
    parser.add_argument("--peer-draws", type=int, help="run fewer in StepMix, and scale its time")
    parser.add_argument("--rows", type=int, default=6_000)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--methods", nargs="+", choices=("bch", "ml"), default=["bch", "ml"])
    parser.add_argument("--clock", choices=("perf_counter", "process_time"), default="perf_counter")
    given = parser.parse_args()
    print(f"| Milliseconds | fit | {' | '.join(METHODS)} | covariates |")
    print("| --- |" + " --: |" * (len(METHODS) + 2))
    for rows in (1_000, 20_000):
        analytic(f"6 items, {rows:,} rows", ITEMS, simulated(rows), "continuous", "x", given.clock)
    election = lc.datasets.load("election").dropna(subset=["AGE", "PARTY"])
    analytic(
        "election, 4 classes", "MORALG..INTELB ~ 1 | C(4)", election, "AGE", "PARTY", given.clock
    )
    bootstraps(given)


if __name__ == "__main__":
    main()
