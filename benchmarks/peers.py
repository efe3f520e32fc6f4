"""Time one Python peer: `python peers.py PEER DATA.csv CLASSES STARTS TOLERANCE ITERATIONS`.

Runs in the peers' own environment and prints the seconds and the log likelihood. Imports and
reading the data are not timed. TOLERANCE bounds the change in log likelihood: per row, or for
pypolca in total.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from time import perf_counter

import pandas as pd


def timed(fit: Callable[[], object]) -> tuple[float, object]:
    start = perf_counter()
    result = fit()
    return perf_counter() - start, result


def stepmix(
    data: pd.DataFrame, classes: int, starts: int, tolerance: float, iterations: int
) -> tuple[float, float]:
    from stepmix import StepMix

    items = data.to_numpy(float) - 1
    model = StepMix(
        classes,
        measurement="binary",
        n_init=starts,
        abs_tol=tolerance,
        max_iter=iterations,
        random_state=0,
        progress_bar=0,
    )
    seconds, _ = timed(lambda: model.fit(items))
    return seconds, model.score(items) * len(items)


def pypolca(
    data: pd.DataFrame, classes: int, starts: int, tolerance: float, iterations: int
) -> tuple[float, float]:
    import polars as pl
    from pypolca import fit

    items, predictors = list(data.filter(like="y")), list(data.filter(like="x"))
    formula = f"cbind({', '.join(items)}) ~ {' + '.join(predictors) or 1}"
    frame = pl.from_pandas(data.fillna(0).astype(dict.fromkeys(items, int)))  # 0 is its missing
    seconds, result = timed(
        lambda: fit(
            formula,
            frame,
            nclass=classes,
            nrep=starts,
            tol=tolerance,  # its default, which it applies to the total
            maxiter=iterations,
            na_rm=False,
            seed=0,
            calc_se=False,  # it would compute them again for every start
        )
    )
    return seconds, result.loglik


def scikit_learn(
    data: pd.DataFrame, classes: int, starts: int, tolerance: float, iterations: int
) -> tuple[float, float]:
    from sklearn.mixture import GaussianMixture

    values = data.to_numpy()
    model = GaussianMixture(
        classes,
        covariance_type="diag",
        n_init=starts,
        tol=tolerance,
        max_iter=iterations,
        random_state=0,
    )
    seconds, _ = timed(lambda: model.fit(values))
    return seconds, model.score(values) * len(values)


PEERS = {"StepMix": stepmix, "pypolca": pypolca, "scikit-learn": scikit_learn}

if __name__ == "__main__":
    peer, path, classes, starts, tolerance, iterations = sys.argv[1:]
    settings = int(classes), int(starts), float(tolerance), int(iterations)
    print(*PEERS[peer](pd.read_csv(path), *settings))
