"""`constraints=`, against a general constrained optimiser on likelihoods written by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import lcapy as lc
from tests.families.oracles import assert_maximum

GOODMAN = "A + B + C + D ~ 1 | K({})"


def item_optimum(data, items, classes, equations):
    """The best of several SLSQP runs. `equations(shares, p)` has p[item][class, level]."""
    table = data.groupby(items, observed=True).size()
    codes = [pd.factorize(table.index.get_level_values(name), sort=True)[0] for name in items]
    sizes = [own.max() + 1 for own in codes]

    def unpacked(values):
        shares, *rest = np.split(values, classes * np.cumsum([1, *sizes[:-1]]))
        return shares, {n: own.reshape(classes, -1) for n, own in zip(items, rest, strict=True)}

    def cost(values):
        shares, p = unpacked(values)
        joint = np.prod([p[n][:, own] for n, own in zip(items, codes, strict=True)], axis=0)
        return -table.to_numpy() @ np.log((shares @ joint).clip(1e-300)) / len(data)

    def required(values):
        shares, p = unpacked(values)
        sums = np.concatenate([own.sum(axis=1) for own in p.values()])
        # Older SLSQP stalls if an equation holds a value exactly on its bound.
        stated = np.hstack(equations(shares, p)) - 1e-9
        return np.hstack([shares.sum() - 1, sums - 1, stated])

    rng, size = np.random.default_rng(0), classes * (1 + sum(sizes))
    settings = {"bounds": [(0, 1)] * size, "constraints": {"type": "eq", "fun": required}}
    runs = [
        optimize.minimize(
            cost, start, method="SLSQP", tol=1e-13, options={"maxiter": 300}, **settings
        )
        for start in rng.uniform(0.2, 0.8, (4, size))
    ]
    return -len(data) * min(run.fun for run in runs if run.success)


@pytest.mark.parametrize(
    ("constraints", "equations", "count"),
    [
        (["P(A=1)[2] = 0"], lambda s, p: [p["A"][1, 0]], 8),
        (["P(A=2)[1] = 1", "P(D=1)[2] = 0.8"], lambda s, p: [p["A"][0, 0], p["D"][1, 0] - 0.8], 7),
        (["B[1] = C[1]", "B[2] = C[2]"], lambda s, p: [p["B"][:, 0] - p["C"][:, 0]], 7),
        (["P(D=1)[1] = P(D=2)[2]"], lambda s, p: [p["D"][0, 0] - p["D"][1, 1]], 8),
        (["P(B=1)[1] = 2 * P(A=1)[1]"], lambda s, p: [p["B"][0, 0] - 2 * p["A"][0, 0]], 8),
        (["P(K=1) = 0.4"], lambda s, p: [s[0] - 0.4], 8),
        (["K~1[2] = 0"], lambda s, p: [s[0] - 0.5], 8),
        (["A~1[1] = 1"], lambda s, p: [p["A"][0, 1] - special.expit(1)], 8),
        (["D[1] = -D[2]", "D[2] + D[1] = 0"], lambda s, p: [p["D"][0, 0] - p["D"][1, 1]], 8),
    ],
)
def test_binary_items(constraints, equations, count):
    data = lc.datasets.load("values")
    fit = lc.fit(GOODMAN.format(2), data, constraints=constraints)
    assert fit.llf == pytest.approx(item_optimum(data, list("ABCD"), 2, equations), abs=1e-5)
    assert (fit.n_params, fit.lcgof().frame.loc["df", "value"]) == (count, 15 - count)


@pytest.fixture(scope="module")
def scales():
    params = {"P(K=1)": 0.6}
    for name in "abc":
        for k, shares in ((1, (0.7, 0.2, 0.1)), (2, (0.1, 0.3, 0.6))):
            params |= {f"P({name}={at})[{k}]": own for at, own in enumerate(shares, 1)}
    return lc.simulate("a + b + c ~ 1 | K(2)", params, 700)


@pytest.mark.parametrize(
    ("constraints", "equations", "count"),
    [
        (["P(a=3)[1] = 0"], lambda s, p: [p["a"][0, 2]], 12),
        (["P(a=2)[1] = 0.25"], lambda s, p: [p["a"][0, 1] - 0.25], 12),
        (["P(a=2)[1] = P(a=2)[2]"], lambda s, p: [p["a"][0, 1] - p["a"][1, 1]], 12),
        (["P(a=1)[1] = P(b=3)[2]"], lambda s, p: [p["a"][0, 0] - p["b"][1, 2]], 12),
        (["P(a=1)[1] = P(a=2)[1]"], lambda s, p: [p["a"][0, 0] - p["a"][0, 1]], 12),
        (["a[1] = b[1] = c[1]"], lambda s, p: [(p["a"] - p[n])[0, 1:] for n in "bc"], 9),
        (["a=2~1[1] = 0"], lambda s, p: [p["a"][0, 0] - p["a"][0, 1]], 12),
    ],
)
def test_polytomous_items(scales, constraints, equations, count):
    fit = lc.fit("a + b + c ~ 1 | K(2)", scales, constraints=constraints)
    assert fit.llf == pytest.approx(item_optimum(scales, list("abc"), 2, equations), abs=1e-5)
    assert (fit.n_params, fit.lcgof().frame.loc["df", "value"]) == (count, 26 - count)


def test_a_cutpoint_fixed_beyond_where_the_next_would_start(scales):
    fit = lc.fit("a + b + c ~ 1 | K(2), family=ologit", scales, constraints="cut(a,1)[1] = 1.5")
    best = item_optimum(scales, list("abc"), 2, lambda s, p: [p["a"][0, 0] - special.expit(1.5)])
    assert fit.llf == pytest.approx(best, abs=1e-5)


def test_a_covariance_fixed_beyond_the_observed_variances(regressions):
    fit = lc.fit("y + x ~ 1; y ~~ x", regressions, constraints="cov(y,x) = 9")

    def loglike(v):
        normal = stats.multivariate_normal(v[:2], [[v[2], 9], [9, v[3]]])
        return normal.logpdf(regressions[["y", "x"]]).sum()

    assert_maximum(fit, loglike, ["y~1", "x~1", "var(y)", "var(x)"])


def test_a_probability_fixed_at_one_takes_its_items_other_levels_with_it(scales):
    fit = lc.fit("a + b + c ~ 1 | K(2)", scales, constraints="P(a=1)[1] = 1")
    means = fit.lcmean().frame.loc[(1, "a")]
    assert fit.n_params == 11
    assert means["estimate"].tolist() == pytest.approx([1, 0, 0], abs=1e-14)
    assert means["std_err"].isna().all()
    assert "boundary" not in [finding.code for finding in fit.diagnostics]
    assert (fit.simulate(500).query("true_K == 1")["a"] == 1).all()
    assert (fit.predict().loc[scales.a > 1, 1] < 1e-100).all()


def test_a_column_and_a_latent_variable_may_share_a_name():
    data, constraints = lc.datasets.load("values"), ["B[2] = C[2]", "C~1[2] = -1"]
    fit = lc.fit("A + B + C + D ~ 1 | C(2)", data, constraints=constraints)
    assert fit.params.index.is_unique
    assert fit.params["C~1[2]"] == pytest.approx(-1)
    assert fit.params["column(C)~1[2]"] == pytest.approx(fit.params["B~1[2]"])


def test_goodmans_restricted_three_class_model():
    constraints = ["A[1] = A[2]", "B[1] = B[2]", "C[2] = C[3]", "D[2] = D[3]"]
    fit = lc.fit(GOODMAN.format(3), lc.datasets.load("values"), constraints=constraints)
    goodness = fit.lcgof().frame["value"]
    assert (round(goodness["G2"], 4), round(fit.llf, 4)) == (0.9209, -503.5682)
    assert (fit.n_params, goodness["df"]) == (10, 5)
    assert fit.lcprob().frame["estimate"].round(4).tolist() == [0.2567, 0.1027, 0.6406]


@pytest.fixture(scope="module")
def regressions():
    rng, rows = np.random.default_rng(1), 300
    x, group = rng.normal(20, 2, rows), rng.integers(0, 2, rows)
    second = rng.random(rows) < special.expit(0.3 * x - 6.5)
    y = 0.4 * x + 4 * second + rng.normal(size=rows)
    return pd.DataFrame({"x": x, "g": group, "y": y, "v": rng.poisson(np.exp(x / 20 + second))})


@pytest.mark.parametrize(
    ("constraints", "derived"),
    [
        (["y~x[1] = 0.5"], {"y~x[1]": lambda v: 0.5}),
        (["y~1[1] = 0", "var(y)[2] = 1.5"], {"y~1[1]": lambda v: 0, "var(y)[2]": lambda v: 1.5}),
        (["y~x[1] = 8 * v~x[2]"], {"y~x[1]": lambda v: 8 * v["v~x[2]"]}),
        (["y[2] - y[1] = 4"], {"y~1[2]": lambda v: v["y~1[1]"] + 4}),
        (["var(y)[1] = 2 * var(y)[2]"], {"var(y)[1]": lambda v: 2 * v["var(y)[2]"]}),
        (["C~x[2] = y~x[1]"], {"C~x[2]": lambda v: v["y~x[1]"]}),
        (["var(y)[1] = var(y)[2] + 15"], {"var(y)[1]": lambda v: v["var(y)[2]"] + 15}),
        (["C~1[2] = -6"], {"C~1[2]": lambda v: -6}),
    ],
)
def test_linear_restrictions_on_regressions(regressions, constraints, derived):
    formula = "y ~ x | C(2), equal=none; v ~ x, family=poisson; C ~ x"
    fit = lc.fit(formula, regressions, constraints=constraints)
    x, _, y, counts = regressions.to_numpy().T
    names = fit.params.index.drop(list(derived))

    def loglike(values):
        v, total = dict(zip(names, values, strict=True)), 0
        v |= {name: rule(v) for name, rule in derived.items()}
        for k, sign in ((1, -1), (2, 1)):
            mean, rate = (v[f"{name}~1[{k}]"] + v[f"{name}~x[{k}]"] * x for name in "yv")
            own = stats.norm.pdf(y, mean, v[f"var(y)[{k}]"] ** 0.5)
            own *= stats.poisson.pmf(counts, np.exp(rate))
            total += own * special.expit(sign * (v["C~1[2]"] + v["C~x[2]"] * x))
        return np.log(total).sum()

    assert_maximum(fit, loglike, names)
    for name, rule in derived.items():
        assert fit.params[name] == pytest.approx(rule(fit.params), abs=1e-9)
        assert np.isnan(fit.bse[name]) == (rule(fit.params) == rule(2 * fit.params))


def test_constraints_across_groups_give_the_invariant_model(regressions):
    names = ["y~1[1", "y~1[2", "y~x[1", "y~x[2", "var(y)[1"]
    constraints = [f"{name},g=0] = {name},g=1]" for name in names]
    tied = lc.fit("y ~ x | C(2)", regressions, group="g", invariant="none", constraints=constraints)
    invariant = lc.fit("y ~ x | C(2)", regressions, group="g")
    assert (tied.llf, tied.n_params) == (pytest.approx(invariant.llf), invariant.n_params)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (["A[1] = 1", "B[1] = 0", "A[1] = 2"], r"hold.*: 'A\[1\] = 1', 'A\[1\] = 2'\."),
        (["P(A=1)[1] = 0.3", "P(A=2)[1] = 0.3"], r"cannot all hold.*P\(A=2\)"),
        (["P(A=1)[1] = 1.2"], r"P\(A=1\)\[1\] = 1.2"),
        (["A[1] = A[1] + 1"], "cannot all hold"),
        (["P(A=1)[1]"], "not an equation"),
        (["P(A=1)[1] = B[1]"], "not linear"),
        (["P(A=1)[1] = 0.5", "A[2] = 1"], "Set its coefficients"),
        (["P(A=1)[1] = P(A=1)[2] = 0"], "probability of zero in every class"),
        (["A[3] = 0"], "no parameter"),
    ],
)
def test_impossible_constraints_on_items_are_named(constraints, message):
    with pytest.raises(lc.LcapyError, match=message):
        lc.fit(GOODMAN.format(2), lc.datasets.load("values"), constraints=constraints)


@pytest.mark.parametrize(
    ("formula", "constraints", "message"),
    [
        ("y ~ x | C(2)", ["var(y)[1] = 1", "var(y)[2] = 2"], "cannot all hold"),
        ("y ~ x | C(2)", ["var(y)[1] = -1"], "positive variances"),
        ("y ~ 1 | C(2)", ["var(y)[1] = 0"], "positive variances"),
        ("y + x ~ 1; y ~~ x", ["var(y) = var(x) = 1", "cov(x,y) = 2"], "positive variances"),
    ],
)
def test_impossible_variances_are_named(regressions, formula, constraints, message):
    with pytest.raises(lc.LcapyError, match=message):
        lc.fit(formula, regressions, constraints=constraints)
