"""What must not change a fit, and what must hold of any."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lcapy as lc
from tests.awkward.cases import ITEMS, MODEL, load

MIXED = "a + b + c ~ 1 | C(2); y ~ x; n ~ 1, family=poisson; C ~ x"


def mixed(seed, rows=300):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows).round(1)
    second = rng.random(rows) < special.expit(x - 0.8)
    data = pd.DataFrame(
        {
            "a": 1.0 * (rng.random(rows) < 0.25 + 0.5 * second),
            "b": 1.0 * (rng.random(rows) < 0.7 - 0.4 * second),
            "c": rng.binomial(2, 0.35 + 0.3 * second),
            "y": 2 * second + 0.5 * x + rng.normal(size=rows),
            "n": rng.poisson(1 + 2 * second),
        }
    )
    return data.mask(rng.random(data.shape) < 0.08).assign(x=x)


@pytest.fixture(scope="module", params=range(2))
def case(request):
    data = mixed(request.param)
    return data, lc.fit(MIXED, data)


def assert_same_tables(one, other, tables=("summary", "lcprob", "lcmean", "lcgof")):
    for table in tables:
        ours, theirs = getattr(one, table)().frame, getattr(other, table)().frame
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6, atol=1e-8)


def test_row_and_column_order(case):
    data, fit = case
    other = lc.fit(MIXED, data.sample(frac=1, random_state=0).iloc[:, ::-1])
    pd.testing.assert_series_equal(other.params, fit.params, check_exact=False, rtol=1e-10)
    assert other.maxima["hits"].tolist() == fit.maxima["hits"].tolist()
    pd.testing.assert_frame_equal(other.predict().sort_index(), fit.predict())


def test_the_order_of_the_responses(case):
    data, fit = case
    other = lc.fit("C ~ x; n ~ 1, family=poisson; y ~ x; c + b + a ~ 1 | C(2)", data)
    np.testing.assert_allclose(other.params[fit.params.index], fit.params, atol=1e-6)


def test_level_names(case):
    data, fit = case
    renamed = data.assign(a=data["a"].map({0: "z", 1: "m"}), c=data["c"].map({0: 5, 1: 3, 2: 4}))
    other = lc.fit(MIXED, renamed)
    assert other.llf == pytest.approx(fit.llf, abs=1e-8)
    pd.testing.assert_frame_equal(other.predict(), fit.predict(), atol=1e-6)


@pytest.mark.parametrize(("scale", "origin"), [(1e9, 0), (1e-9, 0), (1, 1e6), (-3, 2020)])
def test_a_predictors_units_and_origin(case, scale, origin):
    data, fit = case
    other = lc.fit(MIXED, data.assign(x=origin + scale * data["x"]))
    slopes = ["C~x[2]", "y~x[1]", "y~x[2]"]
    np.testing.assert_allclose(other.params[slopes] * scale, fit.params[slopes], rtol=1e-6)
    np.testing.assert_allclose(other.bse[slopes] * abs(scale), fit.bse[slopes], rtol=1e-6)
    assert_same_tables(other, fit, ("lcprob", "lcmean", "lcgof"))


@pytest.mark.parametrize("vce", ["oim", "opg", "robust"])
def test_counts_equal_expanded_rows(case, vce):
    data = case[0].assign(count=np.arange(300) % 4)
    expanded = data.loc[data.index.repeat(data["count"])]
    assert_same_tables(lc.fit(MIXED, data, freq="count", vce=vce), lc.fit(MIXED, expanded, vce=vce))


def test_patterns_equal_rows_in_later_analyses():
    rows = load("base")
    patterns = rows.groupby(ITEMS).size().reset_index(name="count")
    tables = ("summary", "lcprob", "lcmean", "lcgof", "classification", "residuals")
    assert_same_tables(lc.fit(MODEL, patterns, freq="count"), lc.fit(MODEL, rows), tables)


def test_the_likelihood_and_posteriors_equal_brute_force(case):
    data, fit = case
    b, x = fit.params, data["x"]
    second = special.expit(b["C~1[2]"] + b["C~x[2]"] * x)
    joint = []
    for k, prior in ((1, 1 - second), (2, second)):
        levels = special.softmax([0, b[f"c=1~1[{k}]"], b[f"c=2~1[{k}]"]])
        mean = b[f"y~1[{k}]"] + b[f"y~x[{k}]"] * x
        factors = [
            *(stats.bernoulli.pmf(data[i], special.expit(b[f"{i}~1[{k}]"])) for i in "ab"),
            data["c"].map(dict(enumerate(levels))),
            stats.norm.pdf(data["y"], mean, np.sqrt(b[f"var(y)[{k}]"])),
            stats.poisson.pmf(data["n"], np.exp(b[f"n~1[{k}]"])),
        ]
        joint.append(prior * np.nanprod(factors, axis=0))
    assert fit.llf == pytest.approx(np.log(sum(joint)).sum(), abs=1e-8)
    np.testing.assert_allclose(fit.predict(), np.transpose(joint / np.sum(joint, axis=0)))
    np.testing.assert_allclose(fit.predict().sum(axis=1), 1)


def test_the_frame_and_the_fit_do_not_change_each_other():
    data = mixed(0).rename(columns={"x": 7}).assign(a=lambda d: d["a"].map({0: " no", 1: "yes"}))
    before = data.copy(deep=True)
    fit = lc.fit(MIXED.replace("x", "`7`"), data, na_values=[3])
    posterior = fit.predict()
    pd.testing.assert_frame_equal(data, before)
    data.loc[:, "y"] = 0.0
    pd.testing.assert_frame_equal(fit.predict(), posterior)
