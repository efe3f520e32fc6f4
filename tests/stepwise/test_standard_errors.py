"""Standard errors against numerical influence, expanded rows and the bootstrap."""

import numpy as np
import pandas as pd
import pytest

import lcapy as lc

SMALL = "a + b + c + d ~ 1 | C(2)"
ANALYSES = [
    ("modal", {}),
    ("proportional", {}),
    ("proportional", {"inclusive": True}),
    ("pseudoclass", {}),
    ("pseudoclass", {"inclusive": True}),
    ("bch", {}),
    ("bch", {"assignment": "proportional"}),
    ("ml", {}),
    ("ml", {"assignment": "proportional"}),
    ("ml", {"shares": "fixed"}),
    ("two-step", {}),
    ("lanza", {}),
    ("lanza", {"density": "kernel"}),
    ("one-step", {}),
]


@pytest.fixture(scope="module")
def cases():
    """Simulated, with few distinct rows, some missing values and a survey design."""
    rng = np.random.default_rng(3)
    size = 900
    x = rng.integers(0, 2, size)
    second = rng.random(size) < 0.25 + 0.25 * x
    chances = np.where(second[:, None], [0.8, 0.75, 0.85, 0.7], [0.2, 0.15, 0.3, 0.25])
    frame = pd.DataFrame(1.0 * (rng.random((size, 4)) < chances), columns=list("abcd"))
    frame.loc[rng.random(size) < 0.1, "a"] = np.nan
    frame["y"] = np.where(rng.random(size) < 0.05, np.nan, np.round(2 * rng.normal(second)) / 2)
    cluster = rng.integers(0, 6, size)
    return frame.assign(x=x, w=rng.choice([1.0, 2.5], size), cluster=cluster, stratum=cluster // 3)


def quietly(call, *arguments, **options):
    import warnings

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "rows_dropped")
        return call(*arguments, **options)


@pytest.fixture(scope="module")
def jiggled(cases):
    """The survey fit, and for each cluster the fits with its weights a little up and down."""
    fit = lc.fit(SMALL, cases, weights="w", cluster="cluster", strata="stratum")

    def moved(cluster, change):
        frame = cases.assign(w=cases["w"] * (1 + change * (cases["cluster"] == cluster)))
        return lc.fit(SMALL, frame, weights="w", start=fit)

    return fit, [moved(cluster, 1e-3) for cluster in range(6)], cases


@pytest.mark.parametrize(
    ("formula", "method", "options"),
    [
        ("y ~ 1", "proportional", {}),
        ("y ~ 1", "proportional", {"inclusive": True}),
        ("y ~ x; C ~ x", "bch", {}),
        ("y ~ x, equal=slopes; C ~ x", "ml", {}),
        ("y ~ 1", "ml", {"shares": "fixed"}),
        ("y ~ 1; C ~ x", "two-step", {}),
        ("y ~ 1", "lanza", {}),
        ("y ~ 1", "one-step", {}),
    ],
)
def test_sandwich_is_the_infinitesimal_jackknife_of_all_steps(jiggled, formula, method, options):
    fit, moved, _ = jiggled
    result = quietly(fit.distal, formula, method, **options)
    changed = [quietly(own.distal, formula, method, **options).params for own in moved]
    influence = ((np.array(changed) - result.params.to_numpy()) / 1e-3).reshape(2, 3, -1)
    centred = influence - influence.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(result.bse, np.sqrt(1.5 * (centred**2).sum(axis=(0, 1))), rtol=5e-3)
    assert list(result.tests.frame) == ["F", "df", "p"]


@pytest.fixture(scope="module")
def both_ways(cases):
    rows = cases[["a", "b", "c", "d", "x", "y"]]
    counted = rows.value_counts(dropna=False).reset_index()
    return lc.fit(SMALL, rows), lc.fit(SMALL, counted, freq="count")


@pytest.mark.parametrize(("method", "options"), ANALYSES)
def test_freq_equals_expanded_rows(both_ways, method, options):
    ours, theirs = (quietly(own.distal, "y ~ 1", method, **options) for own in both_ways)
    np.testing.assert_allclose(ours.frame, theirs.frame, rtol=1e-6)
    assert ours.diagnostics == theirs.diagnostics
    if method != "lanza" and "shares" not in options:
        ours, theirs = (own.covariates("x", method, **options) for own in both_ways)
        np.testing.assert_allclose(ours.frame, theirs.frame, rtol=1e-5)


@pytest.mark.parametrize(("method", "options"), [own for own in ANALYSES if "modal" not in own])
def test_bootstrap_agrees_with_the_sandwich(both_ways, method, options):
    fit = both_ways[0]
    analytic = quietly(fit.distal, "y ~ 1", method, **options)
    drawn = quietly(fit.distal, "y ~ 1", method, vce="bootstrap", draws=200, **options)
    np.testing.assert_allclose(drawn.frame["estimate"], analytic.frame["estimate"])
    np.testing.assert_allclose(drawn.frame["std_err"], analytic.frame["std_err"], rtol=0.2)
    assert "200 of 200 replicates" in repr(drawn)


def test_bootstrap_depends_on_neither_workers_nor_freq(both_ways):
    import joblib

    rows, counted = both_ways
    alone = rows.covariates("x", vce="bootstrap", draws=140)
    with joblib.parallel_config("threading"):
        shared = rows.covariates("x", vce="bootstrap", draws=140, n_jobs=2)
    pd.testing.assert_frame_equal(alone.frame, shared.frame, check_exact=True)
    other = counted.covariates("x", vce="bootstrap", draws=140)
    np.testing.assert_allclose(alone.frame, other.frame, rtol=1e-3)


def test_new_rows_carry_the_same_uncertainty_and_are_not_joined_by_position(both_ways, cases):
    fit = both_ways[0]
    shuffled = cases.sample(frac=1, random_state=0).reset_index(drop=True)
    for method in ("bch", "ml", "two-step"):
        own, scored = (fit.distal("y ~ 1", method, data=data) for data in (None, shuffled))
        np.testing.assert_allclose(scored.frame["estimate"], own.frame["estimate"], rtol=1e-6)
        np.testing.assert_allclose(scored.frame["std_err"], own.frame["std_err"], rtol=0.05)


def test_the_one_step_bootstrap_when_many_cases_lack_a_predictor():
    data = lc.datasets.load("diabetes").assign(x=np.resize([np.nan, 0, 1, 2], 145))
    model = "glucose + insulin ~ 1 | C(2)"
    found = quietly(lc.fit(model, data).covariates, "x", "one-step", vce="bootstrap", draws=300)
    joint = lc.fit(f"{model}; C ~ x", data.dropna(subset="x")).bootstrap(300)
    assert found.params["C~x[2]"] == pytest.approx(joint.params["C~x[2]"], abs=1e-5)
    assert found.bse["C~x[2]"] == pytest.approx(joint.bse["C~x[2]"], rel=0.15)


@pytest.mark.parametrize("method", ["ml", "two-step", "lanza", "one-step"])
def test_replicates_converge_whatever_the_order_of_classes(fit, method):
    one, other = (
        quietly(own.distal, "wellbeing ~ 1", method, vce="bootstrap", draws=30).frame["std_err"]
        for own in (fit, fit.reorder([3, 1, 2]))
    )
    np.testing.assert_allclose(other, one.iloc[[2, 0, 1]], rtol=1e-6)


@pytest.mark.parametrize("method", ["two-step", "one-step"])
def test_slow_replicates_are_finished_and_not_dropped(fit, method, monkeypatch):
    whole = fit.distal("wellbeing ~ 1", method, vce="bootstrap", draws=10)
    monkeypatch.setattr("lcapy.stepwise.bootstrap._STEPS", 3)
    hurried = fit.distal("wellbeing ~ 1", method, vce="bootstrap", draws=10)
    np.testing.assert_allclose(hurried.bse, whole.bse, rtol=1e-4)
