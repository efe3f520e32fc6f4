import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lcapy as lc
from lcapy.results import replicates


@pytest.fixture(scope="module")
def data():
    """Simulated: within two classes, only a and b, and u and v, depend on each other."""
    rng, size = np.random.default_rng(7), 800
    x = rng.normal(size=size)
    member = rng.random(size) < 1 / (1 + np.exp(-x))
    yes = rng.random((size, 8)) < np.where(member, 0.9, 0.1)[:, None]
    frame = pd.DataFrame(yes.astype(int), columns=list("abcdefhi"))
    frame["b"] = np.where(rng.random(size) < 0.4, frame["a"], frame["b"])
    u, v, z = rng.normal(size=(3, size)) + 2.0 * member
    v += 0.5 * (u - 2.0 * member)
    count = rng.poisson(1 + 3 * member)
    return frame.assign(
        u=u, v=v, z=z, k=count, x=x, g=np.arange(size) % 2, n=1 + np.arange(size) % 3
    )


def test_one_class_gives_the_tests_of_independence(data):
    found = lc.fit("a + c ~ 1", data).residuals().frame.loc["a", "c"]
    table = pd.crosstab(data["a"], data["c"])
    assert found["chi2"] == pytest.approx(stats.chi2_contingency(table, False)[0])
    assert found["G2"] == pytest.approx(stats.chi2_contingency(table, False, "log-likelihood")[0])


@pytest.mark.parametrize(
    ("formula", "keywords", "worst"),
    [
        ("a..i ~ 1 | C(2)", {}, "a ~~ b"),
        ("a..i ~ 1 | C(2); C ~ x", {"group": "g"}, "a ~~ b"),
        ("c + d + e ~ 1 | C(2); u + v + z ~ 1; k ~ 1, family=poisson", {}, "u ~~ v"),
    ],
)
def test_the_statement_frees_the_worst_pair(data, formula, keywords, worst):
    data = data.assign(
        c=data["c"].mask(data.index % 11 == 0), z=data["z"].mask(data.index % 7 == 0)
    )
    before = lc.fit(formula, data, **keywords).residuals().frame
    assert before["statement"].iloc[0] == worst
    assert before["bvr"].iloc[0] > 4
    after = lc.fit(f"{formula}; {worst}", data, **keywords).residuals().frame
    assert worst not in after["statement"].tolist()
    assert after["bvr"].max() < min(before["bvr"].iloc[0], 9)


def test_expected_counts_with_predictors_and_two_latent_variables(data):
    fit = lc.fit(
        "a..c ~ 1 | S(2); d + e + g ~ 1 | T(2); S ~ x; T ~ S", data.assign(g=data["k"] > 2)
    )
    drawn = fit.simulate(data=pd.concat([data[["x"]]] * 200, ignore_index=True))
    expected = fit.residuals().cells.xs(("a", "d"), level=[0, 1])["expected"].to_numpy()
    assert expected == pytest.approx(pd.crosstab(drawn["a"], drawn["d"]).stack() / 200, abs=3)


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
def test_score_statistics_are_chi_squared_under_the_model(data):
    formula = "c + d ~ 1 | C(2); u + z ~ x; k ~ 1, family=poisson; C ~ 1"
    truth = lc.fit(formula, data)
    frames = [
        lc.fit(formula, truth.simulate(seed=seed), start=truth).residuals().frame
        for seed in range(10)
    ]
    scores = pd.concat(frames).query("G2 != G2")["chi2"]
    assert stats.kstest(scores, stats.chi2(1).cdf).pvalue > 0.01


def test_counts_are_copies(data):
    formula = "c + d + e ~ 1 | C(2); u + v ~ 1"
    counted = lc.fit(formula, data, freq="n")
    copied = lc.fit(formula, data.loc[data.index.repeat(data["n"])])
    pd.testing.assert_frame_equal(counted.residuals().frame, copied.residuals().frame)
    pd.testing.assert_frame_equal(counted.classification().frame, copied.classification().frame)


def test_persons_with_several_rows():
    rng, person = np.random.default_rng(2), np.repeat(np.arange(150), 3)
    u, v, z = rng.normal(size=(3, 450)) + 2.0 * (person % 2)
    long = pd.DataFrame({"person": person, "u": u, "v": v + u, "z": z})
    fit = lc.fit("u + v + z ~ 1 | C(2)", long, id="person")
    found = fit.residuals(9).frame
    assert (found.index[0], found["p"].iloc[0]) == (("u", "v"), 0.1)
    assert fit.classification().frame["modal_count"].sum() == 150


def test_bootstrap_agrees_with_chi_squared_where_the_table_is_dense(data):
    fit = lc.fit("a + c + d + e ~ 1 | C(2)", data)
    found = fit.residuals(199)
    assert found.G2_p == pytest.approx(fit.lcgof().frame.at["p", "value"], abs=0.1)
    with joblib.parallel_config(backend="threading"):
        pd.testing.assert_frame_equal(fit.residuals(25).frame, fit.residuals(25, n_jobs=2).frame)


def test_refusals(data):
    with pytest.raises(lc.ModelError, match="weights="):
        lc.fit("a..e ~ 1 | C(2)", data, weights="n").residuals(9)
    with pytest.raises(lc.ModelError, match="two responses"):
        lc.fit("u ~ 1", data).residuals()


def test_classification_by_hand(data):
    fit = lc.fit("a..e ~ 1 | C(2)", data).relabel(["one", "two"])
    posterior, assigned = fit.predict(), fit.predict(kind="class")
    found = fit.classification()
    averages = posterior.groupby(assigned, observed=True).mean().to_numpy()
    assert found.average_posteriors.to_numpy() == pytest.approx(averages)
    share, correct = posterior["two"].mean(), averages[1, 1]
    assert found.frame.at["two", "occ"] == pytest.approx(
        correct / (1 - correct) * (1 - share) / share
    )
    assert found.frame.at["two", "entropy"] == pytest.approx(fit.entropy)


def test_classification_of_groups_with_their_own_classes(data):
    found = lc.fit("a..e ~ 1 | C(2)", data, group="g", invariant="none").classification()
    alone = lc.fit("a..e ~ 1 | C(2)", data[data["g"] == 0]).classification()
    assert sorted(found.frame.loc[0, "occ"]) == pytest.approx(sorted(alone.frame["occ"]), rel=1e-4)


def test_a_mixed_pair_is_freed_by_a_path_with_its_degrees_of_freedom(data):
    level = np.digitize(data["v"], [0, 2])
    formula, data = "c..i + level ~ 1 | C(2); u ~ 1", data.assign(level=level)
    before = lc.fit(formula, data)
    worst = before.residuals().frame.iloc[0]
    assert (worst["statement"], worst["df"]) == ("u ~ C(level)", 2)
    after = lc.fit(f"{formula}; {worst['statement']}, equal=variances + slopes", data)
    assert after.n_params == before.n_params + 2
    assert 2 * (after.llf - before.llf) == pytest.approx(worst["chi2"], rel=0.35)


@pytest.mark.parametrize("extra", ["", "; a ~~ b"])
def test_classes_with_fewer_rows_for_each_person_leave_no_residual(extra):
    rng = np.random.default_rng(0)
    high = rng.random(400) < 0.5
    person = np.arange(400).repeat(np.where(high, rng.integers(1, 5, 400), rng.integers(3, 9, 400)))
    answers = rng.random((len(person), 3)) < np.where(high[person], 0.8, 0.2)[:, None]
    data = pd.DataFrame(1 * answers, columns=list("abc")).assign(person=person)
    fit = lc.fit(f"a + b + c ~ 1 | C(2){extra}", data, id="person")
    found = fit.residuals()
    assert found.frame["chi2"].max() < 3.84
    means = fit.lcmean().frame["estimate"].unstack("class")
    both = fit.predict() @ (means.loc["a", 1] * means.loc["c", 1])
    assert found.cells["expected"]["a", "c", "1", "1"] == pytest.approx(both.sum())


@pytest.mark.parametrize("mediator", ["u", "a"])
def test_null_samples_keep_the_rows_whose_mediator_lacks_its_own_predictor(data, mediator):
    gaps = data.assign(x=data["x"].mask(data["n"] == 1), z=data["z"].mask(data.index % 7 == 0))
    gaps[mediator] = gaps[mediator].mask(gaps.index % 5 == 0)
    fit = lc.fit(f"c + d + e ~ 1 | C(2); {mediator} ~ x; z ~ {mediator}", gaps)
    drawn, given = fit.simulate(), gaps["x"].isna()
    assert drawn[mediator][given].equals(gaps[mediator][given])
    assert not drawn[mediator][~given].equals(gaps[mediator][~given])
    (pool, *_) = replicates.source(fit).pools(1, np.random.default_rng(0))
    sample = pool.sample(0)
    for name, needs in ((mediator, "x"), ("z", mediator)):
        assert sample.weights @ sample.records.observed(name) == len(gaps[[name, needs]].dropna())
