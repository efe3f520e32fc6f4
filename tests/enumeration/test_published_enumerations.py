"""Mplus's enumeration outputs, and the table of Feng and Hancock's poLCA tutorial."""

import functools

import numpy as np
import pytest

import lcapy as lc
from lcapy.enumeration import vuong
from tests.printed import aligned

CASES = {
    "cheating_enumeration": ("lieexam..copyexam ~ 1", 3, None),
    "crdc_bullying_enumeration": ("report_dis..law_fte ~ 1", 6, None),
    "pydi_enumeration": ("pydi1ab..pydi7ab ~ 1", 6, None),
    "els_weighted_enumeration": ("bys87a..bys89u ~ 1", 4, "f3bytscwt"),
}
ROWS = [(case, k) for case, (_, most, _) in CASES.items() for k in range(1, most + 1)]
ROWS.remove(("cheating_enumeration", 3))  # a ridge, which has a test of its own


@functools.cache
def selected(mplus, case):
    formula, most, weights = CASES[case]
    return lc.select(formula, mplus.data(case), most, weights=weights, vce="robust")


def printed(value, unit=0.001):
    return pytest.approx(np.array(value), abs=unit)


@pytest.mark.parametrize(("case", "k"), ROWS)
def test_criteria(mplus, case, k):
    row, published = selected(mplus, case).frame.loc[k], mplus[case]["published"][f"K={k}"]
    assert row["n_params"] == published["n_params"]
    for ours, theirs in {"llf": "loglik", "AIC": "aic", "BIC": "bic", "SABIC": "sabic"}.items():
        assert row[ours] == printed(published[theirs])
    if k > 1:
        assert row["entropy"] == printed(published["entropy"])


@pytest.mark.parametrize(("case", "k"), [row for row in ROWS if row[1] > 1])
def test_classification(mplus, case, k):
    published = mplus[case]["published"][f"K={k}"]
    found = aligned(selected(mplus, case)[k], published["class_shares"]).classification()
    assert found.frame["share"].to_numpy() == printed(published["class_shares"], 1e-4)
    assert found.frame["modal_count"].to_numpy() == printed(published["modal_counts"], 0.5)
    assert found.average_posteriors.to_numpy() == printed(published["avg_posterior"])
    assert found.errors.to_numpy() == printed(published["classification_probs"])


@pytest.mark.parametrize(("case", "k"), ROWS)
def test_robust_errors(mplus, case, k):
    published = mplus[case]["published"][f"K={k}"]
    fit = aligned(selected(mplus, case)[k], published["class_shares"])
    items, compared = list(fit.spec.schema.responses), 0
    thresholds = [own for name, own in published["parameters"].items() if "Thresholds" in name]
    for at, (threshold, error) in enumerate(thresholds):
        name = f"{items[at % len(items)]}~1[{at // len(items) + 1}]"
        if error > 0 and error < 3:  # a flatter threshold's error is not reproducible
            ours = fit.bse[name] * np.sqrt(1 - 1 / fit.nobs)  # Mplus has no n / (n - 1)
            assert -fit.params[name] == pytest.approx(threshold, abs=0.001 + 0.002 * error)
            assert ours == pytest.approx(error, abs=0.001, rel=0.005)
            compared += 1
    assert compared > len(thresholds) / 2


@pytest.mark.parametrize(("case", "k"), [row for row in ROWS if row[1] > 1])
def test_vlmr(mplus, case, k):
    table, published = selected(mplus, case), mplus[case]["published"][f"K={k}"]["tech11"]
    found = vuong.vlmr(table[k - 1], table[k], "mplus")
    assert [found.ratio, found.adjusted] == printed([published["lr"], published["lmr"]], 0.002)
    assert [found.mean, found.sd] == pytest.approx([published["mean"], published["sd"]], rel=1e-3)
    ours = table.frame.loc[k, ["vlmr_p", "lmr_p"]].tolist()
    assert ours == printed([published["vlmr_p"], published["lmr_p"]], 3e-4)


def test_three_classes_of_four_binary_items_are_a_ridge(mplus):
    """Mplus prints one point of it as if it were the estimate (Goodman 1974)."""
    table = selected(mplus, "cheating_enumeration")
    row, published = table.frame.loc[3], mplus["cheating_enumeration"]["published"]["K=3"]
    assert row[["llf", "AIC", "BIC", "SABIC"]].tolist() == printed(
        [published[name] for name in ("loglik", "aic", "bic", "sabic")]
    )
    assert row["problem"] == "not identified"
    assert np.isnan(row["vlmr_p"])


def test_profile_structures(mplus):
    theirs = {
        "equal_diagonal": "equal_variances_no_covariances",
        "free_diagonal": "free_variances_no_covariances",
        "equal_unstructured": "equal_variances_equal_covariances",
        "free_unstructured": "free_variances_free_covariances",
    }
    table = lc.select(
        "broad_interest..self_efficacy ~ 1", mplus.data("pisa_lpa"), 2, structures="all"
    )
    assert table.frame.index.names == ["structure", "classes"]
    for (structure, k), row in table.frame.iterrows():
        published = mplus["pisa_lpa"]["published"][theirs[structure]][f"K={k}"]
        assert table[structure, k].llf == printed(published["loglik"])
        assert row["n_params"] == published["n_params"]
        if k > 1:
            assert row["vlmr_p"] == printed(published["tech11"]["vlmr_p"], 3e-4)


def test_tutorial_table():
    frame = lc.select("x + y + z ~ 1", lc.datasets.load("cheating3"), 2, freq="count").frame
    assert frame["BIC"].tolist() == printed([792.8362, 794.5917], 5e-4)
    assert frame["SABIC"].tolist() == printed([783.3208, 772.3891], 5e-4)
    assert frame["CAIC"].tolist() == printed([795.8362, 801.5917], 5e-4)


def test_both_forms_of_vlmr_for_growth_classes(mplus):
    wide = mplus.data("symptoms_lcga").reset_index(names="person")
    long = wide.melt("person", value_name="y")
    long["t"] = long.pop("variable").str[3:].astype(float)
    table = lc.select("y ~ t + I(t**2) + I(t**3), family=gaussian", long, [3, 4], id="person")
    published = mplus["symptoms_lcga"]["published"]["K=4"]
    assert table.frame.at[4, "llf"] == printed(published["loglik"])
    assert table.frame.at[4, "vlmr_p"] == printed(published["tech11"]["vlmr_p"], 3e-4)
    assert vuong.vlmr(table[3], table[4], "vuong").p == printed(0.004, 5e-4)


def test_tech10(mplus):
    case = "lsay_math_onestep_tech10"
    formula = "enjoym..scaredm + mathjob + female ~ 1 | C(4); mathirt ~ 1"
    fit, published = lc.fit(formula, mplus.data(case)), mplus[case]["published"]
    assert fit.llf == printed(published["loglik"])
    found = fit.residuals()
    for names, own in published["tech10"].items():
        pair = tuple(names.split(","))
        ours = found.frame.loc[pair, ["chi2", "G2"]].tolist()
        assert ours == printed([own["pearson"], own["g2"]], 0.008)
        assert found.cells.xs(pair, level=[0, 1])["z"].tolist() == printed(own["z"], 0.008)
    assert found.frame["bvr"].is_monotonic_decreasing
