"""Bias and coverage of the stepwise methods: `python benchmarks/stepwise_simulation.py`.

Each simulated sample has three classes measured by six binary items, four outcomes and one
predictor. Its first step is shared by all outcomes and methods. Prints a Markdown table.
"""

from __future__ import annotations

import argparse
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import lcapy as lc
from lcapy.results.run import in_parallel

# Whether each class tends to say yes to each item, and how strongly at each entropy.
PROFILES = np.array([[0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0], [1, 1, 1, 1, 1, 1]])
AGREEMENT = {0.6: 0.79, 0.8: 0.87}
INTERCEPTS, SLOPES = np.array([0, -0.2, -0.5]), np.array([0, 0.4, 0.8])
MEANS, SPREADS = np.array([0, 0.4, 0.8]), np.array([0.6, 1, 2])
RISKS, RATES = np.array([0.2, 0.35, 0.5]), np.array([1, 1.5, 2.2])
OUTCOMES = {
    "continuous": ("continuous ~ 1", MEANS),
    "unequal": ("unequal ~ 1", MEANS),
    "binary": ("binary ~ 1", RISKS),
    "count": ("count ~ 1, family=poisson", RATES),
}
# With fixed class weights each outcome's estimate ignores the others, so one call serves all.
TOGETHER = ("modal", "proportional", "pseudoclass", "bch")
APART = ("ml", "two-step")
REFITTED = ("lanza", "modal-inclusive", "pseudoclass-inclusive")
OF_PREDICTOR = ("modal", "bch", "ml", "two-step")
Row = tuple[str, str, float, float, float]


def sample(rng: np.random.Generator, size: int, agreement: float) -> tuple[pd.DataFrame, Any]:
    """A frame, and each row's true class from 0."""
    x = rng.normal(size=size)
    prior = special.softmax(INTERCEPTS + np.outer(x, SLOPES), axis=1)
    true = rng.multinomial(1, prior).argmax(axis=1)
    yes = rng.random((size, 6)) < np.where(PROFILES, agreement, 1 - agreement)[true]
    frame = pd.DataFrame(yes.astype(int), columns=[f"y{at + 1}" for at in range(6)])
    return frame.assign(
        x=x,
        continuous=rng.normal(MEANS[true]),
        unequal=rng.normal(MEANS[true], SPREADS[true]),
        binary=(rng.random(size) < RISKS[true]).astype(int),
        count=rng.poisson(RATES[true]),
    ), true


def analyses(fit: lc.Fit, uncorrected: bool) -> Iterator[Row]:
    """Class 3 against class 1: the cell, the method, the estimate and its 95% interval."""
    columns = ["estimate", "ci_low", "ci_high"]
    calls = [(tuple(OUTCOMES), method) for method in TOGETHER]
    calls += [((name,), method) for name in OUTCOMES for method in APART]
    calls += [(("continuous",), method) for method in REFITTED] + [(("unequal",), "lanza")]
    calls += [((), method) for method in OF_PREDICTOR]
    for names, method in calls:
        formula = "; ".join(OUTCOMES[name][0] for name in names)
        run = functools.partial(fit.distal if names else fit.covariates, formula or "x")
        try:
            result: Any = run(method, correction=not uncorrected)
        except lc.LcapyError:
            yield from ((name, method, np.nan, np.nan, np.nan) for name in names or ["predictor"])
            continue
        if not names:
            yield "predictor", method, *result.frame.loc[(3, "x"), columns]
        for name in names:
            frame = result.pairwise.frame
            at = [key[:3] for key in frame.index].index((name, 3, 1))
            yield name, method, *frame[columns].to_numpy()[at]


def replicate(entropy: float, number: int, size: int, uncorrected: bool) -> list[tuple[Any, ...]]:
    rng = np.random.default_rng((round(100 * entropy), number))
    frame, true = sample(rng, size, AGREEMENT[entropy])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)
        # Starting from the true classes keeps their order.
        fit = lc.fit("y1..y6 ~ 1 | C(3)", frame, start=true + 1, progress=False)
        return [(entropy, fit.entropy, *row) for row in analyses(fit, uncorrected)]


def summary(rows: pd.DataFrame) -> str:
    """Relative bias, with its Monte Carlo error, and coverage. Failures are counted."""
    truth = {name: values[2] - values[0] for name, (_, values) in OUTCOMES.items()}
    true = rows["cell"].map(truth | {"predictor": SLOPES[2]})
    rows = rows.assign(
        error=100 * (rows["estimate"] / true - 1),
        covered=100.0 * ((rows["low"] <= true) & (true <= rows["high"])),
    )
    cells = list(dict.fromkeys(rows["cell"]))
    lines = [f"| Entropy | Method | {' | '.join(cells)} |", "| --- | --- |" + " --: |" * len(cells)]
    for (entropy, method), own in rows.groupby(["entropy", "method"], sort=False):
        texts = dict.fromkeys(cells, "")
        for cell, one in own.groupby("cell"):
            good = one.dropna()
            failed = f", {len(one) - len(good)} failed" if len(good) < len(one) else ""
            texts[str(cell)] = f"{good['error'].mean():+.1f} ({good['covered'].mean():.1f}){failed}"
        lines.append(f"| {entropy} | `{method}` | {' | '.join(texts.values())} |")
    noise = rows.groupby(["entropy", "cell", "method"])["error"].sem().max()
    reached = rows.groupby("entropy")["reached"].mean().round(3).tolist()
    return "\n".join(
        [*lines, "", f"Mean entropy {reached}; bias has Monte Carlo SE <= {noise:.2f}."]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1_000)
    parser.add_argument("--size", type=int, default=1_000)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--uncorrected", action="store_true", help="take the first step as known")
    parser.add_argument("--save", help="a CSV file to append every estimate to, as it is made")
    given = parser.parse_args()
    tasks = [
        (entropy, number, given.size, given.uncorrected)
        for number in range(given.samples)
        for entropy in AGREEMENT
    ]
    rows = []
    for own in in_parallel(replicate, tasks, given.jobs):
        rows += own
        if given.save:
            pd.DataFrame(own).to_csv(given.save, mode="a", header=False, index=False)
    names = ["entropy", "reached", "cell", "method", "estimate", "low", "high"]
    print(summary(pd.DataFrame(rows, columns=names).sort_values("entropy", kind="stable")))


if __name__ == "__main__":
    main()
