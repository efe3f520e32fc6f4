"""Time and peak memory as rows and items grow, and the time to import and fit a small model."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tracemalloc
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
CLASSES, STARTS = 8, 10
# rows, items, predictors of membership, and whether most conditions are rare
SIZES = [
    (100_000, 30, 0, True),
    (1_000_000, 30, 0, True),
    (10_000_000, 30, 0, True),
    (10_000_000, 30, 0, False),
    (20_000, 30, 0, False),
    (20_000, 300, 0, False),
    (100_000, 30, 6, True),
    (1_000_000, 30, 6, True),
]


def simulated(rows: int, items: int, predictors: int, rare: bool) -> pd.DataFrame:
    """Binary items from one population, whatever the number of rows."""
    rng = np.random.default_rng(0)
    yes = rng.beta(*((0.45, 3.5) if rare else (2, 2)), (items, CLASSES)).clip(0.003, 0.98)
    slopes = rng.normal(0, 0.4, (predictors, CLASSES))
    x = rng.normal(size=(rows, predictors))
    member = (x @ slopes + rng.gumbel(size=(rows, CLASSES))).argmax(axis=1)
    columns = {
        f"y{j + 1}": (rng.random(rows) < yes[j, member]).astype(np.int8) for j in range(items)
    }
    return pd.DataFrame(columns | {f"x{j + 1}": x[:, j] for j in range(predictors)})


def measure(rows: int, items: int, predictors: int, rare: bool) -> str:
    import lcapy as lc
    from lcapy.engine import search

    data = simulated(rows, items, predictors, rare)
    formula = f"y1..y{items} ~ 1 | C({CLASSES}); C ~ {' + '.join(data.filter(like='x')) or 1}"
    finish, searched = search.polish, []

    def used() -> str:
        return f"{perf_counter() - start:.2f} | {tracemalloc.get_traced_memory()[1] / 2**20:,.0f}"

    def timed_finish(*arguments):
        searched.append(used())
        return finish(*arguments)

    search.polish = timed_finish
    tracemalloc.start()
    start = perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)
        fit = lc.fit(formula, data, starts=STARTS, progress=False)
        _ = fit.bse
    in_all = used()
    tracemalloc.stop()
    search.polish = finish
    size = f"{rows:,} | {len(fit.design.sample.weights):,} | {items} | {predictors}"
    return f"| {size} | {searched[0]} | {in_all} |"


def start_up() -> str:
    first_fit = 'import lcapy as lc; lc.fit("A..D ~ 1 | C(2)", lc.datasets.load("values")).bse'
    seconds: dict[str, list[float]] = {first_fit: [], "import pandas, formulaic": []}
    cached = {
        name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
    }
    for _ in range(9):
        for code, times in seconds.items():
            start = perf_counter()
            subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT, env=cached)
            times.append(perf_counter() - start)
    ours, floor = map(statistics.median, seconds.values())
    return f"Import and first fit: {ours:.2f} s. Importing pandas and formulaic: {floor:.2f} s."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most-rows", type=int, default=10_000_000)
    options = parser.parse_args()
    print(start_up(), end="\n\n")
    print("| Rows | Patterns | Items | Predictors | Search s | Search MB | In all s | In all MB |")
    print("|" + " --- |" * 8)
    measure(1_000, 30, 1, True)  # imports and thread pools
    for size in SIZES:
        if size[0] <= options.most_rows:
            print(measure(*size), flush=True)


if __name__ == "__main__":
    sys.path.insert(1, str(ROOT))
    main()
