"""`predict` and `simulate` with groups, persons, several latent variables and awkward rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lcapy as lc


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(0), 600
    first = np.repeat(rng.random(rows // 3) < 0.35, 3)
    second = rng.random(rows) < np.where(first, 0.7, 0.2)
    x, time = rng.normal(size=rows), rng.uniform(1, 2, rows)
    columns = {
        "who": np.arange(rows) // 3,
        "g": np.where(np.arange(rows) < 300, "north", "south"),
        "kind": rng.choice(["a", "b"], rows),
        "x": x,
        "time": time,
        "w": rng.uniform(0.5, 2, rows),
        "y": 4 * first + x + rng.normal(size=rows),
        "v": 4 * second + rng.normal(size=rows),
        "visits": rng.poisson(time * np.exp(2 * first)),
    }
    return pd.DataFrame(columns, index=rng.integers(0, 50, rows))


def normal(fit, name, rows, group=""):
    """Each class's density, (rows, classes)."""
    value = fit.params.get
    return np.transpose(
        [
            stats.norm.pdf(
                rows[name],
                value(f"{name}~1[{k}{group}]") + value(f"{name}~x[{k}{group}]", 0) * rows.x,
                value(f"var({name})[{k}{group}]") ** 0.5,
            )
            for k in (1, 2)
        ]
    )


def normalized(joint):
    return joint / joint.sum(axis=1, keepdims=True)


def test_each_group_has_its_own_parameters(data):
    fit = lc.fit("y ~ x | C(2)", data, group="g", invariant="none")
    for group, rows in data.groupby("g"):
        density = normal(fit, "y", rows, f",g={group}")
        prior = special.softmax([0, fit.params[f"C~1[2,g={group}]"]])
        np.testing.assert_allclose(fit.predict(rows, "density"), density)
        np.testing.assert_allclose(fit.predict(rows), normalized(density * prior))
    for kind in ("posterior", "class", "prior", "mean", "density", "survival"):
        assert fit.predict(data.assign(g=None), kind).isna().all(axis=None)
    with pytest.raises(lc.LcapyError, match="'east'"):
        fit.predict(data.assign(g="east"))


@pytest.mark.parametrize("tail", ["", "; y ~~ v", "; visits ~ x, family=poisson"])
def test_a_row_alone_gets_what_it_gets_among_the_rest(data, tail):
    data = data.assign(y=data.y.where(np.arange(600) > 1), v=data.v.where(np.arange(600) != 1))
    fit = lc.fit(f"y + v ~ 1 | C(2); C ~ x{tail}", data, group="g", invariant="none")
    for kind in ("posterior", "prior", "mean", "density", "survival"):
        for at in (0, 1, 599):
            alone, together = fit.predict(data.iloc[[at]], kind), fit.predict(kind=kind)
            pd.testing.assert_frame_equal(alone, together.iloc[[at]])
    assert fit.predict(data.assign(x=np.nan), "prior").isna().all(axis=None)


def test_a_persons_rows_share_their_posterior_and_their_drawn_class(data):
    fit, rows = lc.fit("y ~ x | C(2)", data, id="who"), data.sample(200, random_state=0)
    density = pd.DataFrame(normal(fit, "y", rows)).groupby(rows.who.to_numpy()).transform("prod")
    prior = special.softmax([0, fit.params["C~1[2]"]])
    np.testing.assert_allclose(fit.predict(rows), normalized(density.to_numpy() * prior))
    for drawn, persons in ((fit.simulate(), 200), (fit.simulate(350), 350)):
        assert drawn.groupby("who").true_C.nunique().tolist() == [1] * persons


def test_several_latent_variables(data):
    fit = lc.fit("y ~ x | S(2); v ~ 1 | T(2); T ~ S", data)
    value = fit.params
    second = special.expit(value["T~1[2]"] + np.array([0, value["T~S=2[2]"]]))
    prior = special.softmax([0, value["S~1[2]"]])[:, None] * np.transpose([1 - second, second])
    joint = prior * normal(fit, "y", data)[:, :, None] * normal(fit, "v", data)[:, None]
    np.testing.assert_allclose(fit.predict()["S"], normalized(joint.sum(axis=2)))
    np.testing.assert_allclose(fit.predict(latent="T"), normalized(joint.sum(axis=1)))
    np.testing.assert_allclose(fit.predict(kind="density")["T"], normal(fit, "v", data))
    assert (fit.predict(kind="class")["T"] == joint.sum(axis=1).argmax(axis=1) + 1).all()
    means = normalized(joint.sum(axis=1)) @ value[["v~1[1]", "v~1[2]"]]
    np.testing.assert_allclose(fit.predict(kind="mean", over="posterior")["v"], means)
    drawn = fit.simulate(20_000)
    np.testing.assert_allclose(pd.crosstab(drawn.true_S, drawn.true_T) / 20_000, prior, atol=0.012)


def test_one_of_two_correlated_responses_has_its_marginal_density(data):
    fit = lc.fit("y + v ~ x | C(2); y ~~ v", data)
    np.testing.assert_allclose(fit.predict(None, "density", response="v"), normal(fit, "v", data))


def test_reordered_and_relabelled_classes(data):
    fit = lc.fit("y ~ x | C(2); visits ~ 1, family=poisson; C ~ x", data)
    moved = fit.reorder([2, 1]).relabel(["high", "low"])
    for kind in ("posterior", "prior", "density"):
        np.testing.assert_allclose(moved.predict(kind=kind)["high"], fit.predict(kind=kind)[2])
    assert ((moved.predict(kind="class") == "high") == (fit.predict(kind="class") == 2)).all()
    means = moved.simulate().groupby("true_C").y.mean()
    assert means["high"] > means["low"] + 3


@pytest.fixture(scope="module")
def rates(data):
    return lc.fit("visits ~ kind | C(2), family=poisson, exposure=time; C ~ x", data, weights="w")


@pytest.mark.parametrize("kind", ["mean", "eta", "density", "survival", "posterior"])
def test_an_absent_exposure_or_an_unseen_level_is_an_error(data, rates, kind):
    with pytest.raises(lc.LcapyError, match="time"):
        rates.predict(data.drop(columns="time"), kind)
    with pytest.raises(lc.LcapyError, match="'c'"):
        rates.predict(data.assign(kind="c"), kind)


def test_rows_that_lack_a_predictor(data, rates):
    rows = data.iloc[:4].assign(x=[np.nan, 0, 0, 0], kind=["a", None, "a", "a"])
    rows = rows.assign(time=[1, 1, np.nan, 1])
    assert rates.predict(rows)[1].isna().tolist() == [True, False, False, False]
    assert rates.predict(rows, "mean")[1].isna().tolist() == [False, True, True, False]
    assert rates.simulate(data=rows).visits.isna().tolist() == [True, True, True, False]
    assert rates.predict(rows.iloc[:0]).shape == (0, 2)
    with pytest.raises(lc.LcapyError, match="'c'"):
        rates.simulate(data=rows.assign(kind="c"))


def test_weights_enter_class_means_and_resampled_predictors(data):
    data = data.assign(w=np.where(data.x > 0, 9.0, 1.0))
    fit = lc.fit("y ~ x | C(2)", data, weights="w")
    means = np.average(fit.predict(kind="mean"), axis=0, weights=data.w)
    np.testing.assert_allclose(fit.lcmean().frame["estimate"], means)
    assert fit.simulate(20_000).x.mean() == pytest.approx(
        np.average(data.x, weights=data.w), abs=0.03
    )


def test_counted_rows_are_simulated_one_by_one(data):
    data = data.assign(n=np.arange(600) % 3, v=data.v.where(data.x < 1))
    drawn = lc.fit("y + v ~ 1 | C(2)", data, freq="n").simulate()
    assert (len(drawn), drawn.v.isna().sum()) == (600, data.n[data.v.isna()].sum())
    assert drawn.y.is_unique


def test_rows_left_out_of_the_fit_may_lie_outside_the_support(data):
    data = data.assign(positive=data.visits > 0)
    fit = lc.fit("visits ~ 1 | C(2), family=tpoisson", data, subpop="positive")
    outside = ~data.positive.to_numpy()
    np.testing.assert_allclose(fit.predict()[outside], fit.predict(kind="prior")[outside])
    assert fit.predict(kind="density")[1].notna().equals(data.positive)
    with pytest.raises(lc.LcapyError, match="truncation point"):
        fit.predict(data)
