import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import lcapy as lc
from lcapy.inference.replicates import resampler
from lcapy.results.refits import refitter
from tests.inference.samples import MODEL, survey


def test_equals_refitting_each_replicate_with_statsmodels():
    data = survey()
    fit = lc.fit("score ~ x", data, weights="w", cluster="psu", strata="stratum")
    sampler = resampler(fit.design.sample)
    estimates = [
        smf.wls("score ~ x", data, weights=data.w * sampler.cases(3, draw)).fit().params
        for draw in range(20)
    ]
    found = fit.bootstrap(20, seed=3)
    expected = np.cov(estimates, rowvar=False)  # whose covariance is nearly zero
    assert_allclose(found.cov_params().iloc[:2, :2], expected, atol=1e-3 * expected.max())
    assert found.covariance.df == 32
    assert "clusters within strata: 20 of 20" in found.covariance.note


def test_mixture_replicates_equal_fresh_fits():
    data = survey()
    fit = lc.fit(MODEL, data)
    sampler = resampler(fit.design.sample, by_case=True)
    weights = np.array([sampler.units(0, draw) for draw in range(3)])
    for draw, theta in enumerate(refitter(fit.design, fit.theta)(weights).theta):
        fresh = lc.fit(MODEL, data.assign(n=sampler.cases(0, draw)), freq="n", start=fit)
        assert_allclose(fit.spec.report(theta), fresh.params, atol=1e-3)


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"freq": "n"},
        {"weights": "w", "subpop": "inside"},
        {"weights": "w", "cluster": "psu", "strata": "stratum", "subpop": "inside"},
    ],
    ids="+".join,
)
def test_agrees_with_the_sandwich(design):
    fit = lc.fit(MODEL, survey(), vce="robust", **design)
    found = fit.bootstrap(300)
    assert_array_equal(found.params, fit.params)
    assert_allclose(found.bse, fit.bse, rtol=0.17)
    assert_allclose(found.lcprob().frame["std_err"], fit.lcprob().frame["std_err"], rtol=0.17)


def test_two_clusters_a_stratum_give_the_design_variance():
    data = survey().assign(stratum=lambda own: own.psu // 2)
    fit = lc.fit("score ~ 1", data, cluster="psu", strata="stratum")
    assert fit.bootstrap(1000).bse.iloc[0] == pytest.approx(fit.bse.iloc[0], rel=0.07)


@pytest.mark.parametrize("subpop", [None, "inside"])
def test_cases_stay_in_their_strata_when_no_two_weights_are_equal(subpop):
    rng, stratum = np.random.default_rng(0), np.arange(400) % 2
    data = pd.DataFrame({"y": rng.normal(10 * stratum), "w": rng.uniform(0.5, 2, 400)})
    data = data.assign(stratum=stratum, inside=rng.random(400) < 0.6)
    fit = lc.fit("y ~ 1", data, weights="w", strata="stratum", subpop=subpop)
    assert fit.bootstrap(500).bse.iloc[0] == pytest.approx(fit.bse.iloc[0], rel=0.1)
    if subpop is None:
        for by_case in (False, True):
            factors = resampler(fit.design.sample, by_case).cases(0, 0)
            assert_allclose(np.bincount(stratum, factors), [200, 200])


def test_persons_are_drawn_whole():
    data = survey().assign(score=lambda own: own.score + own.psu % 7)
    fit = lc.fit("score ~ 1", data, id="psu", vce="robust")
    assert fit.bootstrap(500).bse.iloc[0] == pytest.approx(fit.bse.iloc[0], rel=0.1)


def test_counts_and_row_order_change_nothing():
    data, model = survey(), "y1..y5 ~ 1 | C(2)"
    expanded = data.loc[data.index.repeat(data.n)].sample(frac=1, random_state=0)
    counted = lc.fit(model, data, freq="n", vce="bootstrap", seed=4)
    assert counted.covariance.kind == "bootstrap"
    assert_allclose(counted.bse, lc.fit(model, expanded).bootstrap(seed=4).bse, rtol=1e-4)
    assert not np.allclose(counted.bse, counted.bootstrap(seed=5).bse, rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "options", "group"),
    [
        (MODEL, {}, None),
        ("score ~ x | C(2), equal=none; visits ~ 1, family=poisson", {}, None),
        ("y1..y5 ~ 1 | C(2)", {"group": "female", "invariant": "none"}, 1),
        ("y1 + y2 + y3 ~ 1 | A(2); y4 + y5 + score ~ 1 | B(2); B ~ A + x", {}, None),
    ],
)
def test_switched_labels_are_switched_back(model, options, group):
    data = survey().assign(score=lambda own: own.score - 0.5 * own.x)
    if "B(2)" in model:
        data[["y4", "y5", "score"]] = data[["y4", "y5", "score"]].to_numpy()[::-1]
    fit = lc.fit(model, data, **options).reorder([2, 1], latent="A" if "B(2)" in model else None)
    spec = fit.spec
    swapped = spec.renumbered(next(iter(spec.latents)), [1, 0], group)
    switched = spec.internal(swapped.report(fit.theta))
    assert not np.allclose(switched, fit.theta, atol=0.1)
    assert_allclose(refitter(fit.design, fit.theta).aligned(switched), fit.theta, atol=1e-9)


def test_boundary_replicates_leave_standard_errors_sensible():
    fit = lc.fit("A + B + C + D ~ 1 | K(2)", lc.datasets.load("values"))
    sampler = resampler(fit.design.sample)
    weights = np.array([sampler.units(0, draw) for draw in range(200)])
    theta = refitter(fit.design, fit.theta)(weights).theta
    item = fit.spec.measurements[0]
    probabilities = theta[:, item.positions[item.classes.index(1), 1]]
    assert (probabilities > 0.9999).mean() > 0.2
    found = fit.bootstrap()
    spread = found.lcmean().frame.loc[(2, "A", 2), "std_err"]
    assert spread == pytest.approx(probabilities.std(ddof=1), rel=1e-3)
    assert_allclose(found.bse, fit.bse, rtol=0.3)


def test_separated_replicates_leave_standard_errors_sensible():
    data = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [100, 100, 38, 2]})
    found = lc.fit("y ~ d", data, freq="n").bootstrap(400)
    assert "grew without limit" in found.covariance.note
    assert found.bse["y~d"] == pytest.approx(np.sqrt(0.02 + 1 / 38 + 1 / 2), rel=0.25)
    assert found.bse["y~1"] == pytest.approx(np.sqrt(0.02), rel=0.1)


def test_boundary_and_fixed_estimates_keep_their_remarks():
    data = lc.datasets.load("carcinoma")
    fit = lc.fit("A..G ~ 1 | K(2)", data, constraints="P(A=1)[1] = 0.9")
    found = fit.bootstrap(50)
    assert_array_equal(found.estimates.status, fit.estimates.status)
    assert_allclose(found.bse, fit.bse, rtol=0.5)


def test_failures_are_counted():
    data = survey().assign(rare=lambda own: own.index < 1)
    fit = lc.fit("score ~ x + rare", data)
    sampler = resampler(fit.design.sample)
    lacking = sum(sampler.cases(0, draw)[0] == 0 for draw in range(60))
    with pytest.warns(lc.LcapyWarning, match=f"{lacking} of 60 bootstrap replicates failed"):
        found = fit.bootstrap(60)
    assert f"{lacking} lacked a group or a predictor's level" in found.covariance.note
    assert f"{60 - lacking} of 60" in str(found.summary())


@pytest.mark.parametrize("options", [{"draws": 1}, {"draws": 2.5}, {"seed": -1}, {"n_jobs": 0}])
def test_bad_options_are_named(options):
    with pytest.raises(lc.LcapyError, match=next(iter(options))):
        lc.fit("score ~ x", survey()).bootstrap(**options)
