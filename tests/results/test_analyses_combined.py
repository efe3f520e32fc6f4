"""Every analysis gives one answer for data and fits that are the same in another form."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lcapy as lc
from lcapy.inference.replicates import resampler
from lcapy.results.refits import refitter

MODEL = "y0..y5 ~ 1 | C(3); C ~ x"
ANALYSES = {
    "classification": lambda fit: fit.classification(),
    "residuals": lambda fit: fit.residuals(),
    "lcgof": lambda fit: fit.lcgof(),
    "effects": lambda fit: fit.margins(dydx=True),
    "margins": lambda fit: fit.margins({"x": "mean"}),
    "means": lambda fit: fit.margins(kind="mean"),
    "bch": lambda fit: fit.distal("outcome ~ 1"),
    "ml": lambda fit: fit.distal("outcome ~ 1", "ml"),
    "two-step": lambda fit: fit.distal("outcome ~ 1", "two-step"),
}


@pytest.fixture(scope="module")
def data():
    """Simulated: three classes that depend on x, with missing answers and outcomes."""
    rng, rows = np.random.default_rng(1), 600
    x = rng.normal(size=rows)
    member = (np.c_[0 * x, 0.8 * x - 0.3, -0.7 * x - 0.4] + rng.gumbel(size=(rows, 3))).argmax(1)
    chances = np.array([[0.85] * 6, [0.15] * 3 + [0.85] * 3, [0.15] * 6])[member]
    frame = pd.DataFrame(1.0 * (rng.random((rows, 6)) < chances)).add_prefix("y")
    frame["outcome"] = member + rng.normal(size=rows)
    frame = frame.mask(rng.random(frame.shape) < [0, 0.1, 0, 0.1, 0, 0, 0.1])
    at = np.arange(rows)
    weight = rng.uniform(0.5, 2, rows)
    return frame.assign(x=x, n=at % 4, g=at // 7 % 2, w=weight, psu=at // 6, stratum=at // 120)


def numbers(table):
    return table.frame.select_dtypes("number").to_numpy(float)


@pytest.mark.parametrize(
    "options", [{"group": "g"}, {"weights": "w", "cluster": "psu", "strata": "stratum"}]
)
def test_counts_row_order_and_class_order_change_nothing(data, options):
    fit = lc.fit(MODEL, data, freq="n", starts=12, **options)
    copies = data.loc[data.index.repeat(data.n)].sample(frac=1, random_state=0)
    expanded = lc.fit(MODEL, copies, starts=12, **options)
    moved = fit.reorder([3, 1, 2], base=2).relabel(["a", "b", "c"])
    for name, analysis in ANALYSES.items():
        own = numbers(analysis(fit))
        assert_allclose(numbers(analysis(expanded)), own, 1e-4, 1e-6, err_msg=name)
        reordered = np.sort(numbers(analysis(moved)), axis=0)
        assert_allclose(reordered, np.sort(own, axis=0), 1e-4, 1e-6, err_msg=name)


def test_every_interval_takes_the_level_of_a_pasted_command(data):
    fit = lc.stata("gsem (y0-y5 <- , logit) (C <- x), lclass(C 3) level(90)", data)
    outcome = fit.distal("outcome ~ 1")
    stated = fit.covariates("x", level=0.8)
    for table, level in [
        (fit.margins(dydx="x"), 0.9),
        (fit.lincom("C~x[2]"), 0.9),
        (fit.lincom("C~x[2]", level=0.99), 0.99),
        (outcome, 0.9),
        (outcome.margins(), 0.9),
        (fit.covariates("x"), 0.9),
        (stated.lincom("C~x[2]"), 0.8),
        (stated.margins(dydx="x"), 0.8),
    ]:
        own = table.frame
        assert_allclose((own.ci_high - own.estimate) / own.std_err, stats.norm.isf(0.5 - level / 2))


def test_residual_draws_take_the_seed_of_the_fit(data):
    fit = lc.fit("y0..y5 ~ 1 | C(3)", data, seed=5, starts=12)
    default, same, other = (fit.residuals(9, seed=seed).frame["p"] for seed in (None, 5, 0))
    assert default.equals(same)
    assert not default.equals(other)


def test_a_lower_maximum_is_not_compared_silently():
    data = lc.datasets.load("diabetes")
    model = "glucose + insulin + sspg ~ 1 | C(4)"
    small, large = lc.fit(model, data), lc.fit(f"{model}; glucose ~~ insulin", data)
    lower = small.at_maximum(1)
    with pytest.warns(lc.LcapyWarning, match="not at the best maximum"):
        lc.lrtest(lower, large)
    assert "Model 2 is not at the best maximum found." in lc.compare([small, lower]).notes


@pytest.mark.parametrize("options", [{}, {"freq": "n"}, {"subpop": "g", "strata": "stratum"}])
def test_resampled_totals_have_the_variance_of_the_design(data, options):
    fit = lc.fit("x ~ 1", data, **options)
    sampler, sample = resampler(fit.design.sample), fit.design.sample
    x = data.x.to_numpy()[sample.rows] * (1 if sample.case_freq is None else sample.case_freq)
    totals = np.array([sampler.cases(0, draw) @ x for draw in range(2_000)])
    if "strata" in options:
        variance = (data.x * data.g).groupby(data.stratum).var().sum() * 120
    else:
        cases = data.x.repeat(data.n) if options else data.x
        variance = len(cases) * cases.var(ddof=0)
    assert totals.mean() == pytest.approx(x.sum(), abs=4 * np.sqrt(variance / 2_000))
    assert totals.var() == pytest.approx(variance, rel=0.1)


def test_replicates_that_start_switched_end_aligned(data):
    fit = lc.fit(MODEL, data, starts=12)
    refit = refitter(fit.design, fit.theta)
    switched = fit.spec.internal(fit.spec.renumbered("C", [1, 2, 0]).report(fit.theta))
    weights = np.array([resampler(fit.design.sample).units(0, draw) for draw in range(3)])
    found = dataclasses.replace(refit, start=switched)(weights).theta
    assert_allclose(found, refit(weights).theta, atol=5e-3)


def test_the_bootstrap_of_election_is_that_of_plain_em():
    """Only ten draws: a few later ones have several maxima, and the two methods part there."""
    data = lc.datasets.load("election")
    fit = lc.fit("MORALG..INTELB ~ 1 | C(3)", data, vce="robust")
    rows, sampler = fit.design.sample.rows, resampler(fit.design.sample)
    items = data.loc[:, "MORALG":"INTELB"].iloc[rows]
    answers = np.hstack([pd.get_dummies(items[name]).to_numpy(float) for name in items])
    start, shares = 0.999 * fit.predict().to_numpy()[rows] + 0.001 / 3, []
    for draw in range(10):
        weights, posterior = sampler.cases(0, draw), start
        for _ in range(300):
            counts = ((posterior.T * weights) @ answers).reshape(3, 12, 4) + 1e-300
            logs = np.log(counts / counts.sum(axis=2, keepdims=True)).reshape(3, -1)
            joint = np.exp(answers @ logs.T) * (weights @ posterior)
            posterior = joint / joint.sum(axis=1, keepdims=True)
        shares.append(weights @ posterior / weights.sum())
    found = fit.bootstrap(10).lcprob().frame["std_err"]
    assert_allclose(found, np.std(shares, axis=0, ddof=1), rtol=1e-3)
