import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import lcapy as lc
from tests.inference.samples import MODEL, jacobian, row_llf, survey


def scores_and_bread(fit, data, weights):
    point = fit.params.to_numpy()

    def scores(own):
        return jacobian(lambda params: row_llf(params, data), own, 1e-4)

    return scores(point), np.linalg.inv(-jacobian(lambda own: weights @ scores(own), point, 1e-4))


def test_information_and_outer_product_match_numerical_derivatives():
    data = survey()
    fit = lc.fit(MODEL, data)
    scores, bread = scores_and_bread(fit, data, np.ones(len(data)))
    assert fit.llf == pytest.approx(row_llf(fit.params.to_numpy(), data).sum(), abs=1e-8)
    assert_allclose(fit.cov_params(), bread, atol=1e-7)
    opg = lc.fit(MODEL, data, vce="opg").cov_params()
    assert_allclose(opg, np.linalg.inv(scores.T @ scores), atol=1e-8)


DESIGNS = [
    {},
    {"weights": "w"},
    {"cluster": "psu"},
    {"strata": "stratum"},
    {"subpop": "inside"},
    {"weights": "w", "strata": "stratum", "subpop": "inside"},
    {"weights": "w", "cluster": "psu", "strata": "stratum"},
    {"weights": "w", "cluster": "psu", "strata": "stratum", "subpop": "inside"},
]


@pytest.mark.parametrize("design", DESIGNS, ids="+".join)
def test_sandwich_matches_brute_force(design):
    data = survey()
    fit = lc.fit(MODEL, data, vce="robust", **design)

    def column(option, default):
        return data[design[option]].to_numpy() if option in design else default

    ones = np.ones(len(data))
    weights = column("weights", ones) * column("subpop", ones)
    scores, bread = scores_and_bread(fit, data, weights)
    assert np.abs(weights @ scores).max() < 1e-4
    keys = [column("strata", ones), column("cluster", np.arange(len(data)))]
    totals = pd.DataFrame(scores * weights[:, None]).groupby(keys).sum()
    meat = sum(len(own) * own.cov().to_numpy() for _, own in totals.groupby(level=0))
    assert_allclose(fit.cov_params(), bread @ meat @ bread, atol=2e-7)
    if "strata" in design:
        reference = stats.t(len(totals) - 4)
        assert_allclose(fit.pvalues, 2 * reference.sf(abs(fit.params / fit.bse)))
        assert_allclose(fit.conf_int()["ci_high"], fit.params + reference.ppf(0.975) * fit.bse)


@pytest.mark.parametrize("design", [{"vce": "oim"}, {"vce": "opg"}, *DESIGNS], ids=str)
def test_counts_equal_expanded_rows(design):
    data, options = survey(), {"vce": "robust", **design}
    counted = lc.fit(MODEL, data, freq="n", **options)
    expanded = lc.fit(MODEL, data.loc[data.index.repeat(data.n)], **options)
    assert counted.llf == pytest.approx(expanded.llf, abs=1e-7)
    assert counted.covariance.df == expanded.covariance.df
    assert_allclose(counted.cov_params(), expanded.cov_params(), atol=1e-8)


@pytest.mark.parametrize("vce", ["robust", "bootstrap"])
def test_strata_outside_the_subpopulation_add_no_degrees_of_freedom(vce):
    data = survey().assign(inside=lambda d: d.inside & (d.stratum == 3))
    data.loc[data.psu == 0, "stratum"] = 4  # alone in its stratum, but never needed
    design = {"cluster": "psu", "strata": "stratum", "subpop": "inside", "vce": vce}
    whole, part = (lc.fit("score ~ x", own, **design) for own in (data, data[data.stratum == 3]))
    assert whole.covariance.df == 9 - 1
    if vce == "robust":
        assert_allclose(whole.conf_int(), part.conf_int())
    else:
        assert_allclose(whole.bse, part.bse, rtol=0.25)


def test_one_class_matches_statsmodels():
    data, formula = survey(), "visits ~ x + female"
    model, ours = smf.poisson(formula, data), f"{formula}, family=poisson"
    assert_allclose(lc.fit(ours, data).bse, model.fit(disp=0).bse, rtol=1e-6)
    robust = model.fit(disp=0, cov_type="HC0").bse * np.sqrt(900 / 899)
    assert_allclose(lc.fit(ours, data, vce="robust").bse, robust, rtol=1e-6)
    options = {"groups": data.psu, "use_correction": False}
    clustered = model.fit(disp=0, cov_type="cluster", cov_kwds=options).bse * np.sqrt(36 / 35)
    assert_allclose(lc.fit(ours, data, cluster="psu").bse, clustered, rtol=1e-6)
    weighted = smf.wls("score ~ x", data, weights=data.w).fit(cov_type="HC0")
    found = lc.fit("score ~ x", data, weights="w")
    assert_allclose(found.bse[:2], weighted.bse * np.sqrt(900 / 899), rtol=1e-6)


def test_persons_are_the_sampling_units():
    data = survey()
    persons = lc.fit("visits ~ x, family=poisson", data, id="psu", vce="robust")
    clusters = lc.fit("visits ~ x, family=poisson", data, cluster="psu")
    assert_allclose(persons.cov_params(), clusters.cov_params(), rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "family", "oracle", "sign", "heading"),
    [
        ("y1 ~ x", "logit", sm.families.Binomial(), 1, "odds ratio"),
        ("visits ~ x", "poisson", sm.families.Poisson(), 1, "irr|rate"),
        ("time ~ x", "exponential", sm.families.Gamma(sm.families.links.Log()), -1, "haz"),
    ],
)
def test_ratios_match_statsmodels(formula, family, oracle, sign, heading):
    table = lc.fit(f"{formula}, family={family}", survey()).summary(eform=True)
    model = smf.glm(formula, survey(), family=oracle)
    params = model.fit(tol=1e-12).params.to_numpy()
    std_err = np.sqrt(np.diag(np.linalg.inv(-model.hessian(params, scale=1.0))))
    ratio, margin = np.exp(sign * params), np.exp(1.959963985 * std_err)
    expected = [ratio, ratio * std_err, sign * params / std_err, ratio / margin, ratio * margin]
    found = table.frame[["estimate", "std_err", "z", "ci_low", "ci_high"]]
    assert_allclose(found.T, expected, rtol=1e-5)
    assert any(word in str(table).lower() for word in heading.split("|"))
