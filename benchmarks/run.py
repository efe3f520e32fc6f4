"""Time lcapy beside each workload's fastest peer, and print a Markdown table."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import pandas as pd
from workloads import WORKLOADS, load

HERE = Path(__file__).resolve().parent
PEER_TOLERANCE = 1e-10  # the default of StepMix (for each row) and of pypolca (in total)
PEER_ITERATIONS = 1000  # for each start; the default of StepMix and pypolca
LLF_SLACK = 0.001
HEADINGS = (
    "Workload",
    "Seed",
    "lcapy seconds",
    "lcapy log likelihood",
    "Peer",
    "Peer seconds",
    "Peer log likelihood",
    "Ratio",
    "Target",
    "No lower",
)


class Contest(NamedTuple):
    """Our formula (`{k}` is the class count), the peer, and the speed ratio to reach."""

    formula: str
    peer: str
    target: int


class Timing(NamedTuple):
    seconds: float
    llf: float


CONTESTS = {
    "small": Contest("y1..y9 ~ 1 | C({k})", "pypolca", 150),
    "survey": Contest("y1..y20 ~ 1 | C({k})", "StepMix", 50),
    "overfit": Contest("y1..y20 ~ 1 | C({k})", "StepMix", 80),
    "likert": Contest("y1..y25 ~ 1 | C({k}), family=categorical", "pypolca", 140),
    "registry": Contest("y1..y30 ~ 1 | C({k})", "StepMix", 120),
    "covariates": Contest("y1..y12 ~ 1 | C({k}); C ~ x1 + x2 + x3 + x4 + x5 + x6", "pypolca", 20),
    "profiles": Contest("y1..y10 ~ 1 | C({k}), equal=none", "scikit-learn", 40),
    "counts": Contest(
        "y1 ~ x1 + x2 + x3 + x4 + x5 + x6 + x7 | C({k}), family=poisson", "flexmix", 250
    ),
}


def time_lcapy(name: str, data: pd.DataFrame, repeats: int) -> Timing:
    """The median time of a fit with its standard errors, after one warm-up."""
    import lcapy as lc

    workload = WORKLOADS[name]
    formula = CONTESTS[name].formula.format(k=workload.classes)
    seconds = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)  # overfit earns some, by design
        for _ in range(1 + repeats):
            start = perf_counter()
            fit = lc.fit(formula, data, starts=workload.starts, progress=False)
            _ = fit.bse
            seconds.append(perf_counter() - start)
    return Timing(statistics.median(seconds[1:]), fit.llf)


def add_peer_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-peers", action="store_true", help="run lcapy alone")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with the peers")
    parser.add_argument("--rscript", default="Rscript", help="an Rscript with flexmix")


def run_peer(
    peer: str, data: pd.DataFrame, classes: int, starts: int, options: argparse.Namespace
) -> Timing:
    """One run of the peer, as timed inside its own process."""
    python, rscript = options.peer_python, options.rscript
    program = (
        [rscript, HERE / "flexmix.R"] if peer == "flexmix" else [python, HERE / "peers.py", peer]
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        data.to_csv(path, index=False)
        settings = [path, classes, starts, PEER_TOLERANCE, PEER_ITERATIONS]
        command = [str(word) for word in program + settings]
        advice = "See benchmarks/README.md to install the peers, or pass --no-peers."
        try:
            done = subprocess.run(command, capture_output=True, text=True, check=True)
        except OSError as error:
            sys.exit(f"{peer} could not be started: {error}\n{advice}")
        except subprocess.CalledProcessError as error:
            sys.exit(f"{peer} failed:\n{error.stderr}\n{advice}")
    return Timing(*map(float, done.stdout.split()[-2:]))


def cells(name: str, seed: int, ours: Timing, theirs: Timing | None) -> list[str]:
    contest = CONTESTS[name]
    row = [name, str(seed), f"{ours.seconds:.4f}", f"{ours.llf:.4f}", contest.peer]
    if theirs is None:
        return [*row, "", "", "", f"{contest.target}×", ""]
    return [
        *row,
        f"{theirs.seconds:.2f}",
        f"{theirs.llf:.4f}",
        f"{theirs.seconds / ours.seconds:.1f}×",
        f"{contest.target}×",
        "yes" if ours.llf >= theirs.llf - LLF_SLACK else "NO",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="seeds of the data")
    parser.add_argument("--workloads", nargs="+", choices=list(CONTESTS), default=list(CONTESTS))
    parser.add_argument("--repeats", type=int, default=3, help="timed fits of each workload")
    add_peer_options(parser)
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")

    print("|", " | ".join(HEADINGS), "|")
    print("|" + " --- |" * len(HEADINGS), flush=True)
    for seed in options.seeds:
        for name in options.workloads:
            data = load(name, seed)
            ours, theirs = time_lcapy(name, data, options.repeats), None
            if not options.no_peers:
                size = WORKLOADS[name].classes, WORKLOADS[name].starts
                theirs = run_peer(CONTESTS[name].peer, data, *size, options)
            print("|", " | ".join(cells(name, seed, ours, theirs)), "|", flush=True)


if __name__ == "__main__":
    sys.path.insert(1, str(HERE.parent))  # time this checkout, not an older installed copy
    main()
