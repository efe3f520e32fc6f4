"""Simulated data and a likelihood written out by hand, for the tests of inference."""

import functools

import numpy as np
import pandas as pd
from scipy.special import expit

ITEMS = ["y1", "y2", "y3", "y4", "y5"]
MODEL = "y1..y5 ~ 1 | C(2); C ~ x"


@functools.cache
def survey(rows=900, seed=0):
    """Two classes, with responses of several families and the columns of a survey design."""
    rng = np.random.default_rng(seed)
    psu = rng.integers(0, 36, rows)
    x = rng.normal(size=rows) + 0.4 * rng.normal(size=36)[psu]
    data = pd.DataFrame(
        {
            "x": x,
            "income": rng.lognormal(1, 1, rows),
            "female": rng.integers(0, 2, rows),
            "region": rng.choice(["east", "north", "south"], rows),
            "w": rng.uniform(0.5, 3, rows),
            "n": rng.integers(1, 4, rows),
            "stratum": psu % 4,
            "psu": psu,
            "inside": (rng.random(rows) < 0.8) & (psu != 7),
        }
    )
    second = rng.random(rows) < expit(-0.6 + 0.8 * x + 0.5 * data.female)
    for name in ITEMS:
        data[name] = (rng.random(rows) < np.where(second, 0.8, 0.2)).astype(int)
    data["visits"] = rng.poisson(np.exp(0.2 + 0.3 * x + 1.8 * second))
    data["score"] = 1 + 0.5 * x + 4 * second + rng.normal(size=rows)
    data["time"] = rng.exponential(np.exp(-0.4 * x))
    return data


def row_llf(params, data):
    """Each row's log likelihood under MODEL, from parameters in the order of `fit.params`."""
    second = expit(params[0] + params[1] * data.x.to_numpy())
    p, y = expit(np.reshape(params[2:], (2, 1, 5))), data[ITEMS].to_numpy()
    first_density, second_density = np.where(y == 1, p, 1 - p).prod(axis=2)
    return np.log((1 - second) * first_density + second * second_density)


def jacobian(function, point, step=1e-5):
    steps = step * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in steps]).T / (2 * step)


def delta(function, fit):
    """A function of the named parameters, and its standard errors."""
    names, point = fit.params.index, fit.params.to_numpy()
    slopes = jacobian(lambda own: np.ravel(function(pd.Series(own, names))), point)
    variance = np.diag(slopes @ fit.cov_params().to_numpy() @ slopes.T)
    return np.ravel(function(fit.params)), np.sqrt(variance)
