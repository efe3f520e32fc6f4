"""Mplus's published stepwise analyses. It prints three decimals, and its sandwich lacks n/(n-1)."""

import numpy as np
import pytest

import lcapy as lc
from tests.printed import aligned, assert_printed

pytestmark = pytest.mark.filterwarnings("ignore:rows_dropped")


def first_step(mplus, name, items, frame=None):
    shares = mplus[name]["published"]["step1"]["class_shares"]
    fit = lc.fit(f"{items} ~ 1 | C({len(shares)})", mplus.data(name) if frame is None else frame)
    assert_printed(fit.llf, mplus[name]["published"]["step1"]["loglik"], 0)
    return aligned(fit, shares).reorder(base=len(shares))


def plain(fit):
    """The factor that takes our standard errors to Mplus's."""
    return np.sqrt(1 - 1 / fit.nobs)


def our_name(key):
    where, kind, what = key.lower().split("|")
    if where == "c":
        number = (kind if " on" in kind else what).removeprefix("c#")[0]
        return f"C~{what if ' on' in kind else 1}[{number}]"
    if kind.endswith(" on"):
        return f"{kind.split()[0]}~{what}[{where[1]}]"
    if kind.endswith(" with"):
        return f"cov({kind.split()[0]},{what})[{where[1]}]"
    return f"var({what})[{where[1]}]" if "variances" in kind else f"{what}~1[{where[1]}]"


def assert_parameters(fit, result, published, slack=0.0):
    """To the printed digit, or `slack` standard errors where Mplus read rounded input."""
    checked = 0
    for key, (value, std_err) in published.items():
        if not key.startswith("new") and "|N#" not in key:
            name, allowed = our_name(key), 0.0005 + slack * std_err
            assert result.params[name] == pytest.approx(value, abs=allowed), name
            assert result.bse[name] * plain(fit) == pytest.approx(std_err, abs=allowed), name
            checked += 1
    assert checked == len(result.params)


def assert_differences(fit, result, outcome, published, prefix, slack):
    frame = result.pairwise.frame.xs(outcome)
    for (later, earlier, _), row in frame.iterrows():
        value, std_err = published[prefix.format(earlier, later)]
        assert -row["estimate"] == pytest.approx(value, abs=0.0005 + slack * std_err)
        assert row["std_err"] * plain(fit) == pytest.approx(std_err, abs=0.0005 + slack * std_err)


def equal_intercepts(fit, result):
    rows = [f"{y}~1[{k}] = {y}~1[4]" for y in ("mathirt", "mathjob") for k in (1, 2, 3)]
    return result.wald_test(rows).statistic / plain(fit) ** 2


def test_cheating_r3step(mplus):
    fit = first_step(mplus, "cheating_r3step", "lieexam..copyexam")
    published = mplus["cheating_r3step"]["published"]
    result = fit.covariates("gpa", "ml", correction=False)
    assert result.nobs == published["n_step3"]
    rows = {"intercept": result.frame.loc[(1, "1")], "gpa": result.frame.loc[(1, "gpa")]}
    rows["odds_ratio"] = result.odds_ratios.frame.loc[(1, "gpa")]
    for name, row in rows.items():
        assert_printed(row["estimate"], f"{published[name][0]:.3f}")
        assert_printed(row["std_err"] * plain(fit), f"{published[name][1]:.3f}")
    for ours, theirs in zip(
        result.error_matrix.to_numpy().flat,
        np.ravel(published["step1"]["classification_probs"]),
        strict=True,
    ):
        assert_printed(ours, theirs)


def test_cheating_du3step(mplus):
    fit = first_step(mplus, "cheating_du3step", "lieexam..copyexam")
    published = mplus["cheating_du3step"]["published"]
    result = fit.distal("gpa ~ 1, family=gaussian", "ml", shares="fixed", correction=False)
    for at, (_, row) in enumerate(result.frame.iterrows()):
        assert_printed(row["estimate"], f"{published['means'][at]:.3f}")
        assert_printed(row["std_err"] * plain(fit), f"{published['se'][at]:.3f}")
    wald = result.tests.frame.loc["gpa"]
    assert_printed(wald["chi2"] / plain(fit) ** 2, published["wald"]["value"])
    assert wald["df"] == 1
    assert_printed(result.shift.frame.loc[1, "to 2"], published["step1_by_step3_modal"][0][1])
    assert not any(name.startswith("C~") for name in result.params.index)


BIVARIATE = "mathirt + mathjob ~ female, family=gaussian{}; mathirt ~~ mathjob, equal=covariances"


def test_lsay_math_bch(mplus):
    fit = first_step(mplus, "lsay_math_bch", "enjoym..scaredm")
    published = mplus["lsay_math_bch"]["published"]
    result = fit.distal(BIVARIATE.format("") + "; C ~ female", correction=False)
    weights = np.linalg.inv(result.error_matrix)
    np.testing.assert_allclose(weights, published["bch_weights_by_modal_class"], atol=0.0006)
    assert_parameters(fit, result, published["step3"]["parameters"], slack=0.02)
    assert equal_intercepts(fit, result) == pytest.approx(129.503, rel=2e-3)


def test_lsay_math_ml3step(mplus):
    frame = mplus.data("lsay_math_ml3step")
    frame["female"] -= frame["female"][frame.iloc[:, :5].notna().any(axis=1)].mean()
    fit = first_step(mplus, "lsay_math_ml3step", "enjoym..scaredm", frame)
    published = mplus["lsay_math_ml3step"]["published"]["step3"]
    result = fit.distal(BIVARIATE.format(", equal=slopes") + "; C ~ female", "ml", correction=False)
    assert_parameters(fit, result, published["parameters"], slack=0.005)
    assert_differences(fit, result, "mathirt", published["parameters"], "new||DM{}V{}", 0.005)
    assert equal_intercepts(fit, result) == pytest.approx(published["wald"]["value"], rel=5e-4)


def test_lsay_attitudes_ml3step(mplus):
    frame = mplus.data("lsay_attitudes_ml3step")
    frame["mothed"] -= frame["mothed"][frame.iloc[:, :5].notna().any(axis=1)].mean()
    fit = first_step(mplus, "lsay_attitudes_ml3step", "enjoy..adult", frame)
    published = mplus["lsay_attitudes_ml3step"]["published"]
    outcome = fit.distal("math_irt ~ 1", "ml", correction=False)
    parameters = published["distal"]["parameters"]
    assert_parameters(fit, outcome, parameters, slack=0.005)
    assert_differences(fit, outcome, "math_irt", parameters, "new||DIFF{}{}", 0.005)
    chi2 = outcome.tests.frame.loc["math_irt", "chi2"] / plain(fit) ** 2
    assert chi2 == pytest.approx(published["distal"]["wald"]["value"], rel=5e-4)
    predictor = fit.covariates("mothed", "ml", correction=False)
    assert predictor.nobs == published["covariate"]["n"]
    assert_parameters(fit, predictor, published["covariate"]["parameters"], slack=0.005)


def test_lsay_stem_pseudoclass(mplus):
    """Mplus made 20 draws, so its figures carry their Monte Carlo error."""
    fit = first_step(mplus, "lsay_stem_pseudoclass", "ab39a2..ab39x2")
    published = mplus["lsay_stem_pseudoclass"]["published"]["outcomes"]
    formula = f"{' + '.join(published)} ~ 1"
    result = fit.distal(formula, "pseudoclass", imputations=300, correction=False)
    for name, own in published.items():
        frame, std_err = result.frame.xs(name), np.array(own["se"])
        # About a third of the variance is between draws, so 20 leave an error of 0.13 SE in a
        # mean and of 6% in an SE. Three times that is allowed.
        assert (abs(frame["estimate"] - own["means"]) < 0.0005 + 0.4 * std_err).all()
        assert (abs(frame["std_err"] - std_err) < 0.0005 + 0.18 * std_err).all()
