import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import lcapy as lc
from tests.inference.samples import MODEL, delta, survey


@pytest.fixture(scope="module")
def fit():
    return lc.fit(MODEL, survey())


def test_one_class_matches_statsmodels():
    formula = "visits ~ x + female + income"
    ours, theirs = lc.fit(f"{formula}, family=poisson", survey()), smf.poisson(formula, survey())
    theirs = theirs.fit(disp=0)
    expected = theirs.wald_test("x = 2 * female, income = 0.01", scalar=True)
    one, other = "visits~x = 2 * visits~female", "visits~income = 0.01"
    for given in ([one, other], f"{one}, {other}", f"({one}), ({other})"):
        found = ours.wald_test(given)
        assert_allclose(
            [found.statistic, found.pvalue], [expected.statistic, expected.pvalue], 1e-6
        )
        assert (found.df, found.df_denom) == (2, None)
    row = theirs.t_test("x - 2 * female").summary_frame(alpha=0.1).to_numpy()
    assert_allclose(ours.lincom("visits~x - 2 * visits~female", 0.9).frame, row, rtol=1e-6)
    ratio = ours.lincom({"ratio": "visits~x - 2 * visits~female"}, 0.9, eform=True).frame
    estimate, std_err, z, p, low, high = row[0]
    expected = [np.exp(estimate), np.exp(estimate) * std_err, z, p, np.exp(low), np.exp(high)]
    assert_allclose(ratio.loc["ratio"], expected, rtol=1e-6)


def test_redundant_restrictions_are_dropped(fit):
    contrasts = pd.DataFrame(0.0, [0, 1], fit.params.index)
    contrasts[["y1~1[1]", "y2~1[1]", "y3~1[1]"]] = [[1, -1, 0], [0, 1, -1]]
    gap = contrasts @ fit.params
    expected = gap @ np.linalg.solve(contrasts @ fit.cov_params() @ contrasts.T, gap)
    found = fit.wald_test(["y1[1] = y2[1] = y3[1]", "y3[1] = y1[1]"])
    assert (found.df, found.statistic) == (2, pytest.approx(expected))
    assert "redundant: restriction 3" in str(found)
    assert found.frame.loc["chi2", "p"] == pytest.approx(stats.chi2.sf(expected, 2))
    assert "chi2" in found.to_latex()
    assert fit.wald_test(["P(y1=0)[1] = 0.8", "P(y1=1)[1] = 0.2"]).df == 1


def test_probabilities_use_the_delta_method(fit):
    x = survey().x

    def expected(b):
        share = expit(b["C~1[2]"] + b["C~x[2]"] * x).mean()
        return [expit(b["y1~1[1]"]) - expit(-b["y2~1[2]"]), 2 * share - 1]

    texts = ["P(y1=1)[1] - P(y2=0)[2]", "P(C=2) - P(C=1)"]
    assert_allclose(fit.lincom(texts).frame.iloc[:, :2].T, delta(expected, fit), rtol=1e-6)
    turned = fit.reorder([2, 1])
    assert_allclose(turned.lincom("P(C=1)").frame, fit.lcprob().frame.loc[[2]])
    regression = lc.fit("y1 ~ x", survey())
    found = regression.lincom(["P(y1=1)", "P(y1=0)"]).frame
    assert_allclose(found["estimate"], [survey().y1.mean(), 1 - survey().y1.mean()])


def test_transitions_by_name():
    model = "a1..e1 ~ 1 | T1(2); a2..e2 ~ 1 | T2(2); T2 ~ T1 + x"
    fit = lc.fit(model, lc.datasets.load("waves"), invariant="waves").reorder([2, 1])
    names = [f"P(T2={after}|T1={before})" for before in (1, 2) for after in (1, 2)]
    assert_allclose(fit.lincom(names).frame, fit.transitions().frame, rtol=1e-7)


def test_a_stratified_design_gives_an_adjusted_f():
    fit = lc.fit(MODEL, survey(), cluster="psu", strata="stratum")
    names = ["C~1[2]", "C~x[2]"]
    b = fit.params[names] - [-0.3, 0.7]
    statistic = b @ np.linalg.solve(fit.cov_params().loc[names, names], b) * 31 / (2 * 32)
    found = fit.wald_test("C~1[2] = -0.3, C~x[2] = 0.7")
    assert (found.statistic, found.df, found.df_denom) == (pytest.approx(statistic), 2, 31)
    assert found.pvalue == pytest.approx(stats.f.sf(statistic, 2, 31))
    assert fit.wald_test("C~1[2]").pvalue == pytest.approx(fit.pvalues["C~1[2]"])


def withheld(test, reason):
    return np.isnan(test.statistic) and np.isnan(test.pvalue) and reason in test.reason


def test_meaningless_tests_are_withheld(fit):
    edge = lc.fit("A..G ~ 1 | K(2)", lc.datasets.load("carcinoma"))
    assert withheld(edge.wald_test("A[1] = A[2]"), "boundary")
    assert withheld(edge.wald_test("P(A=1)[1] = P(A=1)[2]"), "boundary")
    assert edge.lincom("P(A=1)[1] - P(A=1)[2]").frame["std_err"].isna().all()
    with pytest.warns(lc.LcapyWarning):
        flat = lc.fit("y1 + y2 ~ 1 | C(2)", survey())
    assert withheld(flat.wald_test("y1[1] = y1[2]"), "not identified")
    with pytest.warns(lc.LcapyWarning, match="separation"):
        separated = lc.fit("y1 ~ d", survey().assign(d=lambda own: own.y1 * own.female))
    assert withheld(separated.wald_test("y1~d"), "without limit")
    with pytest.warns(lc.LcapyWarning, match="few_clusters"):
        few = lc.fit(MODEL, survey(), cluster="stratum")
    assert withheld(few.wald_test([f"y{i}[1] = y{i}[2]" for i in range(1, 6)]), "too few clusters")


def test_constraints_of_the_model():
    fit = lc.fit("score ~ x + income | C(2), equal=slopes", survey())
    assert fit.wald_test(["score~x[1] = score~x[2]", "score~x[1] = 0.5"]).df == 1
    assert fit.lincom("score~x[1] - score~x[2]").frame["std_err"].isna().all()
    with pytest.raises(lc.LcapyError, match="already imposes"):
        fit.wald_test("score~x[1] = score~x[2]")
    with pytest.raises(lc.LcapyError, match="contradicts"):
        fit.wald_test("score~x[1] = score~x[2] + 1")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["C~x[2] = 0", "C~x[2] = 1"], "contradicts"),
        ("C~z[2] = 0", "no parameter"),
        ("y1[1] * y2[1] = 0", "not linear"),
        (["y1[1] = y1[2]", "P(y1=1)[1] = P(y1=1)[2]"], "two scales"),
        ("1 = 1", "nothing to test"),
        ([], "Give text"),
        (np.eye(12), "Expected text"),
    ],
)
def test_bad_restrictions_are_named(fit, given, message):
    with pytest.raises(lc.LcapyError, match=message):
        fit.wald_test(given)
