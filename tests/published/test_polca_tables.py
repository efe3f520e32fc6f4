"""`lc.fit` against poLCA, whose figures have eight decimals from EM stopped at 1e-12."""

import re

import numpy as np
import pytest

import lcapy as lc
from tests.plain_em import converged
from tests.printed import assert_printed

INTERIOR = ["cheat3-1", "cheat3-2", "values-2", "cheating-2", "cheating-2-gpa"]
AT_A_BOUNDARY = ["carcinoma-2", "carcinoma-3", "carcinoma-4", "gss82-2", "gss82-3"]
ELECTION = ["election-3-all-rows", "election-3-party"]
CASES = INTERIOR + AT_A_BOUNDARY + ELECTION


def fitted(polca, name, **options):
    items, predictor, classes, drops = re.fullmatch(
        r"poLCA\(cbind\((.*)\) ~ (\w+), nclass=(\d), na.rm=(\w+)\)", polca[name]["call"]
    ).groups()
    formula = f"{items.replace(',', ' +')} ~ 1 | K({classes}), family=categorical; K ~ {predictor}"
    missing = "listwise" if drops == "TRUE" else "available"
    data = polca.data(name)
    if predictor != "1":  # leaving out rows without a predictor would warn
        data = data.dropna(subset=predictor)
    freq = "count" if "count" in data else None
    for item in items.split(", "):  # poLCA numbers labels in the order of R's factor
        if name.startswith("gss82"):
            data[item] = data[item].astype(lc.datasets.load("gss82")[item].dtype)
    return lc.fit(formula, data, freq=freq, missing=missing, progress=False, **options)


def test_no_case_is_left_out(polca):
    assert set(polca.cases) == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_estimates_and_outer_product_errors(polca, name):
    case, fit = polca[name], fitted(polca, name, vce="opg")
    assert (fit.nobs, fit.n_params) == (case["n"], case["n_params"])
    assert [fit.llf, fit.aic, fit.bic] == pytest.approx(
        [case["loglik"], case["aic"], case["bic"]], abs=1e-6
    )
    shares, means = fit.lcprob().frame, fit.lcmean().frame
    np.testing.assert_allclose(shares["estimate"], case["shares"], atol=1e-5)
    if len(shares) > 1:
        assert fit.entropy == pytest.approx(case["entropy"], abs=1e-5)
        counts = fit.predict(kind="class")
        if len(counts) == fit.nobs:
            assert counts.value_counts().sort_index().tolist() == case["modal_counts"]
    interior = "boundary" not in [finding.code for finding in fit.diagnostics]
    assert interior or name not in INTERIOR
    if name == "carcinoma-4":  # poLCA stopped 3e-5 short along a flat direction
        case = case | converged(case, polca.data(name))
    for item, expected in case["probs"].items():
        own = means.xs(item, level="response")
        np.testing.assert_allclose(own["estimate"], np.ravel(expected), atol=2e-5)
        if interior:
            errors = np.ravel(case["probs_se_opg"][item])
            np.testing.assert_allclose(own["std_err"], errors, rtol=2e-4)
    if "coef" in case:
        terms = ["1", *case["coef_terms"][1:]]
        names = [f"K~{term}[{number}]" for term in terms for number in shares.index[1:]]
        np.testing.assert_allclose(fit.params[names], np.ravel(case["coef"]), atol=2e-5)
        np.testing.assert_allclose(fit.bse[names], np.ravel(case["coef_se_opg"]), rtol=2e-4)
    elif name not in ELECTION:
        tests = fit.lcgof().frame["value"][["G2", "X2"]].tolist()
        assert tests == pytest.approx([case["g2"], case["x2"]], abs=2e-4)
    if interior and len(shares) > 1:
        np.testing.assert_allclose(shares["std_err"], case["shares_se_opg"], rtol=2e-4)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_other_seeds_reach_the_same_maximum(polca, name, seed):
    assert fitted(polca, name, seed=seed).llf == pytest.approx(polca[name]["loglik"], abs=1e-6)


def test_the_cheating_tutorial():
    data = lc.datasets.load("cheating3")
    fit = lc.fit("x + y + z ~ 1 | C(2)", data, freq="count")
    found = [fit.llf, *fit.lcprob().frame["estimate"], fit.entropy]
    for value, text in zip(found, ["-377.1176", ".9292", ".0708", ".8231"], strict=True):
        assert_printed(value, text, relative=0)


def test_goodmans_first_hypothesis():
    fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    found = [fit.lcgof().frame.loc["G2", "value"], *fit.lcprob().frame["estimate"]]
    for value, text in zip(found, ["2.7199", ".721", ".279"], strict=True):
        assert_printed(value, text, relative=0)
