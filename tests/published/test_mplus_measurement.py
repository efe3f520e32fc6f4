"""Mplus's latent profiles, item models and direct effect."""

import numpy as np
import pytest
from scipy import stats

import lcapy as lc
from tests.printed import aligned, assert_printed

SCALES = ["broad_interest", "enjoyment", "instrumental_mot", "self_efficacy"]
STRUCTURES = {
    "equal_variances_no_covariances": ("", 4),
    "free_variances_no_covariances": (", equal=none", 3),
    "equal_variances_equal_covariances": (", covariance=unstructured", 3),
    "free_variances_free_covariances": (", covariance=unstructured, equal=none", 2),
}


def near(value, printed, places=3):
    """Mplus stops early enough for its last digit to be off by one."""
    assert value == pytest.approx(printed, abs=1.5 * 10.0**-places)


def scale(short):
    return next(name for name in SCALES if name.startswith(short.lower()))


def our_name(key):
    where, kind, name = key.split("|")
    if kind.endswith("WITH"):
        return f"cov({scale(kind.split()[0])},{scale(name)})[{where[1]}]"
    if kind == "Thresholds":
        return f"cut({name.lower().replace('$', ',')})[{where[1]}]"
    return f"{scale(name)}~1[{where[1]}]" if kind == "Means" else f"var({scale(name)})[{where[1]}]"


def parameters(published):
    return {our_name(key): own for key, own in published["parameters"].items() if key[0] == "c"}


def assert_published(fit, published):
    assert (fit.nobs, fit.n_params) == (published["n"], published["n_params"])
    assert_printed(fit.llf, f"{published['loglik']:.3f}", relative=5e-7)
    near(fit.bic, published["bic"])
    np.testing.assert_allclose(fit.lcprob().frame["estimate"], published["class_shares"], atol=5e-4)
    if "entropy" in published:
        near(fit.entropy, published["entropy"])


def assert_parameters(fit, published):
    unadjusted = np.sqrt(1 - 1 / fit.nobs)  # Mplus's sandwich has no n / (n - 1)
    for name, (value, error) in parameters(published).items():
        near(fit.params[name], value)
        near(fit.bse[name] * unadjusted, error)


def profile_likelihood(fit, data):
    values, total = data[SCALES].to_numpy(), 0
    seen = ~np.isnan(values)
    for k, share in fit.lcprob().frame["estimate"].items():
        errors = values - [fit.params[f"{name}~1[{k}]"] for name in SCALES]
        matrix = np.array(
            [[fit.params.get(f"cov({a},{b})[{k}]", 0) for a in SCALES] for b in SCALES]
        )
        matrix = matrix + matrix.T + np.diag([fit.params[f"var({name})[{k}]"] for name in SCALES])
        density = np.empty(len(data))
        for own in np.unique(seen, axis=0):
            rows = (seen == own).all(axis=1)
            normal = stats.multivariate_normal(cov=matrix[np.ix_(own, own)])
            density[rows] = normal.pdf(errors[rows][:, own])
        total += share * density
    return np.log(total).sum()


@pytest.mark.parametrize(
    ("structure", "classes"),
    [(name, k) for name, (_, most) in STRUCTURES.items() for k in range(1, most + 1)],
)
def test_pisa_profiles(mplus, structure, classes):
    published = mplus["pisa_lpa"]["published"][structure][f"K={classes}"]
    data = mplus.data("pisa_lpa").dropna(how="all")
    formula = f"{' + '.join(SCALES)} ~ 1 | C({classes}){STRUCTURES[structure][0]}"
    best = lc.fit(formula, data)
    assert best.llf > published["loglik"] - 1e-3
    assert best.llf == pytest.approx(profile_likelihood(best, data), abs=1e-8)
    start = {name: value for name, (value, _) in parameters(published).items()}
    start |= {f"P(C={k})": share for k, share in enumerate(published["class_shares"], 1)}
    fit = lc.fit(formula, data, start=start, vce="robust")
    assert_published(fit, published)
    assert_parameters(fit, published)


@pytest.mark.parametrize("case", ["ug_ex7_3", "ug_ex7_6"])
def test_items_with_thresholds(mplus, case):
    published = mplus[case]["published"]
    fit = lc.fit("u1..u4 ~ 1 | C(2), family=ologit", mplus.data(case), vce="robust")
    fit = aligned(fit, published["class_shares"])
    assert_published(fit, published)
    assert_parameters(fit, published)
    goodness = fit.lcgof().frame["value"]
    near(goodness["G2"], published["g2"]["value"])
    near(goodness["X2"], published["pearson"]["value"])
    assert goodness["df"] == published["g2"]["df"]
    near(-fit.params["C~1[2]"], published["parameters"]["C|Means|C#1"][0])


def test_a_direct_effect_on_a_profile(mplus):
    published = mplus["direct_effect_lpa"]["published"]
    fit = lc.fit("y1..y4 ~ 1 | C(2), equal=none; y3 ~ z, equal=z", mplus.data("direct_effect_lpa"))
    fit = aligned(fit, published["class_shares"])
    assert_published(fit, published)
    for pattern, values, errors in (
        ("y{}~1[{}]", "means_y1_to_y4", "means_se"),
        ("var(y{})[{}]", "variances", "variances_se"),
    ):
        names = [pattern.format(item, k) for k in (1, 2) for item in (1, 2, 3, 4)]
        near(fit.params[names].to_numpy(), np.ravel(published[values]))
        near(fit.bse[names].to_numpy(), np.ravel(published[errors]))
    near([fit.params["y3~z[2]"], fit.bse["y3~z[2]"]], published["y3_on_z"])
    near([-fit.params["C~1[2]"], fit.bse["C~1[2]"]], published["class_logit"])
