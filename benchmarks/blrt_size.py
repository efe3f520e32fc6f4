"""How often the tests reject a true null: `python blrt_size.py [--samples 500] [--draws 39]`.

Each simulated sample has 300 cases, six binary items and two classes, and is tested against three.
"""

from __future__ import annotations

import argparse
import time

import numpy as np
import pandas as pd

import lcapy as lc

CASES, SHARES, LEVEL = 300, (0.6, 0.4), 0.05
YES = np.array([[0.8, 0.8, 0.7, 0.7, 0.85, 0.6], [0.2, 0.3, 0.2, 0.25, 0.3, 0.15]])


def p_values(seed: int, draws: int) -> pd.Series:
    rng = np.random.default_rng((2_718, seed))
    answers = rng.random((CASES, YES.shape[1])) < YES[rng.choice(2, CASES, p=SHARES)]
    data = pd.DataFrame(answers.astype(int)).add_prefix("y")
    table = lc.select("y0..y5 ~ 1", data, [3], draws, seed=seed, progress=False)
    return table.frame[["blrt_p", "vlmr_p", "lmr_p"]].iloc[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--draws", type=int, default=39, help="one less than a multiple of 20")
    given = parser.parse_args()
    rows = []
    for seed in range(given.samples):
        rows.append(p_values(seed, given.draws))
        if len(rows) % 50 == 0 or len(rows) == given.samples:
            found = pd.DataFrame(rows)
            rates = (f"{name} {(own <= LEVEL).sum()}/{own.count()}" for name, own in found.items())
            mean = f"mean blrt_p {found['blrt_p'].mean():.3f}"
            print(*rates, mean, f"{time.process_time():.0f} s of CPU", sep=", ", flush=True)


if __name__ == "__main__":
    main()
