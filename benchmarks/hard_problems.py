"""Thirty simulated problems with many local maxima, six of each of five kinds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

Rng = np.random.Generator


class Problem(NamedTuple):
    name: str
    formula: str
    data: pd.DataFrame
    classes: int
    peer: str | None  # a program that can fit the same model
    constraints: tuple[str, ...] = ()


def _frame(values: np.ndarray, prefix: str = "y") -> pd.DataFrame:
    return pd.DataFrame(values, columns=[f"{prefix}{j + 1}" for j in range(values.shape[1])])


def _items(rng: Rng, rows: int, shares: np.ndarray, yes: np.ndarray) -> pd.DataFrame:
    member = rng.choice(len(shares), rows, p=shares / shares.sum())
    return _frame(1 + (rng.random((rows, yes.shape[1])) < yes[member]))


def too_many_classes(rng: Rng, size: int) -> Problem:
    true, items, fitted = 2 + size % 3, 8 + size, 4 + size % 3 + size // 4
    data = _items(rng, 400 + 200 * size, rng.uniform(1, 2, true), rng.beta(2, 2, (true, items)))
    return Problem("too many classes", f"y1..y{items} ~ 1 | C({fitted})", data, fitted, "pypolca")


def rare_classes(rng: Rng, size: int) -> Problem:
    shares = np.array([0.5, 0.3, 0.15][: 2 + size % 2] + [0.02, 0.01, 0.015][: 2 + size // 3])
    items, classes = 10 + size, len(shares)
    data = _items(rng, 1_500, shares, rng.beta(0.9, 0.9, (classes, items)))
    return Problem("rare classes", f"y1..y{items} ~ 1 | C({classes})", data, classes, "pypolca")


def free_variances(rng: Rng, size: int) -> Problem:
    classes, items = 4 + size % 3, 3 + size // 2
    member = rng.choice(classes, 500 + 200 * size, p=rng.dirichlet(np.full(classes, 2.0)))
    mean, spread = rng.normal(0, 1, (classes, items)), rng.uniform(0.4, 1.5, (classes, items))
    data = _frame(rng.normal(mean[member], spread[member]))
    formula = f"y1..y{items} ~ 1 | C({classes}), equal=none"
    return Problem("free variances", formula, data, classes, "scikit-learn")


def regressions(rng: Rng, size: int) -> Problem:
    classes, terms, rows = 3 + size % 3, 2 + size // 2, 400 + 100 * size
    member, x = rng.integers(classes, size=rows), rng.normal(size=(rows, terms))
    slopes, level = rng.normal(0, 0.35, (classes, terms)), rng.uniform(0.5, 2, classes)
    rate = np.exp(level[member] + (x * slopes[member]).sum(axis=1) + rng.normal(0, 0.15, rows))
    data = _frame(rng.poisson(rate)[:, None]).join(_frame(x, "x"))
    formula = f"y1 ~ {' + '.join(data.columns[1:])} | C({classes}), family=poisson"
    return Problem("regressions", formula, data, classes, "flexmix")


def constrained(rng: Rng, size: int) -> Problem:
    classes, items = 3 + size // 2, 7 + size
    yes, constraints = rng.beta(1.2, 1.2, (classes, items)), []
    for item in range(items - 2):
        one, other = rng.choice(classes, 2, replace=False)
        yes[one, item] = yes[other, item]
        constraints.append(f"y{item + 1}[{one + 1}] = y{item + 1}[{other + 1}]")
    yes[0, -1] = 0
    constraints += [f"P(y{items}=2)[1] = 0"] * (size % 2)
    data = _items(rng, 1_000, rng.uniform(1, 3, classes), yes)
    formula = f"y1..y{items} ~ 1 | C({classes})"
    return Problem("constraints", formula, data, classes, None, tuple(constraints))


def problems(seed: int) -> Iterator[Problem]:
    kinds = too_many_classes, rare_classes, free_variances, regressions, constrained
    for which, kind in enumerate(kinds):
        for size in range(6):
            yield kind(np.random.default_rng((seed, which, size)), size)
