"""Pasted commands on simulated data, against formulas, statsmodels and direct likelihoods."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, special, stats

import lcapy as lc
from lcapy.errors import DataError

# Mixtures of this size may warn of a boundary or a small class; only equality is tested.
quiet = pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 400
    d = pd.DataFrame({name: rng.normal(size=n) for name in ("x1", "x2", "x3")})
    c = (rng.random(n) < special.expit(0.5 * d.x1 - 0.4)).to_numpy() * 1.0
    three, later = c + c * (rng.random(n) < 0.5), np.where(rng.random(n) < 0.8, c, 1 - c)
    for i in "1234":
        d[f"y{i}"] = 5 * three + 0.5 * d.x1 + rng.normal(size=n)
    for stem, mean in (("b", 0.15 + 0.7 * c), ("a", 0.15 + 0.7 * later)):
        for i in "1234":
            d[stem + i] = (rng.random(n) < mean) * 1
    for i in "1234":
        d[f"k{i}"] = rng.poisson(4**three * rng.gamma(5, 0.2, n))
    for i in "1234":
        d[f"o{i}"] = np.digitize(2 * three + rng.logistic(size=n), [1, 3])
    d["g"], d["w"] = rng.integers(1, 4, n), rng.integers(1, 5, n)
    d["psu"], d["z"] = rng.integers(0, 25, n), d.x3 + 0.5 * (d.y1 - 5 * three) + rng.normal(size=n)
    d["cens"], d["positive"] = d.y1.clip(lower=0), d.k1 + 1
    d["low"], d["high"], d["share"] = np.floor(d.y1), np.ceil(d.y1), special.expit(d.y1 / 4 - 1)
    time = rng.weibull(2, n) * np.exp(2 * c + 0.3 * d.x1)
    d["t"], d["died"] = time.clip(upper=9), (time < 9) * 1
    return d.set_axis(np.arange(n)[::-1] // 2)  # a repeated index


SLIDES = {
    **{
        f"gsem ({v}1 {v}2 {v}3 {v}4 <- ), {f} lclass(C 3)": f"{v}1..{v}4 ~ 1 | C(3), family={f}"
        for v, f in (("k", "poisson"), ("k", "nbreg"), ("o", "ologit"), ("o", "oprobit"))
    },
    "gsem (b1 b2 <- , logit) /// (o3 <- , ologit) /// (k4 <- , poisson), lclass(C 3)": (
        "b1 + b2 ~ 1 | C(3); o3 ~ 1, family=ordinal; k4 ~ 1, family=poisson"
    ),
    "gsem (b1 b2 b3 b4 <- , logit) /// (C <- x1), lclass(C 2)": "b1..b4 ~ 1 | C(2); C ~ x1",
    "gsem ( y1 y2 <- x1 x2 x3), lclass(C 3)": "y1 + y2 ~ x1 + x2 + x3 | C(3)",
    "gsem (y1 <- x1 y2) (y2 <- x1 x2), lclass(C 3)": "y1 ~ x1 + y2 | C(3); y2 ~ x1 + x2",
    "gsem (y1 <- x1@cns1 y2) (y2 <- x1 x2), lclass(C 3)": (
        "y1 ~ x1 + y2 | C(3), equal=x1 + variances; y2 ~ x1 + x2"
    ),
    "gsem (A: b1-b4 <- ) (B: a1-a4 <- ), logit lclass(A 2) lclass(B 2)": (
        "b1..b4 ~ 1 | A(2); a1..a4 ~ 1 | B(2); B ~ A"
    ),
}
MIXTURES = {
    "regress y1 x1": "y1 ~ x1",
    "tobit y1 x1, ll(0)": "y1 ~ x1, lcensor=0",
    "tobit cens x1, ll": "cens ~ x1, lcensor=0",
    "truncreg y1 x1, ll(-5)": "y1 ~ x1, ltrunc=-5",
    "intreg low high x1": "low ~ x1, family=intreg, upper=high",
    **{f"{link} b1 x1": f"b1 ~ x1, family=bernoulli, link={link}" for link in ("logit", "probit")},
    "cloglog b1 x1": "b1 ~ x1, family=bernoulli, link=cloglog",
    **{f"{name} o1 x1": f"o1 ~ x1, family={name}" for name in ("ologit", "oprobit", "mlogit")},
    "poisson k1 x1, exposure(w)": "k1 ~ x1, family=poisson, exposure=w",
    "nbreg k1 x1": "k1 ~ x1, family=nbinomial",
    "tpoisson positive x1": "positive ~ x1, family=poisson, ltrunc=0",
    "betareg share x1": "share ~ x1, family=beta",
    "glm t x1, family(gamma) link(log)": "t ~ x1, family=gamma",
    **{
        f"streg x1, distribution({name})": f"t ~ x1, family={name}, event=died"
        for name in ("exponential", "weibull", "lognormal", "loglogistic")
    },
}


@quiet
@pytest.mark.parametrize("command", SLIDES)
def test_gsem_equals_the_formula(data, command):
    ours, theirs = lc.stata(command, data, starts=8), lc.fit(SLIDES[command], data, starts=8)
    assert (ours.llf, ours.n_params) == pytest.approx((theirs.llf, theirs.n_params), abs=1e-3)


@quiet
@pytest.mark.parametrize("command", MIXTURES)
def test_fmm_equals_the_formula(data, command):
    ours = lc.stata(f"stset t, failure(died); fmm 2: {command}", data, start="stata")
    theirs = lc.fit(f"{MIXTURES[command]}, equal=none", data, classes=2, start="stata")
    pd.testing.assert_series_equal(
        ours.params.rename(lambda name: name.replace("Class~", "C~")), theirs.params, atol=1e-5
    )


def test_ivregress_is_two_stage_least_squares_when_just_identified(data):
    fit = lc.stata("fmm 1: ivregress y1 x1 (z = x3)", data)
    instruments, predictors = (np.c_[np.ones(len(data)), data[[v, "x1"]]] for v in ("x3", "z"))
    expected = np.linalg.solve(instruments.T @ predictors, instruments.T @ data.y1)
    np.testing.assert_allclose(fit.params[["y1~1[1]", "y1~z[1]", "y1~x1[1]"]], expected, atol=1e-6)


def test_constraints_from_the_command_and_the_call_add_up(data):
    fit = lc.stata("gsem (y1 <- x1@1 x2@b x3@b), var(e.y1@9)", data, constraints="y1~1 = 2")
    slope = smf.ols("I(y1 - x1 - 2) ~ 0 + I(x2 + x3)", data).fit().params.iloc[0]
    assert fit.params.tolist() == pytest.approx([2, 1, slope, slope, 9])


def test_a_predictor_with_two_latent_variables_gives_the_joint_logit(data):
    paths = "(A: a1-a4 <- , logit) (B: b1-b4 <- , logit) (B <- x1)"
    fit = lc.stata(f"gsem {paths}, lclass(A 2) lclass(B 2)", data)

    def density(stem):
        p = special.expit([[fit.params[f"{stem}{i}~1[{k}]"] for i in "1234"] for k in "12"])
        y = data[[stem + i for i in "1234"]].to_numpy()[:, None]
        return np.where(y, p, 1 - p).prod(axis=2)

    cells = (density("a")[:, :, None] * density("b")[:, None]).reshape(-1, 4)

    def loss(v):
        eta = np.r_[0, v[:3]] + np.outer(data.x1, [0, v[3], 0, v[3]])
        return -np.log((special.softmax(eta, axis=1) * cells).sum(axis=1)).sum()

    best = optimize.minimize(loss, np.zeros(4))
    assert (fit.llf, fit.params["B~x1[2]"]) == pytest.approx((-best.fun, best.x[3]), abs=1e-4)


def test_if_fits_some_rows_and_predicts_all(data):
    holed = data.assign(w=data.w.where(data.g > 1))
    before = holed.copy()
    fit = lc.stata("fmm 2: regress y1 x1 if g > 1 [pw=w]", holed)
    part = lc.fit("y1 ~ x1 | C(2), equal=none", data[data.g > 1], weights="w")
    assert (fit.llf, fit.nobs) == pytest.approx((part.llf, part.nobs))
    assert sorted(fit.bse) == pytest.approx(sorted(part.bse), rel=1e-5)
    assert fit.predict().index.equals(data.index) and fit.predict().notna().all(axis=None)
    pd.testing.assert_frame_equal(fit.predict(holed), fit.predict())
    pd.testing.assert_frame_equal(holed, before)
    call = next(note for note in fit.notes if "lc.fit(" in note).partition(": ")[2]
    assert eval(call, {"lc": lc, "fit": fit}).llf == pytest.approx(fit.llf)


def test_truncreg_leaves_out_rows_beyond_its_limits(data):
    fit, y = lc.stata("truncreg cens, ll(0)", data), data.cens[data.cens > 0]
    mean, scale = fit.params["cens~1"], np.sqrt(fit.params["var(cens)"])
    assert fit.llf == pytest.approx(
        stats.truncnorm.logpdf(y, -mean / scale, np.inf, mean, scale).sum()
    )
    assert f"{len(data) - len(y)} row(s) were left out at or beyond" in " ".join(fit.notes)


def test_a_bare_limit_comes_from_the_fitted_rows(data):
    fit = lc.stata("tobit k1 x1 if k1 > 1 & k1 < 9, ll ul", data)
    assert "lcensor=2, rcensor=8" in str(fit.graph)


def test_logit_takes_any_nonzero_value_as_success(data):
    expected = smf.logit("I(1 * (k1 != 0)) ~ x1", data).fit(disp=0)
    assert lc.stata("logit k1 x1", data).params.tolist() == pytest.approx(expected.params.tolist())
    negative = lc.stata("logit b1 x1", data.assign(b1=-data.b1))
    assert negative.params.tolist() == pytest.approx(lc.fit("b1 ~ x1", data).params.tolist())
    with pytest.raises(DataError, match="any nonzero value"):
        lc.stata("logit b1 x1", data.assign(b1=data.b1 + 1))


def test_value_labels_behave_as_their_codes(data, tmp_path):
    coded = data[["y1", "x1", "b1", "g", "w"]].assign(g=np.minimum(data.g**2, 6), b2=data.b2 + 1)
    names = {"g": {1: "z", 4: "m", 6: "a"}, "b1": {0: "well", 1: "ill"}, "b2": {1: "n", 2: "y"}}
    coded.to_stata(tmp_path / "a.dta", value_labels=names, write_index=False)
    read, bare = lc.read(tmp_path / "a.dta"), pd.read_stata(tmp_path / "a.dta")
    needing_codes = ["regress y1 g", "regress y1 ib4.g", "regress y1 6.g", "regress y1 if g < 5"]
    needing_codes += ["poisson g x1", "mlogit g x1, baseoutcome(4)"]
    for command in [*needing_codes, "logit b1 i.g", "ologit g x1"]:
        expected = lc.stata(command, coded).params.tolist()
        assert lc.stata(command, read).params.tolist() == pytest.approx(expected)
        if command in needing_codes:
            with pytest.raises(DataError, match="numbers for 'g'"):
                lc.stata(command, bare)
        else:
            assert lc.stata(command, bare).params.tolist() == pytest.approx(expected)
    shuffled = read.assign(b1=read.b1.cat.reorder_categories(["ill", "well"]))
    pd.testing.assert_series_equal(*(lc.stata("logit b1 x1", d).params for d in (shuffled, coded)))
    assert lc.stata('regress y1 if g == "a"', read).nobs == (data.g == 3).sum()
    assert lc.stata("regress y1 i.g", read, na_values={"g": [6]}, missing="listwise").n_params == 3
    with pytest.raises(DataError, match="any nonzero value"):
        lc.stata("logit b2", read)
    with pytest.raises(DataError, match="must hold numbers"):
        lc.stata("regress y1 g", read.astype({"g": str}))


def test_svy_without_strata_uses_t(data):
    fit = lc.stata("svyset psu [pw=w]; svy: regress y1 x1", data)
    groups = {"groups": data.psu.to_numpy(), "use_correction": False}
    expected = smf.wls("y1 ~ x1", data, weights=data.w).fit(cov_type="cluster", cov_kwds=groups)
    error = expected.bse["x1"] * np.sqrt(25 / 24)
    assert fit.bse["y1~x1"] == pytest.approx(error)
    assert fit.pvalues["y1~x1"] == pytest.approx(2 * stats.t.sf(expected.params["x1"] / error, 24))
    by_keyword = lc.stata("svy: regress y1 x1", data, cluster="psu", weights="w")
    pd.testing.assert_series_equal(by_keyword.pvalues, fit.pvalues)


def test_strata_outside_the_subpopulation_give_no_degrees_of_freedom(data):
    command = "svyset psu [pw=w], strata(g); svy, subpop(b1 if g < 3): regress y1 x1"
    assert (
        lc.stata(command, data).covariance.df == data[data.g < 3].groupby(["g", "psu"]).ngroups - 2
    )


def test_groups(data):
    parts = [smf.ols("y1 ~ x1", part).fit() for _, part in data.groupby("g")]
    free = lc.stata("gsem (y1 <- x1), group(g) ginvariant(none)", data)
    assert free.llf == pytest.approx(sum(part.llf for part in parts))
    slopes = lc.stata("gsem (y1 <- x1), group(g) ginvariant(coef errvar)", data)
    assert slopes.llf == pytest.approx(smf.ols("y1 ~ x1 + C(g)", data).fit().llf)
    assert lc.stata("gsem (y1 <- x1), group(g)", data).n_params == 2 + 3
    items = "gsem (b1-b4 <- ), logit lclass(C 2)"
    pooled, same = lc.stata(items, data), lc.stata(f"{items} group(g)", data)
    assert (same.llf, same.n_params) == pytest.approx((pooled.llf, pooled.n_params))
    assert lc.stata(f"{items} group(g)", data, invariant="measurement").n_params == 11


def test_base_class_level_and_term_names(data):
    command = "gsem (b1-b4 <- , logit) (C <- c.x1#c.x1 ib2.g), lclass(C 2{}"
    first, second = (lc.stata(command.format(end), data) for end in (")", ", base(2)) level(90)"))
    assert second.params.iloc[:4].tolist() == pytest.approx((-first.params.iloc[:4]).tolist())
    text = str(second.summary())
    assert all(part in text for part in ("c.x1#c.x1", "3.g", "90%", "lc.fit(fit.graph, data"))
    pd.testing.assert_frame_equal(second.conf_int(), second.conf_int(0.1))
    pd.testing.assert_frame_equal(second.lcprob().frame, second.lcprob(level=0.9).frame)


def test_startvalues_set_the_class_order(data):
    for own, sign in ((1 + data.b1, 1), (2 - data.b1, -1)):
        command = "gsem (b1-b4 <- ), logit lclass(C 2) startvalues(classid own)"
        for start in (None, "stata"):
            fit = lc.stata(command, data.assign(own=own), start=start)
            assert np.sign(fit.params["b2~1[2]"] - fit.params["b2~1[1]"]) == sign


def test_bootstrap_options(data):
    fit = lc.stata("regress y1 x1, vce(bootstrap, reps(20) seed(4))", data)
    pd.testing.assert_series_equal(fit.bse, lc.fit("y1 ~ x1", data).bootstrap(20, 4).bse)


@pytest.mark.parametrize(
    ("command", "keywords", "message"),
    [
        ("regress y1 [pw=w]", {"weights": "g"}, "weights= conflicts"),
        ("regress y1, vce(robust)", {"vce": "opg"}, "vce= conflicts"),
        ("gsem (y1 <- ), listwise", {"missing": "available"}, "missing= conflicts"),
        ("fmm 2: regress y1", {"classes": 3}, "disagrees with classes=3"),
        ("gsem (y1 <- ), group(g) ginvariant(all)", {"invariant": "none"}, "invariant= conflicts"),
        ("gsem (y1 <- ), lclass(C 2) group(g) ginvariant(coef)", {}, "both cons and coef"),
        ("fmm 2, startvalues(randomid): regress y1", {"start": "stata"}, "cannot be reproduced"),
        ("fmm 2, startvalues(randomid): regress y1", {"start": {}}, "start= conflicts"),
        ("svy, subpop(b1): regress y1", {"weights": "w", "subpop": "b2"}, "subpop= conflicts"),
        ("regress y1 g#x1", {}, "write c.x1"),
        ("svy: regress y1", {}, "needs a design"),
        ("regress y1", {"wieghts": "w"}, "Did you mean 'weights'"),
    ],
)
def test_conflicts_are_errors(data, command, keywords, message):
    with pytest.raises(lc.LcapyError, match=message):
        lc.stata(command, data, **keywords)
