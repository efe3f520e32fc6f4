"""What a stepwise analysis reports or refuses."""

import numpy as np
import pandas as pd
import pytest

import lcapy as lc
from tests.stepwise.conftest import ITEMS


def codes(result):
    return [own.code for own in result.diagnostics]


def extended(fit, risk, **columns):
    return lc.fit(ITEMS, risk.assign(**columns), start=fit)


def test_missing_outcomes_and_predictors_are_counted(fit, risk):
    rows = np.arange(len(risk))
    frame = {"y": risk["support"].where(rows >= 30), "x": risk["age"].where(rows < 1490)}
    with pytest.warns(lc.LcapyWarning, match="10 lack 'x'"):
        result = extended(fit, risk, **frame).distal("y ~ 1; C ~ x")
    assert result.nobs == 1490
    assert "30 lack 'y'" in repr(result).replace("\n", " ")


def test_a_negative_bch_probability_is_reported(fit, risk):
    rare = 1 * ((fit.predict(kind="class") == 3) & (risk["dropout"] == 1)).astype(int)
    with pytest.warns(lc.LcapyWarning, match=r"P\(rare=1\) is -0\.0"):
        result = extended(fit, risk, rare=rare).distal("rare ~ 1")
    held = result.frame[result.frame["estimate"] < 1e-9]
    assert len(held) and held["std_err"].isna().all()
    assert result.tests.frame["p"].isna().all()
    with pytest.raises(lc.LcapyError, match=r"out of range.*two-step"):
        extended(fit, risk, rare=rare).distal("rare ~ 1, family=poisson")


def test_a_negative_bch_variance_leaves_the_means(fit, risk):
    wild = risk["support"] * np.where(fit.predict(kind="class") == 3, 30, 1)
    wider = extended(fit, risk, wild=wild)
    with pytest.warns(lc.LcapyWarning, match="held equal"):
        result = wider.distal("wild ~ 1")
    np.testing.assert_allclose(result.frame, wider.distal("wild ~ 1, equal=variances").frame)
    with pytest.raises(lc.LcapyError, match="out of range"):
        wider.distal("wild ~ 1, equal=none")


@pytest.mark.parametrize("method", ["ml", "two-step", "one-step"])
def test_an_outcome_that_takes_over_the_classes_is_reported(fit, risk, method):
    skewed = np.random.default_rng(0).lognormal(risk["dropout"], 2)  # far from normal in a class
    lumpy = extended(fit, risk, y=skewed)
    with pytest.warns(lc.LcapyWarning, match="class_shift"):
        result = lumpy.distal("y ~ 1", method)
    assert result.shift.frame["drift"].max() > 0.2
    assert "class_shift" not in codes(fit.distal("wellbeing")) + codes(
        fit.distal("wellbeing", method)
    )


@pytest.mark.filterwarnings("ignore:(not_replicated|small_class)")
def test_errors_that_can_hardly_be_undone():
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(np.indices((2, 2, 2)).reshape(3, -1).T, columns=list("abc"))
    yes = counts.sum(axis=1)
    counts["n"] = 1e5 * (0.9 * 0.45**yes * 0.55 ** (3 - yes) + 0.1 * 0.6**yes * 0.4 ** (3 - yes))
    fit = lc.fit("a + b + c ~ 1 | C(2)", counts.assign(y=rng.normal(size=8)), freq="n")
    with pytest.raises(lc.LcapyError, match=r"no case is assigned to class 2.*two-step"):
        fit.distal("y ~ 1")
    with pytest.warns(lc.LcapyWarning, match="near_singular"):
        fit.distal("y ~ 1, equal=all", assignment="proportional")
    with pytest.raises(lc.LcapyError, match="whole cases"):
        fit.distal("y ~ 1", "pseudoclass")


def test_too_few_clusters_withhold_a_test(fit, risk):
    frame = risk.assign(half=np.arange(len(risk)) % 2)
    with pytest.warns(lc.LcapyWarning, match="few_clusters"):
        halves = lc.fit(ITEMS, frame, cluster="half", start=fit)
    tests = halves.distal("wellbeing ~ 1").tests
    assert tests.frame["p"].isna().all()
    assert "too few clusters" in tests.notes[0]


def test_stated_constraints_hold(fit):
    result = fit.distal("dropout ~ 1", "two-step", constraints=["dropout[1] = dropout[2]"])
    assert result.frame["estimate"].iloc[0] == pytest.approx(result.frame["estimate"].iloc[1])
    assert result.tests.frame["df"].tolist() == [1]
    assert result.pairwise.frame["std_err"].isna().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("smoke ~ 1", {}, "helped to measure"),
        ("welbeing ~ 1", {}, "Did you mean 'wellbeing'"),
        ("wellbeing ~ agee", {}, "Did you mean 'age'"),
        ("wellbeing ~ 1 | D(2); dropout ~ 1 | C", {}, "no latent variable but"),
        ("wellbeing ~ 1", {"method": "bhc"}, "bch"),
        ("wellbeing ~ 1", {"method": []}, "at least one"),
        ("wellbeing ~ 1", {"inclusive": True}, "applies only"),
        ("wellbeing ~ 1", {"shares": "fixed"}, "applies only"),
        ("wellbeing ~ 1", {"draws": 50}, "imputations="),
        ("wellbeing ~ 1", {"vce": "bootstrap", "correction": False}, "repeats the first step"),
        ("wellbeing ~ 1", {"method": "one-step", "correction": False}, "no first step"),
        ("wellbeing ~ 1; C ~ age", {"method": "ml", "shares": "fixed"}, "free"),
        ("wellbeing ~ age", {"method": "lanza"}, "two-step"),
        ("months ~ 1, family=weibull, event=arrested", {"method": "lanza"}, "censoring"),
        ("dropout ~ 1", {"method": "lanza", "density": "kernel"}, "one Gaussian"),
    ],
)
def test_refusals_name_a_remedy(fit, formula, options, message):
    with pytest.raises(lc.LcapyError, match=message):
        fit.distal(formula, **options)


def test_first_steps_that_cannot_serve(fit, risk):
    with pytest.raises(lc.LcapyError, match="predictors alone"):
        fit.covariates("wellbeing ~ age")
    with pytest.raises(lc.LcapyError, match="which rows"):
        fit.covariates("age", data=risk, vce="bootstrap")
    with pytest.raises(lc.LcapyError, match="one class"):
        lc.fit("smoke..steal ~ 1 | C(1)", risk).covariates("age")
    with pytest.raises(lc.LcapyError, match="own measurement model"):
        lc.fit("smoke..steal ~ 1 | C(2)", risk, group="sex", invariant="none").covariates("age")
    direct = lc.fit("smoke..steal ~ 1 | C(2); drink ~ age; C ~ age", risk)
    with pytest.raises(lc.LcapyError, match=r"direct effects.*two-step"):
        direct.covariates("age", "bch")
    np.testing.assert_allclose(direct.covariates("age").params, direct.params.iloc[:2], rtol=1e-5)


def test_the_header_counts_the_cases_that_have_the_outcome():
    data = lc.datasets.load("risk")
    data["wellbeing"] = data["wellbeing"].mask(data.index < 400)
    result = lc.fit("smoke..steal ~ 1 | C(3)", data).distal("wellbeing + dropout ~ 1")
    assert dict(result.facts) == {"Number of obs": "1,500", "With wellbeing": "1,100"}


@pytest.mark.parametrize("shift", ["exposure=years", "offset=log_years"])
def test_the_items_exposure_is_a_direct_effect(shift):
    """It is unrelated to class, but long follow-up classifies better."""
    rng = np.random.default_rng(0)
    years, high = rng.choice([0.2, 3.0], 4000), rng.random(4000) < 0.25
    counts = rng.poisson((years * np.where(high, 2, 1))[:, None], (4000, 4))
    data = pd.DataFrame(counts, columns=list("abcd"))
    data = data.assign(years=years, log_years=np.log(years), y=rng.normal(high))
    fit, name = lc.fit(f"a..d ~ 1 | C(2), family=poisson, {shift}", data), shift.split("=")[1]
    for method in ("bch", "ml"):
        with pytest.raises(lc.ModelError, match=f"{name} has direct effects"):
            fit.covariates(name, method)
    assert abs(fit.covariates(name).frame.loc[(2, name), "z"]) < 2
    assert "direct_effects" in codes(fit.distal("y ~ 1"))


def test_an_items_event_indicator_is_no_outcome(risk):
    fit = lc.fit("smoke..steal ~ 1 | C(2); months ~ 1, family=weibull, event=arrested", risk)
    with pytest.raises(lc.ModelError, match="arrested helped to measure"):
        fit.distal("arrested ~ 1")


@pytest.mark.parametrize("constraint", ["P(C=2) = P(C=3)", "C~1[2] = 0", "P(C=1) = 0.5"])
def test_fixed_shares_refuse_a_constraint_on_them(fit, constraint):
    with pytest.raises(lc.ModelError, match="Fixed shares"):
        fit.distal("dropout ~ 1", "ml", shares="fixed", constraints=constraint)
    tied = fit.distal("dropout ~ 1", "ml", shares="fixed", constraints="dropout[1] = dropout[2]")
    assert tied.frame["estimate"].iloc[0] == pytest.approx(tied.frame["estimate"].iloc[1])


def test_a_cured_class_has_no_mean_to_test(fit, risk):
    cured = (fit.predict(kind="class") == 1).to_numpy(bool)
    own = extended(fit, risk, arrested=risk.arrested.mask(cured, 0))
    model = "months ~ 1, family=exponential, event=arrested; months ~ 0 | C[1], family=pointmass"
    result = own.distal(model, "modal")
    assert result.frame["estimate"].iloc[0] == np.inf
    assert result.tests.notes == ["No test for months: a class's mean is infinite."]


@pytest.mark.parametrize("method", ["bch", "ml"])
def test_a_variable_that_goes_with_a_shorter_form(method):
    """Neither predictor is related to class, but the short form classifies worse."""
    rng = np.random.default_rng(0)
    high, (short, other) = rng.random(5000) < 0.25, rng.integers(2, size=(2, 5000))
    answers = rng.random((5000, 6)) < np.where(high, 0.75, 0.25)[:, None]
    data = pd.DataFrame(1.0 * answers, columns=list("abcdef")).assign(short=short, other=other)
    data.loc[short == 1, list("cdef")] = np.nan
    fit = lc.fit("a..f ~ 1 | C(2)", data.assign(y=rng.normal(high)))
    for rows in (None, data):
        with pytest.warns(lc.LcapyWarning, match="Within classes, short goes with how many"):
            fit.covariates("short + other", method, data=rows)
    with pytest.warns(lc.LcapyWarning, match="uneven_items"):
        fit.distal("short ~ 1", method)
    assert not codes(fit.distal("y ~ other", method))
    assert abs(fit.covariates("short").frame.loc[(2, "short"), "z"]) < 2
