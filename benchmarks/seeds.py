"""How often the default search reaches the best known maximum of each reference model.

Run `python benchmarks/seeds.py [SEEDS]`. It exits with 1 if any seed misses. Stata's doctor-visits
extract is not bundled, so that model runs only where ../shared/reference is present.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

import lcapy as lc  # noqa: E402

VISITS_FILE = ROOT.parent / "shared/reference/stata/gsem_mixture.csv"
VISITS = "drvisits ~ private + medicaid + age + I(age**2) + educ + actlim + chronic, family=poisson"
CHEATING, ELECTION = "LIEEXAM..COPYEXAM ~ 1", "MORALG..INTELB ~ 1"
# Data set, formula, options, and the best log likelihood by class count, from poLCA and Stata.
MODELS: list[tuple[str, str, dict[str, Any], dict[int, float]]] = [
    ("values", "A..D ~ 1", {}, {2: -504.46767}),
    ("cheating3", "x + y + z ~ 1", {"freq": "count"}, {2: -377.11761}),
    ("cheating", CHEATING, {}, {2: -440.02711}),
    ("cheating", f"{CHEATING}; C ~ GPA", {}, {2: -429.63838}),
    ("carcinoma", "A..G ~ 1", {}, {2: -317.25684, 3: -293.70498, 4: -289.28585}),
    ("gss82", "PURPOSE..COOPERAT ~ 1", {}, {2: -2783.26801, 3: -2754.54540}),
    ("election", ELECTION, {}, {3: -21311.53567}),
    ("election", f"{ELECTION}; C ~ PARTY", {"missing": "listwise"}, {3: -16222.32335}),
    (
        "diabetes",
        "glucose + insulin + sspg ~ 1",
        {},
        {2: -1702.55419, 3: -1653.23782, 4: -1606.29801},
    ),
]


def cases() -> Iterator[tuple[str, str, pd.DataFrame, dict[str, Any], float]]:
    for name, formula, options, best in MODELS:
        for classes, llf in best.items():
            yield name, formula, lc.datasets.load(name), {"classes": classes, **options}, llf
    if VISITS_FILE.exists():
        yield "drvisits", VISITS, lc.read(VISITS_FILE), {"classes": 2}, -11502.68618
    else:
        print(f"Skipping doctor visits: there is no {VISITS_FILE}.")


def main(seeds: int = 20) -> int:
    warnings.simplefilter("ignore", lc.LcapyWarning)
    missed = False
    for name, formula, data, options, best in cases():
        found = [lc.fit(formula, data, seed=s, progress=False, **options).llf for s in range(seeds)]
        misses = {seed: round(llf, 4) for seed, llf in enumerate(found) if llf < best - 1e-4}
        hits = f"{seeds - len(misses)} of {seeds}"
        print(f"{name:<10} {options['classes']} classes {best:>13.5f}  {hits}  {misses or ''}")
        missed |= bool(misses)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
