"""With one class, each family is a regression that other software fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from statsmodels.discrete import count_model, truncated_model
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import lcapy as lc
from tests.families import oracles
from tests.families.oracles import CDFS, assert_maximum, assert_recovered

LINKS = {
    "logit": sm.families.links.Logit(),
    "probit": sm.families.links.Probit(),
    "cloglog": sm.families.links.CLogLog(),
}
NEWTON = {"method": "newton", "disp": False, "maxiter": 100}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    data = oracles.predictors(rng, 400)
    mean, share = np.exp(0.8 + 0.4 * data.x), special.expit(0.6 * data.x - 0.4)
    return data.assign(
        counts=rng.negative_binomial(3, 3 / (3 + mean)) * (rng.random(400) < 0.85),
        binary=(rng.random(400) < share).astype(int),
        successes=rng.binomial(data.n + 3, share),
        trials=data.n + 3,
        share=rng.beta(8 * share, 8 * (1 - share)),
        grade=np.digitize(data.x + rng.logistic(size=400), [-0.5, 0.5, 2]),
        level=mean + rng.normal(size=400),
    )


def design(data):
    return sm.add_constant(data[["x"]])


def assert_same(fit, other, order=slice(None), logged=0):
    """The last `logged` of the other's parameters are ours before taking logs."""
    values, errors = (np.ravel(own, order="F").copy() for own in (other.params, other.bse))
    if logged:
        values[-1], errors[-1] = np.log(values[-1]), errors[-1] / values[-1]
    np.testing.assert_allclose(fit.llf, other.llf, rtol=1e-9)
    np.testing.assert_allclose(fit.params, values[order], rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(fit.bse, errors[order], rtol=1e-4)


def test_regress(data):
    fit, other = lc.fit("level ~ x", data), sm.OLS(data.level, design(data)).fit()
    np.testing.assert_allclose(fit.params, [*other.params, other.ssr / 400])
    np.testing.assert_allclose(fit.bse[:2], other.bse * np.sqrt(398 / 400))


@pytest.mark.parametrize("link", LINKS)
def test_binary_and_binomial(data, link):
    family = sm.families.Binomial(LINKS[link])
    other = sm.GLM(data.binary, design(data), family, offset=data.off).fit(**NEWTON)
    assert_same(lc.fit(f"binary ~ x, family={link}, offset=off", data), other)
    both = np.column_stack([data.successes, data.trials - data.successes])
    fit = lc.fit(f"successes ~ x, family=binomial, link={link}, trials=trials", data)
    assert_same(fit, sm.GLM(both, design(data), family).fit(**NEWTON))


@pytest.mark.parametrize("link", LINKS)
def test_beta(data, link):
    fit = lc.fit(f"share ~ x, family=betareg, link={link}", data)
    assert_same(fit, BetaModel(data.share, design(data), link=LINKS[link]).fit(**NEWTON))


def test_poisson(data):
    other = sm.Poisson(data.counts, design(data), offset=data.off, exposure=data.time)
    fit = lc.fit("counts ~ x, family=poisson, offset=off, exposure=time", data)
    assert_same(fit, other.fit(**NEWTON))


@pytest.mark.parametrize(("dispersion", "power"), [("mean", 2), ("constant", 1)])
def test_negative_binomial(data, dispersion, power):
    other = sm.NegativeBinomialP(data.counts, design(data), p=power, exposure=data.time)
    fit = lc.fit(f"counts ~ x, family=nbreg, dispersion={dispersion}, exposure=time", data)
    assert_same(fit, other.fit([0.6, 0.4, 0.5], **NEWTON), logged=1)


def test_truncated_poisson_and_hurdle(data):
    positive = data[data.counts > 0]
    other = truncated_model.TruncatedLFPoisson(positive.counts, design(positive)).fit(**NEWTON)
    assert_same(lc.fit("counts ~ x, family=tpoisson", positive), other)
    hurdle = lc.fit(
        "counts ~ 0 | C(2)[1], family=pointmass; counts ~ x | C[2], family=tpoisson; C ~ x", data
    )
    gate = sm.Logit(data.counts > 0, design(data)).fit(**NEWTON)
    np.testing.assert_allclose(hurdle.params, [*gate.params, *other.params], rtol=1e-5)
    np.testing.assert_allclose(hurdle.bse, [*gate.bse, *other.bse], rtol=1e-4)
    drawn = hurdle.simulate()
    assert (drawn.counts > 0).equals(drawn.true_C == 2)


def test_zero_inflated_poisson(data):
    formula = "counts ~ x | C(2)[1], family=poisson; counts ~ 0 | C[2], family=pointmass; C ~ z"
    other = count_model.ZeroInflatedPoisson(data.counts, design(data), sm.add_constant(data.z))
    other, fit = other.fit([-1, 0, 0.8, 0.4], **NEWTON), lc.fit(formula, data)
    np.testing.assert_allclose(fit.params, other.params, rtol=1e-5)
    assert_maximum(fit, other.model.loglike)
    np.testing.assert_allclose(fit.predict(kind="mean", over="prior"), other.predict(), rtol=1e-5)
    assert fit.lcmean().frame["estimate"].iloc[1] == 0


@pytest.mark.parametrize("link", LINKS)
def test_ordinal(data, link):
    errors = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}[link]
    model = OrderedModel(data.grade, data[["x"]], offset=data.off, distr=errors)
    fit = lc.fit(f"grade ~ x, family=o{link}, offset=off", data)

    def converted(values):
        return np.hstack([values[:2], np.log(np.diff(values[1:]))])

    assert_maximum(fit, lambda values: model.loglike(converted(values)))
    expected = model.predict(converted(fit.params.to_numpy()))
    np.testing.assert_allclose(fit.predict(kind="mean"), expected)
    np.testing.assert_allclose(fit.lcmean().frame["estimate"], expected.mean(axis=0))
    np.testing.assert_allclose(fit.predict(kind="eta"), fit.params.iloc[0] * data.x + data.off)
    above = (expected * (np.arange(4) > data.grade.to_numpy()[:, None])).sum(axis=1)
    np.testing.assert_allclose(fit.predict(kind="survival"), above, atol=1e-12)


def test_multinomial_logit_with_a_base(data):
    other = sm.MNLogit(data.grade.map({2: 0, 0: 1, 1: 2, 3: 3}), design(data)).fit(**NEWTON)
    fit = lc.fit("grade ~ x, family=mlogit, base=2", data)
    assert_same(fit, other)
    means = fit.predict(kind="mean")[[f"grade={level}" for level in (2, 0, 1, 3)]]
    np.testing.assert_allclose(means, other.predict(), rtol=1e-6)


def test_an_exactly_identified_instrument_gives_two_stage_least_squares(data):
    from statsmodels.sandbox.regression.gmm import IV2SLS

    data = data.assign(w=data.x + data.z, y=2 * data.x + data.z + data.off)
    other = IV2SLS(data.y, sm.add_constant(data.w), design(data)).fit()
    fit, names = lc.fit("y ~ w; w ~ x; y ~~ w", data), ["y~1", "y~w"]
    np.testing.assert_allclose(fit.params[names], other.params, rtol=1e-6)
    np.testing.assert_allclose(fit.bse[names], other.bse * np.sqrt(398 / 400), rtol=1e-5)


@pytest.mark.parametrize("oracle", oracles.ORACLES, ids=lambda oracle: oracle.options)
def test_each_family_maximises_scipys_likelihood(oracle):
    rng = np.random.default_rng(0)
    truth = [oracle.intercepts[1], -0.2, *oracle.auxiliary.values()]
    data = oracle.draw(rng, oracles.predictors(rng, 300), truth)
    fit = lc.fit(f"y ~ x, family={oracle.options}", data)
    assert_maximum(fit, lambda values: np.log(oracle.density(data, values)).sum())


# From survreg(Surv(drvisits + 1, drvisits < 12) ~ chronic, dist=...) in R's survival package, on
# the bundled doctor visits: the log likelihood, the estimates and their standard errors.
SURVREG = {
    "exponential, metric=aft": (
        -11457.524833,
        [1.62617975, 0.25989393],
        [0.024919467, 0.013199417],
    ),
    "weibull, metric=aft": (
        -11447.431354,
        [1.64654137, 0.25444677, -0.05589105],
        [0.024044007, 0.012568241, 0.012232111],
    ),
    "lognormal": (
        -10993.064401,
        [1.19699237, 0.25010249, -0.01847568],
        [0.022689606, 0.011254918, 0.011848864],
    ),
    "loglogistic": (
        -10996.519809,
        [1.16697147, 0.25680733, -0.56241027],
        [0.022896919, 0.011370360, 0.013421430],
    ),
}


@pytest.mark.parametrize("family", SURVREG)
def test_durations_equal_r(family):
    data = lc.datasets.load("doctor_visits")
    data = data.assign(t=data.drvisits + 1, seen=data.drvisits < 12)
    fit = lc.fit(f"t ~ chronic, family={family}, event=seen", data)
    llf, values, errors = SURVREG[family]
    signs = [1, 1, -1 if "weibull" in family else 1][: len(values)]  # ln_p is minus R's log scale
    assert fit.llf == pytest.approx(llf, abs=1e-5)
    np.testing.assert_allclose(fit.params * signs, values, atol=1e-7)
    np.testing.assert_allclose(fit.bse, errors, atol=1e-8)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("cuts", [[0.0], [-1.0, 0.0, 1.2]], ids=["binary", "ordinal"])
def test_mixtures_of_responses_with_levels(link, cuts):
    """One such response hardly identifies a mixture, so a Gaussian one goes with it."""
    rng, rows = np.random.default_rng(0), 500
    x, second = rng.normal(1, 1, rows), rng.random(rows) < 0.35
    ordinal = len(cuts) > 1

    def shares(slope, *rest):
        below = CDFS[link](np.array(rest)[:, None] - slope * x)
        if not ordinal:
            below = 1 - CDFS[link](rest[0] + slope * x)[None]
        return np.diff(below, axis=0, prepend=0, append=1)

    cumulative = np.where(second, shares(-0.5, *cuts), shares(0.5, *cuts)).cumsum(axis=0)
    y, v = (rng.random(rows) > cumulative).sum(axis=0), 3 * second + rng.normal(size=rows)
    truth = {"C~1[2]": special.logit(0.35), "var(v)[1]": 1}
    for k, slope in ((1, 0.5), (2, -0.5)):
        rest = [f"cut(y,{at})" for at in (1, 2, 3)] if ordinal else ["y~1"]
        own = zip(["v~1", "y~x", *rest], [3 * k - 3, slope, *cuts], strict=True)
        truth |= {f"{name}[{k}]": value for name, value in own}
    formula = f"y ~ x | C(2), family={'o' * ordinal}{link}; v ~ 1"
    fit = lc.fit(formula, pd.DataFrame({"x": x, "y": y, "v": v}))

    def loglike(values):
        parts = [
            shares(*own[1:])[y, np.arange(rows)] * stats.norm.pdf(v, own[0], values[1] ** 0.5)
            for own in values[2:].reshape(2, -1)
        ]
        return np.log(special.softmax([0, values[0]]) @ parts).sum()

    assert_recovered(fit, truth)
    assert_maximum(fit, loglike, truth)
    drawn = lc.simulate(formula, truth, data=pd.DataFrame({"x": np.tile(x, 4)}))
    assert_recovered(lc.fit(formula, drawn, start=truth), truth)


def test_a_mixture_of_multinomial_logits():
    formula = "y ~ x | C(2), family=mlogit, levels=[a, b, c]; v ~ 1"
    truth = {"C~1[2]": -0.5, "var(v)[1]": 1}
    for k, values in ((1, [0, 0.5, 1, -0.5, 0]), (2, [3, 0, -1, 1, 0.5])):
        names = ["v~1", "y=b~1", "y=b~x", "y=c~1", "y=c~x"]
        truth |= {f"{name}[{k}]": value for name, value in zip(names, values, strict=True)}
    x = np.random.default_rng(0).normal(size=700)
    data = lc.simulate(formula, truth, data=pd.DataFrame({"x": x}))
    fit = lc.fit(formula, data)

    def loglike(values):
        parts = [
            special.softmax([0 * x, b + bx * x, c + cx * x], axis=0)[data.y.cat.codes, data.index]
            * stats.norm.pdf(data.v, mean, values[1] ** 0.5)
            for mean, b, bx, c, cx in values[2:].reshape(2, -1)
        ]
        return np.log(special.softmax([0, values[0]]) @ parts).sum()

    assert_recovered(fit, truth)
    assert_maximum(fit, loglike, truth)


def test_a_cure_model_with_late_entry():
    rng, rows = np.random.default_rng(0), 600
    data = oracles.predictors(rng, rows)
    formula = (
        "t ~ x | C(2)[1], family=exponential, event=died, entry=entry;"
        "t ~ 0 | C[2], family=pointmass"
    )
    truth = {"C~1[2]": -0.8, "t~1[1]": -0.3, "t~x[1]": 0.5}
    data = lc.simulate(formula, truth, data=data.assign(t=rng.uniform(1, 9, rows), died=0))
    fit = lc.fit(formula, data)

    def loglike(values):
        cured, rate = special.expit(values[0]), np.exp(values[1] + values[2] * data.x)
        at_risk = rate**data.died * np.exp(-rate * (data.t - data.entry))
        return np.log((1 - cured) * at_risk + cured * (1 - data.died)).sum()

    assert_recovered(fit, truth)
    assert_maximum(fit, loglike)
    new = pd.DataFrame({"x": [0.0, 0.0], "t": [1.0, 1e3]})
    cured, rate = special.expit(fit.params.iloc[0]), np.exp(fit.params.iloc[1])
    expected = [cured + (1 - cured) * np.exp(-rate), cured]
    np.testing.assert_allclose(fit.predict(new, "survival", over="prior"), expected)
    assert fit.lcmean().frame["estimate"].iloc[1] == np.inf
    assert fit.simulate().query("true_C == 2")["died"].eq(0).all()
    with pytest.raises(lc.LcapyError, match="end of follow-up"):
        lc.simulate(formula, truth, data=data[["x", "entry"]])
