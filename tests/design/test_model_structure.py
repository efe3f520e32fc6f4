"""Path models, dependent responses and `equal`, against likelihoods written by hand."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lcapy as lc
from tests.families.oracles import assert_maximum, assert_recovered

ITEMS = ["a", "b", "c"]


def check(fit, data, density, same=()):
    """Compare with a two-class mixture of `density(value by name)`.

    A name that starts with one of `same` has one value; with a pair, the first has the second's.
    """
    renamed = dict(own for own in same if isinstance(own, tuple))
    shared = tuple(own for own in same if isinstance(own, str))

    def leader(name, k):
        name = renamed.get(name, name)
        return f"{name}[{1 if name.startswith(shared) else k}]"

    names = list(dict.fromkeys(leader(n[:-3], n[-2]) for n in fit.params.index))

    def loglike(values):
        value = dict(zip(names, values, strict=True))
        shares = special.softmax([0, value["C~1[2]"]])
        parts = [density(lambda name, k=k: value.get(leader(name, k), 0.0)) for k in (1, 2)]
        return np.log(shares @ np.array(parts)).sum()

    assert fit.nobs == len(data)
    assert_maximum(fit, loglike, names)


@pytest.fixture(scope="module")
def normals():
    rng, rows = np.random.default_rng(0), 300
    second, x = rng.random(rows) < 0.35, rng.normal(50, 3, rows)
    errors = rng.multivariate_normal([0] * 3, [[1, 0.5, 0.2], [0.5, 2, 0.3], [0.2, 0.3, 1.5]], rows)
    values = errors + np.outer(second, [4, -3, 5]) + np.outer(x, [0.2, 0, 0])
    return pd.DataFrame(values, columns=ITEMS).assign(x=x, w=rng.normal(10, 1, rows))


def joint_normal(data):
    patterns = [(data[ITEMS].notna() == seen).all(axis=1).to_numpy() for seen in SEEN]
    values, x = data[ITEMS].to_numpy(), data.x.to_numpy()

    def density(value):
        errors = values - np.array([value(f"{y}~1") + value(f"{y}~x") * x for y in ITEMS]).T
        matrix = np.diag([value(f"var({y})") for y in ITEMS])
        for i, j in itertools.combinations(range(3), 2):
            matrix[i, j] = matrix[j, i] = value(f"cov({ITEMS[i]},{ITEMS[j]})")
        found = np.ones(len(data))
        for seen, rows in zip(SEEN, patterns, strict=True):
            own = stats.multivariate_normal(cov=matrix[np.ix_(seen, seen)])
            found[rows] = own.pdf(errors[rows][:, seen])
        return found

    return density


SEEN = [[True, True, True], [False, True, True], [True, False, False]]
ONE_VARIANCE = [("var(b)", "var(a)"), ("var(c)", "var(a)")]
ONE_COVARIANCE = [("cov(a,c)", "cov(a,b)"), ("cov(b,c)", "cov(a,b)")]


@pytest.mark.parametrize(
    ("tail", "same", "count"),
    [
        (", covariance=diagonal", ["var"], 10),
        (", covariance=exchangeable; a + b + c ~ 1, covariance=diagonal", ["var"], 10),
        (", covariance=unstructured", ["var", "cov"], 13),
        (", covariance=unstructured, equal=none", [], 19),
        (", covariance=unstructured, equal=variances", ["var"], 16),
        (", covariance=unstructured, equal=covariances", ["cov"], 16),
        (", covariance=exchangeable", ["var", "cov", *ONE_VARIANCE, *ONE_COVARIANCE], 9),
        (", covariance=exchangeable, equal=none", [*ONE_VARIANCE, *ONE_COVARIANCE], 11),
        (", covariance=identity, equal=none", ONE_VARIANCE, 9),
        ("; a ~~ b; c ~~ b", ["var", "cov"], 12),
        ("; b ~~ a, equal=none", ["var"], 12),
        ("; a ~~ b; a ~ x, equal=variances + covariances + x", ["var", "cov", "a~x"], 12),
    ],
)
def test_correlated_errors_with_missing_values(normals, tail, same, count):
    data = normals.copy()
    data.loc[:30, "a"] = data.loc[270:, ["b", "c"]] = np.nan
    fit = lc.fit(f"a + b + c ~ 1 | C(2){tail}", data)
    assert fit.n_params == count
    check(fit, data, joint_normal(data), same)


@pytest.mark.parametrize(
    ("equal", "same"),
    [
        ("none", []),
        ("all", ["a~", "var(a"]),
        ("variances", ["var(a"]),
        ("intercepts", ["a~1"]),
        ("slopes", ["a~x", "a~w"]),
        ("w", ["a~w"]),
        ("intercepts + x + variances", ["a~1", "a~x", "var(a"]),
    ],
)
@pytest.mark.parametrize("second", ["x + w", "w + x + b"])
def test_equal_holds_on_the_users_scale_and_across_equations(normals, equal, same, second):
    fit = lc.fit(
        f"c ~ 1 | C(2), equal=none; a ~ x + w | C[1], equal={equal};"
        f"a ~ {second} | C[2], equal={equal}",
        normals,
        starts=8,
    )
    a, b, c, x, w = normals.to_numpy().T

    def density(value):
        mean = value("a~1") + value("a~x") * x + value("a~w") * w + value("a~b") * b
        own = stats.norm.pdf(a, mean, value("var(a)") ** 0.5)
        return own * stats.norm.pdf(c, value("c~1"), value("var(c)") ** 0.5)

    same = [name for own in same for name in (["a~1", "a~x", "a~w"] if own == "a~" else [own])]
    check(fit, normals, density, same)


def test_a_path_model_of_mixed_families():
    formula = "y ~ x + m | C(2), family=poisson; m ~ x, family=probit; v ~ y, family=regress"
    truth = {"C~1[2]": -0.6, "var(v)[1]": 1.0}
    for name, values in {
        **{"y~1": (0.2, 1.5), "y~x": (0.3, -0.2), "y~m": (0.5, 0.1)},
        **{"m~1": (-0.4, 0.5), "m~x": (0.8, 0.3), "v~1": (0, 3), "v~y": (0.5, 0.2)},
    }.items():
        truth |= {f"{name}[1]": values[0], f"{name}[2]": values[1]}
    x = np.random.default_rng(0).normal(size=800)
    data = lc.simulate(formula, truth, data=pd.DataFrame({"x": x}))
    data.loc[:40, "v"] = np.nan
    fit, (y, m, v) = lc.fit(formula, data), data[["y", "m", "v"]].to_numpy().T

    def density(value):
        own = stats.poisson.pmf(y, np.exp(value("y~1") + value("y~x") * x + value("y~m") * m))
        own *= special.ndtr((2 * m - 1) * (value("m~1") + value("m~x") * x))
        last = stats.norm.pdf(v, value("v~1") + value("v~y") * y, value("var(v)") ** 0.5)
        return own * np.nan_to_num(last, nan=1)

    assert_recovered(fit, truth)
    check(fit, data, density, ["var"])
    assert fit.simulate()["v"].isna().equals(data["v"].isna())


def test_instrumental_variables_in_a_mixture():
    formula = "y ~ w | C(2); w ~ z; y ~~ w"
    truth = {"C~1[2]": -0.5, "var(y)[1]": 1.0, "var(w)[1]": 2.0, "cov(y,w)[1]": 0.9}
    truth |= {"y~1[1]": 0, "y~w[1]": 1, "w~1[1]": 0, "w~z[1]": 1}
    truth |= {"y~1[2]": 5, "y~w[2]": -0.5, "w~1[2]": 2, "w~z[2]": 1.5}
    z = np.random.default_rng(0).normal(size=600)
    data = lc.simulate(formula, truth, data=pd.DataFrame({"z": z}))
    fit, (y, w) = lc.fit(formula, data), data[["y", "w"]].to_numpy().T

    def density(value):
        errors = [y - value("y~1") - value("y~w") * w, w - value("w~1") - value("w~z") * z]
        matrix = [[value("var(y)"), value("cov(y,w)")], [value("cov(y,w)"), value("var(w)")]]
        return stats.multivariate_normal(cov=matrix).pdf(np.transpose(errors))

    assert_recovered(fit, truth)
    check(fit, data, density, ["var", "cov"])


@pytest.mark.parametrize(("tail", "same"), [("", ["assoc"]), (", equal=none", [])])
def test_associated_items_with_a_direct_effect_and_missing_values(tail, same):
    formula = (
        f"u1..u4 ~ 1 | C(2), family=logit; t ~ 1, levels=[0, 1, 2]; u1 ~ x; u1 ~~ t{tail}; C ~ 1"
    )
    truth = {"C~1[2]": -0.4}
    for k, sign in ((1, 1), (2, -1)):
        truth |= {f"u{at}~1[{k}]": 1.5 * sign for at in range(1, 5)}
        truth |= {f"u1~x[{k}]": 0.6, f"t=1~1[{k}]": -0.5 * sign, f"t=2~1[{k}]": -sign}
        truth |= {f"assoc(u1=1,t=1)[{k}]": 0.5, f"assoc(u1=1,t=2)[{k}]": 1.0}
    x = np.random.default_rng(0).normal(size=900)
    data = lc.simulate(formula, truth, data=pd.DataFrame({"x": x}))
    data.loc[:50, "t"] = data.loc[40:90, "u1"] = np.nan
    fit = lc.fit(formula, data)
    cells = list(itertools.product((0, 1), (0, 1, 2)))
    fits = np.array([data.u1.fillna(u).eq(u) & data.t.fillna(t).eq(t) for u, t in cells])
    signs = 2 * data[["u2", "u3", "u4"]].to_numpy() - 1

    def table(value):
        first = value("u1~1") + value("u1~x") * x
        logits = [u * (first + value(f"assoc(u1=1,t={t})")) + value(f"t={t}~1") for u, t in cells]
        return special.softmax(logits, axis=0)

    def density(value):
        rest = special.expit(signs * [value(f"u{at}~1") for at in (2, 3, 4)]).prod(axis=1)
        return (table(value) * fits).sum(axis=0) * rest

    assert_recovered(fit, truth)
    check(fit, data, density, same)
    first = table(lambda name: fit.params.get(f"{name}[1]", 0.0))
    np.testing.assert_allclose(fit.predict(kind="mean", response="u1")[1], first[3:].sum(axis=0))
    own = np.where(data.u1 == 1, first[3:].sum(axis=0), first[:3].sum(axis=0))
    found = fit.predict(kind="density", response="u1")[1]
    np.testing.assert_allclose(found, np.where(data.u1.isna(), np.nan, own))


def test_a_pointmass_on_a_level_has_the_other_classes_outputs():
    data = lc.datasets.load("values")
    formula = "A ~ 0 | K(2)[1], family=pointmass{}; A ~ 1 | K[2]; B + C + D ~ 1"
    fit = lc.fit(formula.format(", value=2"), data)
    fixed = lc.fit("A + B + C + D ~ 1 | K(2)", data, constraints="P(A=2)[1] = 1")
    pd.testing.assert_frame_equal(fit.profile().frame, fixed.profile().frame, atol=1e-6)
    assert fit.simulate().query("true_K == 1")["A"].eq(2).all()
    with pytest.raises(lc.LcapyError, match="none of its levels"):
        lc.fit(formula.format(""), data)


@pytest.mark.parametrize("second", ["family=pointmass", "family=poisson"])
def test_an_equation_without_parameters_before_a_gaussian_item(normals, second):
    data = normals.assign(k=np.random.default_rng(0).poisson(np.where(normals.c > 2.5, 0, 3)))
    fit = lc.fit(f"k ~ 1 | C(2)[1], family=poisson; k ~ 0 | C[2], {second}; c ~ 1", data)

    def density(value):
        rate = np.exp(value("k~1")) if value("k~1") or "poisson" in second else 0
        return stats.poisson.pmf(data.k, rate) * stats.norm.pdf(
            data.c, value("c~1"), value("var(c)") ** 0.5
        )

    check(fit, data, density, ["var"])


def test_a_later_statement_leaves_a_pointmass_alone():
    data = lc.datasets.load("doctor_visits").iloc[:300]
    head = "drvisits ~ 0 | C(2)[1], family=pointmass; drvisits ~ age"
    refined = lc.fit(f"{head} | C[2], family=poisson; drvisits ~ chronic, family=poisson", data)
    whole = lc.fit(f"{head} + chronic | C[2], family=poisson", data)
    pd.testing.assert_series_equal(refined.params, whole.params)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a ~ 1, covariance=unstructured; b ~ 1", "alone in its own"),
        ("a + b ~ x | C(2); a ~~ b, equal=x", "does not apply"),
        ("a ~ b | C(2); b ~ a", "cycle"),
        ("a ~ x | C(2), equal=w", "equal=w names no term"),
        ("a ~ 1 | C(2)[1]", "no equation in class 2"),
        ("a ~ 1 | C(2); a ~~ b", "is not a response"),
        ("a ~ 1 | C(2), lcensor=9; b ~ 1; a ~~ b", "uncensored Gaussian"),
    ],
)
def test_impossible_structures_are_named(normals, formula, message):
    with pytest.raises(lc.LcapyError, match=message):
        lc.fit(formula, normals)


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
@pytest.mark.parametrize(
    ("first", "second", "unlike"),
    [
        ("weibull, event=died", "lognormal", True),
        ("weibull, event=died", "lognormal, event=died", False),
        ("gaussian, rcensor=9", "gaussian", True),
        ("gaussian, rcensor=999", "gaussian", False),
        ("gaussian, upper=later", "gaussian", True),
        ("poisson", "gaussian", True),
        ("poisson", "nbreg", False),
        ("gamma", "pointmass, value=1", False),
    ],
)
def test_a_density_in_one_class_and_a_probability_in_another_is_named(first, second, unlike):
    rng = np.random.default_rng(1)
    t = 1 + rng.poisson(rng.choice([2, 9], 300))
    data = pd.DataFrame({"t": t, "later": t + 1, "died": rng.random(300) < 0.7})
    fit = lc.fit(f"t ~ 1 | C(2)[1], family={first}; t ~ 1 | C[2], family={second}", data, starts=2)
    assert ("unlike_classes" in [finding.code for finding in fit.diagnostics]) == unlike
