"""`lc.fit` against the tables that Stata printed."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import lcapy as lc
from tests.printed import assert_printed, assert_row, class_order

VISITS = "drvisits ~ private + medicaid + age + I(age**2) + educ + actlim + chronic"
VISITS += " | C(2), family=poisson"
DIABETES = "glucose + insulin + sspg ~ 1"
MODELS = {
    "lca1_k1": "accident..stock ~ 1 | C(1)",
    "lca1_k2": "accident..stock ~ 1 | C(2)",
    "diabetes_k2": f"{DIABETES} | C(2)",
    "diabetes_k3": f"{DIABETES} | C(3)",
}


def our_name(theirs):
    if theirs.startswith("var("):
        return theirs.replace("e.", "", 1) + "[1]"
    *head, term = theirs.split(":")
    number, response = head if len(head) == 2 else head[0].split(".")
    term = {"_cons": "1", "c.age#c.age": "I(age ** 2)"}.get(term, term)
    return f"{response}~{term}[{number}]"


def check(fit, published):
    fitted = fit.lcgof().frame["value"]
    figures = {"loglik": fit.llf, "n": fit.nobs, "df": fit.n_params, "entropy": fit.entropy}
    for name, value in (figures | {"aic": fitted["AIC"], "bic": fitted["BIC"]}).items():
        if name in published:
            assert_printed(value, published[name], relative=0)
    for name, text in published.get("lcgof", {}).items():
        assert_printed(fitted[name.replace("chi2_ms", "G2")], text)
    estimates, shares, means = fit.summary().frame, fit.lcprob().frame, fit.lcmean().frame
    for name, row in published.get("coefficients", {}).items():
        assert_row(estimates.loc[our_name(name)], row)
    for number, row in published.get("lcprob", {}).items():
        assert_row(shares.loc[int(number)], row)
    for name, row in published.get("lcmean", {}).items():
        number, response = name.split(":")
        assert_row(means.droplevel(-1).loc[(int(number), response)], row)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", MODELS)
def test_the_default_search(stata, name, seed):
    fit = lc.fit(MODELS[name], stata.data(name), seed=seed)
    published = stata[name]["published"]
    if name == "diabetes_k3":  # Stata's classes are not in the order of their shares
        glucose = [published["lcmean"][f"{number}:glucose"]["b"] for number in "123"]
        fit = fit.reorder(class_order(fit.params.filter(like="glucose~"), glucose))
    check(fit, published)
    assert fit.diagnostics == []


@pytest.mark.parametrize("name", MODELS)
def test_statas_start_gives_statas_class_order(stata, name):
    check(lc.fit(MODELS[name], stata.data(name), start="stata"), stata[name]["published"])


def test_the_slides_doctor_visits_are_a_local_maximum(stata):
    case, data = stata["drvisits_slides_k2"], stata.data("drvisits_slides_k2")
    fit = lc.fit(VISITS, data, start="stata")
    check(fit, case["published"])
    assert "may be a local maximum" in " ".join(fit.summary().notes)


@pytest.mark.parametrize("seed", range(2))
def test_the_search_beats_statas_start(stata, seed):
    for name, formula, best in [
        ("drvisits_slides_k2", VISITS, "-11502.686"),
        ("diabetes_k4", f"{DIABETES} | C(4)", "-1606.298"),
    ]:
        fit = lc.fit(formula, stata.data(name), seed=seed, progress=False)
        assert_printed(fit.llf, best, relative=0)


def test_four_diabetes_classes_from_statas_start(stata):
    fit = lc.fit(f"{DIABETES} | C(4)", stata.data("diabetes_k4"), start="stata")
    check(fit, stata["diabetes_k4"]["published"])


@pytest.mark.parametrize("seed", range(3))
def test_the_conference_estimates_return_from_their_expected_table(stata, seed):
    published = stata["conference_k3"]["published"]
    items = list(published["item_means"])
    shares = np.array([float(row["b"]) for row in published["lcprob"].values()])
    yes = np.array([[float(published["lcmean"][f"{k}:{i}"]["b"]) for i in items] for k in "123"])
    answers = np.array(list(itertools.product((0, 1), repeat=9)))
    chance = np.where(answers[:, None], yes, 1 - yes).prod(axis=2) @ shares
    table = pd.DataFrame(answers, columns=items).assign(n=576 * chance)
    fit = lc.fit("weekly..location ~ 1 | C(3)", table, freq="n", seed=seed)
    fit = fit.reorder(class_order(fit.lcprob().frame["estimate"], shares))
    # Standard errors and the log likelihood depend on the rows themselves, which are not public.
    tables = ("coefficients", "lcprob", "lcmean")
    estimates = {t: {name: {"b": row["b"]} for name, row in published[t].items()} for t in tables}
    check(fit, {**estimates, "n": 576, "df": 29, "lcgof": {"df": 482, "chi2_ms": "0.000"}})
    assert fit.params["location~1[3]"] == pytest.approx(logit(yes[2, -1]), rel=1e-6)


def test_the_text_has_statas_layout():
    fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    lines = str(fit.summary()).splitlines()
    assert "Log likelihood = -504.46767" in lines[1]
    assert "             |      Coef.   Std. Err.      z    P>|z|     [95% Conf. Interval]" in lines
    assert "1.C          |  (base outcome)" in lines
    assert any(
        line.startswith("       _cons |  -.94820") and "-3.29   0.001" in line for line in lines
    )
    assert max(map(len, lines)) == 78
