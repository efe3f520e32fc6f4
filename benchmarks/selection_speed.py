"""Time `select` on the `small` workload: `python selection_speed.py [--peers PYTHON]`.

It is set against the separate fits, and its bootstrap test of two classes against three is set
against StepMix's, which runs in the environment of PYTHON. All times are CPU seconds.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import workloads

FORMULA, COUNTS = "y1..y9 ~ 1", range(1, 7)
PEER_TOLERANCE = 1e-8  # for each row; looser than StepMix's default, which favours it


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def stepmix_seconds(data: pd.DataFrame, draws: int, starts: int) -> float:
    from stepmix import StepMix
    from stepmix.bootstrap import blrt

    settings = {"n_init": starts, "abs_tol": PEER_TOLERANCE, "random_state": 0, "progress_bar": 0}
    null, larger = (StepMix(classes, measurement="binary", **settings) for classes in (2, 3))
    return seconds(lambda: blrt(null, larger, data.to_numpy(float) - 1, None, draws), repeats=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python of an environment that has StepMix")
    parser.add_argument("--draws", type=int, default=4)
    parser.add_argument("--starts", type=int, default=workloads.WORKLOADS["small"].starts)
    parser.add_argument("--as-peer", help=argparse.SUPPRESS)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.as_peer:
        print(stepmix_seconds(pd.read_csv(given.as_peer), given.draws, given.starts))
        return
    import lcapy as lc

    data = workloads.load("small")
    apart = seconds(lambda: [lc.fit(FORMULA, data, classes=k, progress=False) for k in COUNTS])
    together = seconds(lambda: lc.select(FORMULA, data, COUNTS, progress=False))
    print(f"select {together:.2f} s, separate fits {apart:.2f} s: {together / apart:.2f} times")
    ours = seconds(
        lambda: lc.select(FORMULA, data, [3], given.draws, starts=given.starts, progress=False)
    )
    print(f"bootstrap test, {given.draws} draws of {given.starts} starts: {ours:.3f} s", flush=True)
    if given.peers:
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(path := Path(folder) / "small.csv", index=False)
            command = [given.peers, __file__, *sys.argv[1:], "--as-peer", str(path)]
            done = subprocess.run(command, capture_output=True, text=True, check=True)
        theirs = float(done.stdout.split()[-1])
        print(f"StepMix {theirs:.1f} s: {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    main()
