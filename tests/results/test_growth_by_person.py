import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lcapy as lc
from tests.printed import aligned, assert_printed
from tests.results.longitudinal_oracle import covariance, slopes

MODEL = "score ~ time | C(2); C ~ support"


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_mplus_growth_classes(mplus, classes):
    wide, published = mplus.data("symptoms_lcga"), mplus["symptoms_lcga"]["published"]
    published = published[f"K={classes}"]
    data = pd.wide_to_long(wide.reset_index(), "sx", "index", "t", sep="_").reset_index()
    fit = lc.fit("sx ~ t + I(t**2) + I(t**3)", data, classes=classes, id="index", vce="robust")
    fit = aligned(fit, published["class_shares"])
    assert (fit.nobs, fit.n_params) == (published["n"], published["n_params"])
    for ours, key in ((fit.llf, "loglik"), (fit.bic, "bic"), (fit.entropy, "entropy")):
        assert_printed(ours, f"{published[key]:.3f}", 0)
    assert fit.classification().frame["modal_count"].tolist() == published["modal_counts"]
    errors = fit.bse * np.sqrt(1 - 1 / fit.nobs)
    for k in range(1, classes + 1):
        for name, key in ((f"sx~1[{k}]", "I"), (f"sx~t[{k}]", "S")):
            expected = published["parameters"][f"c{k}|Means|{key}"]
            assert [fit.params[name], errors[name]] == pytest.approx(expected, abs=1.5e-3)


# Each family's sampler and log density, given the linear predictor and an auxiliary parameter.
FAMILIES = {
    "gaussian": lambda eta, var: stats.norm(eta, np.sqrt(var)),
    "poisson": lambda eta, _: stats.poisson(np.exp(eta)),
    "probit": lambda eta, _: stats.bernoulli(special.ndtr(eta)),
    "nbreg": lambda eta, a: stats.nbinom(np.exp(-a), special.expit(-eta - a)),
    "weibull": lambda eta, p: stats.weibull_min(np.exp(p), scale=np.exp(-eta / np.exp(p))),
}


def panel(family):
    """150 people with 1 to 7 rows each, shuffled, with some responses missing."""
    rng = np.random.default_rng(3)
    person = np.repeat(np.arange(150), rng.integers(1, 8, 150))
    z, t = rng.normal(size=150), rng.normal(size=len(person))
    second = (rng.random(150) < special.expit(z - 0.5))[person]
    y = FAMILIES[family](np.where(second, 1.3 + 0.6 * t, -0.5 - 0.3 * t), 0.3).rvs(random_state=rng)
    data = pd.DataFrame({"person": person, "z": z[person], "t": t, "y": y.astype(float)})
    data.loc[data.duplicated("person") & (rng.random(len(data)) < 0.1), "y"] = np.nan
    return data.sample(frac=1, random_state=0)


def brute_force(fit, data, family):
    """A function from the parameters to log P(person's rows, class), (classes, persons)."""
    data, names = data.dropna(), fit.params.index
    z = data.groupby("person")["z"].first().to_numpy()
    person, t, y = (data[name].to_numpy() for name in ("person", "t", "y"))
    rest = [[n for n in names if "~" not in n and n.endswith(f"[{k}]")] for k in (1, 2)]

    def joint(values):
        b, found = dict(zip(names, values, strict=True)), []
        logit = b["C~1[2]"] + b["C~z[2]"] * z
        for k, sign in ((1, -1), (2, 1)):
            eta = b[f"y~1[{k}]"] + b[f"y~t[{k}]"] * t
            law = FAMILIES[family](eta, sum(b[name] for name in rest[k - 1]))
            logs = law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)
            found.append(special.log_expit(sign * logit) + np.bincount(person, logs))
        return np.array(found)

    return joint


@pytest.mark.parametrize("family", FAMILIES)
def test_any_family_against_a_brute_force_likelihood(family):
    data = panel(family)
    fit = lc.fit(f"y ~ t | C(2), family={family}, equal=none; C ~ z", data, id="person")
    joint, point = brute_force(fit, data, family), fit.params.to_numpy()
    posterior = special.softmax(joint(point), axis=0)
    assert fit.llf == pytest.approx(special.logsumexp(joint(point), axis=0).sum(), abs=1e-8)
    np.testing.assert_allclose(fit.predict(), posterior.T[data["person"]], atol=1e-10)
    expected = covariance(lambda values: np.logaddexp(*joint(values)), point)
    np.testing.assert_allclose(fit.bse, np.sqrt(expected.diagonal()), rtol=1e-4)
    assert fit.nobs == 150
    assert fit.bic == pytest.approx(-2 * fit.llf + len(point) * np.log(150))
    assert fit.entropy == pytest.approx(1 - special.entr(posterior).sum() / (150 * np.log(2)))
    z = data.groupby("person")["z"].first()
    share = special.expit(fit.params["C~1[2]"] + fit.params["C~z[2]"] * z).mean()
    assert fit.lcprob().frame.loc[2, "estimate"] == pytest.approx(share)


def test_weights_and_clusters_against_a_brute_force_sandwich():
    data = panel("poisson").assign(w=lambda d: 1 + d.person % 3, site=lambda d: d.person // 5)
    model = "y ~ t | C(2), family=poisson; C ~ z"
    fit = lc.fit(model, data, id="person", weights="w", cluster="site")
    joint, point = brute_force(fit, data, "poisson"), fit.params.to_numpy()

    def by_person(values):
        return np.logaddexp(*joint(values)) * (1 + np.arange(150) % 3) / 2

    scores = slopes(by_person, point).reshape(30, 5, -1).sum(axis=1)
    bread = covariance(by_person, point)
    assert fit.llf == pytest.approx(by_person(point).sum())
    expected = bread @ scores.T @ scores @ bread * 30 / 29
    np.testing.assert_allclose(fit.bse, np.sqrt(expected.diagonal()), rtol=1e-4)


def test_freq_counts_persons():
    data = lc.datasets.load("growth").assign(n=lambda d: 1 + d.person % 2)
    twice = data[data.n == 2].assign(person=lambda d: -d.person)
    counted = lc.fit(MODEL, data, id="person", freq="n")
    copied = lc.fit(MODEL, pd.concat([data, twice]), id="person")
    assert counted.nobs == copied.nobs == 600
    for table in ("summary", "lcprob", "lcmean", "lcgof"):
        ours, theirs = (getattr(own, table)().frame for own in (counted, copied))
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize("option", ["freq", "weights", "cluster", "group"])
def test_what_belongs_to_a_person_may_not_vary(option):
    data = lc.datasets.load("growth").assign(varying=lambda d: 1 + d.time)
    with pytest.raises(lc.DataError, match="varying"):
        lc.fit(MODEL, data, id="person", **{option: "varying"})


def test_a_membership_predictor_may_not_vary():
    with pytest.raises(lc.DataError, match=r"predictor of C \(time\)"):
        lc.fit("score ~ 1 | C(2); C ~ time", lc.datasets.load("growth"), id="person")


@pytest.mark.parametrize("option", [{"subpop": "kept"}, {"freq": "kept"}, {"missing": "listwise"}])
def test_rows_left_out_do_not_move_a_fitted_persons_class(option):
    data = lc.datasets.load("growth").dropna()
    kept = (data["time"] < 2) & (data["person"] != data["person"].iloc[0])
    other = np.random.default_rng(0).normal(size=len(data))
    data = data.assign(kept=kept.astype(int), other=np.where(kept, other, np.nan))
    fit = lc.fit(f"{MODEL}; other ~ 1", data, id="person", **option)
    alone = lc.fit(f"{MODEL}; other ~ 1", data[kept], id="person")
    expected = alone.predict().groupby(data["person"]).first()
    known = data["person"].isin(expected.index)
    found = fit.predict()
    np.testing.assert_allclose(found[known], expected.loc[data["person"][known]], atol=1e-5)
    np.testing.assert_allclose(found[~known], fit.predict(data[~known]))
    modal = fit.predict(kind="class")[known].groupby(data["person"]).first().value_counts()
    assert modal.sort_index().tolist() == fit.classification().frame["modal_count"].tolist()
