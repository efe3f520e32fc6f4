"""Every poLCA result through its own call, and what lc.polca does with its arguments."""

import warnings

import numpy as np
import pytest

import lcapy as lc
from lcapy.errors import FormulaError, ModelError
from tests.plain_em import converged

CASES = [
    "cheat3-1",
    "cheat3-2",
    "values-2",
    "carcinoma-2",
    "carcinoma-3",
    "carcinoma-4",
    "gss82-2",
    "gss82-3",
    "cheating-2",
    "cheating-2-gpa",
    "election-3-all-rows",
    "election-3-party",
]
VALUES = "cbind(A, B, C, D) ~ 1"


@pytest.fixture(scope="module")
def values():
    return lc.datasets.load("values")


def test_every_case_is_covered(polca):
    assert set(polca.cases) == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_published_figures(polca, name):
    case, data = polca[name], polca.data(name)
    if name.startswith(("gss82", "election")):  # the bundled copies keep R's order of levels
        data = lc.datasets.load(name.partition("-")[0])
    counts = {"freq": data.columns[-1]} if name.startswith("cheat3") else {}
    if name == "carcinoma-4":
        case = case | converged(case, data)
    with warnings.catch_warnings():
        for code in ("boundary", "rows_dropped", "sparse_table", "small_class"):
            warnings.filterwarnings("ignore", code, lc.LcapyWarning)
        if name == "carcinoma-4":
            warnings.simplefilter("ignore", lc.LcapyWarning)
        fit = lc.polca(case["call"], data, **counts)
    assert (fit.nobs, fit.n_params) == (case["n"], case["n_params"])
    found = [fit.llf, fit.aic, fit.bic]
    assert found == pytest.approx([case["loglik"], case["aic"], case["bic"]], abs=1e-5)
    shares, means = fit.lcprob().frame, fit.lcmean().frame
    np.testing.assert_allclose(shares["estimate"], case["shares"], atol=1e-5)
    interior = not name.startswith("carcinoma") and name != "gss82-3"
    for item, probabilities in case["probs"].items():
        rows = means.xs(item, level="response")
        np.testing.assert_allclose(rows["estimate"], np.ravel(probabilities), atol=1e-5)
        if interior:
            errors = np.ravel(case["probs_se_opg"][item])
            errors = np.where(np.ravel(probabilities) < 1e-7, np.nan, errors)  # at the boundary
            np.testing.assert_allclose(rows["std_err"], errors, atol=1e-5)
    if case["entropy"] is not None:
        assert fit.entropy == pytest.approx(case["entropy"], abs=1e-5)
        modal = fit.predict(kind="class").iloc[fit.design.sample.rows]
        cases = np.bincount(modal.to_numpy(int), fit.design.sample.case_freq)[1:]
        assert cases.tolist() == case["modal_counts"]
    if "coef" in case:
        own = fit.params.index.str.startswith("C~")
        np.testing.assert_allclose(fit.params[own], np.ravel(case["coef"], "F"), atol=1e-4)
        if interior:
            np.testing.assert_allclose(fit.bse[own], np.ravel(case["coef_se_opg"], "F"), atol=1e-4)
    elif interior and case["shares_se_opg"]:
        np.testing.assert_allclose(shares["std_err"], case["shares_se_opg"], atol=1e-5)
    table = fit.patterns().frame
    ratio = 2 * table["observed"] @ np.log(table["observed"] / table["expected"])
    assert ratio == pytest.approx(case["g2"], abs=1e-4, rel=1e-6)


def test_a_script_with_positional_arguments(values):
    text = f"f <- {VALUES}\nm <- poLCA(f, values, 2, maxiter = 5000, nrep=12, graphs=TRUE) # two"
    fit = lc.polca(text, values)
    assert (fit.run.starts, fit.covariance.kind) == (12, "opg")
    assert fit.llf == pytest.approx(-504.46767, abs=1e-5)
    assert "maxiter has no effect" in fit.notes[-1]


def test_probs_start_sets_the_class_order(values):
    start = [[0.1, 0.9], [0.7, 0.3]]
    for given in ([start] * 4, dict.fromkeys("DCBA", np.array(start))):
        fit = lc.polca(VALUES, values, probs_start=given)
        assert fit.lcprob().frame["estimate"].round(3).tolist() == [0.279, 0.721]


def test_weights_give_robust_errors(values):
    fit = lc.polca(VALUES, values.assign(w=1.0), weights="w")
    assert fit.covariance.kind == "robust"


@pytest.mark.parametrize(
    ("text", "keywords", "error", "message"),
    [
        (f"poLCA({VALUES}, d, nclass=3)", {"nclass": 2}, ModelError, "nclass= conflicts"),
        (VALUES, {"na_rm": True, "missing": "available"}, ModelError, "missing= conflicts"),
        (VALUES, {"nrep": 5, "starts": 9}, ModelError, "starts= conflicts"),
        (VALUES, {"nrep": 0}, ModelError, "nrep must"),
        (VALUES, {"nclas": 3}, ModelError, "no keyword nclas"),
        (VALUES, {"probs_start": [[[1.0]]] * 4}, ModelError, "2 rows"),
        (f"poLCA({VALUES}, d[d$A == 1, ])", {}, FormulaError, "R code is not run"),
        (f"poLCA({VALUES}, d, probs.start=p)", {}, FormulaError, "probs_start="),
        (f"poLCA({VALUES}, d, classes=2)", {}, FormulaError, "no argument classes"),
        (f"d <- head(d); poLCA({VALUES}, d)", {}, FormulaError, "Only the formula"),
    ],
)
def test_refusals(values, text, keywords, error, message):
    with pytest.raises(error, match=message):
        lc.polca(text, values, **keywords)
