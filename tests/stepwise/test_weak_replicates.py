"""Simulated classes that overlap so much that replicates move far, though none is separated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import lcapy as lc
from lcapy.inference.replicates import resampler

MODEL, DRAWN = "y1..y6 ~ 1 | C(3)", {"vce": "bootstrap", "draws": 30, "seed": 1}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    x = rng.normal(size=2000)
    odds = np.outer(x, [0, 0.5, -0.5]) + np.array([0.6, 0, -0.4])
    member = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1)
    chances = 0.5 + 0.18 * np.array([[1] * 6, [1, 1, 1, -1, -1, -1], [-1] * 6])
    answers = rng.binomial(1, chances[member])
    items = pd.DataFrame(answers, columns=[f"y{j}" for j in range(1, 7)])
    return items.assign(x=x, u=rng.normal(0.5 * member))


@pytest.fixture(scope="module")
def fit(data):
    return lc.fit(MODEL, data)


@pytest.mark.parametrize(
    ("analysis", "formula", "method"),
    [
        ("distal", "u ~ 1", "bch"),
        ("covariates", "x", "bch"),
        ("covariates", "x", "two-step"),
        ("covariates", "x", "proportional"),
    ],
)
def test_errors_equal_those_of_a_loop_of_refits(data, fit, analysis, formula, method, monkeypatch):
    samplers = []

    def recorded(sample):
        samplers.append(resampler(sample))
        return samplers[-1]

    monkeypatch.setattr("lcapy.stepwise.bootstrap.resampler", recorded)
    found = getattr(fit, analysis)(formula, method, **DRAWN)
    estimates = []
    for draw in range(DRAWN["draws"]):
        drawn = data.assign(n=samplers[0].cases(DRAWN["seed"], draw))
        fresh = lc.fit(MODEL, drawn, freq="n", start=fit)
        estimates.append(getattr(fresh, analysis)(formula, method, correction=False).params)
    # The spread of class shares is measured on their own scale, not on that of their logits.
    compared = [name for name in found.params.index if "~" in name and "C~1" not in name]
    assert len(compared) >= 2
    assert_allclose(found.bse[compared], pd.DataFrame(estimates).std()[compared], rtol=2e-3)
    assert "without limit" not in " ".join(repr(found).split())


@pytest.mark.parametrize("method", ["bch", "ml", "two-step", "proportional"])
def test_the_base_class_changes_no_error(fit, method):
    errors = []
    for order in ([1, 2, 3], [3, 1, 2], [2, 1, 3]):
        effects = fit.reorder(order).covariates("x", method, **DRAWN).margins(dydx="x")
        errors.append(effects.frame["std_err"].to_numpy()[np.argsort(order)])
    assert_allclose(errors[1:], [errors[0]] * 2, rtol=1e-3)


def test_leaving_out_an_influential_case_is_not_separation():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=199), 40)
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + 0.1 * x))})
    fit = lc.fit("y ~ x, family=poisson", data)
    sampler, design = resampler(fit.design.sample), sm.add_constant(x)
    estimates = [
        sm.GLM(data.y, design, sm.families.Poisson(), var_weights=sampler.cases(0, draw) + 1e-12)
        .fit()
        .params
        for draw in range(40)
    ]
    found = fit.bootstrap(40, seed=0)
    assert_allclose(found.bse, np.std(estimates, axis=0, ddof=1), rtol=2e-3)
    assert "without limit" not in found.covariance.note
