"""`lc.simulate`: data from stated values."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import lcapy as lc

ITEMS = {"P(C=1)": 0.7} | {
    f"P(y{at}=1)[{k}]": share for at in (1, 2, 3) for k, share in ((1, 0.1 * at), (2, 1.0))
}
NORMAL = {"P(C=1)": 0.5, "y~1[1]": 0, "y~1[2]": 3, "var(y)[1]": 4}


def test_items_by_their_probabilities():
    data = lc.simulate("y1..y3 ~ 1", ITEMS, 20_000, classes=2)
    assert data.columns.tolist() == ["y1", "y2", "y3", "true_C"]
    assert (data.true_C == 1).mean() == pytest.approx(0.7, abs=0.012)
    means = data.groupby("true_C").mean()
    np.testing.assert_allclose(means.loc[1], [0.1, 0.2, 0.3], atol=0.015)
    assert (means.loc[2] == 1).all()


def test_the_seed_decides_the_data():
    one, same, other = (lc.simulate("y ~ 1 | C(2)", NORMAL, 5, seed=seed) for seed in (1, 1, 2))
    assert one.equals(same)
    assert not one.equals(other)


def test_draws_are_independent_of_predictors_made_with_the_same_seed():
    rows = pd.DataFrame({"x": np.random.default_rng(0).random(5000)})
    data = lc.simulate("y ~ 1 | C(2)", NORMAL, data=rows, seed=0)
    assert abs(data.x.corr(data.true_C)) < 0.05


def test_a_value_that_is_held_equal_is_stated_once():
    data = lc.simulate("y ~ 1 | C(2)", NORMAL, 20_000)
    np.testing.assert_allclose(data.groupby("true_C").y.var(), 4, rtol=0.06)
    rest = {name: value for name, value in NORMAL.items() if name != "y~1[2]"}
    tied = lc.simulate("y ~ 1 | C(2)", rest, 20_000, constraints="y[2] = y[1] + 3")
    pd.testing.assert_frame_equal(tied, data)


def test_labels_and_cutpoints():
    params = {"P(a=low)": 0.2, "P(a=mid)": 0.3, "P(a=very high)": 0.5}
    data = lc.simulate(
        "a ~ 1; b ~ 1, family=ologit", params | {"cut(b,1)": -1, "cut(b,2)": 1}, 20_000
    )
    shares = data.a.value_counts(normalize=True, sort=False)
    assert shares.to_dict() == pytest.approx({"low": 0.2, "mid": 0.3, "very high": 0.5}, abs=0.012)
    below = [(data.b <= level).mean() for level in (1, 2)]
    np.testing.assert_allclose(below, special.expit([-1, 1]), atol=0.012)


def test_a_fits_parameters_give_what_the_fit_does():
    formula = "drvisits ~ center(age) + C(chronic > 1) | K(2), family=poisson; K ~ age"
    data = lc.datasets.load("doctor_visits").iloc[:500]
    fit, before = lc.fit(formula, data), data.copy()
    pd.testing.assert_frame_equal(
        lc.simulate(formula, fit.params, data=data), fit.simulate(data=data)
    )
    pd.testing.assert_frame_equal(data, before)


def test_persons_groups_and_transitions():
    rows = pd.DataFrame({"who": np.arange(12_000) // 2, "g": np.arange(12_000) // 6000})
    params = {"P(S=1)[g=0]": 0.2, "P(S=1)[g=1]": 0.6, "P(a=1)[1]": 0, "P(a=1)[2]": 1}
    params |= {f"P(T=1|S={k})[g={g}]": share for g in (0, 1) for k, share in ((1, 0.9), (2, 0.3))}
    formula = "a ~ 1 | S(2); b ~ 1 | T(2), family=logit; T ~ S"
    data = lc.simulate(
        formula, params, data=rows, id="who", group="g", invariant="measurement + waves"
    )
    assert (data.groupby("who")[["true_S", "true_T"]].nunique() == 1).all(axis=None)
    assert data.b.equals(data.true_T - 1)
    np.testing.assert_allclose(data.groupby("g").a.mean(), [0.8, 0.4], atol=0.03)
    np.testing.assert_allclose(data.groupby("a").b.mean(), [0.1, 0.7], atol=0.03)


def test_one_row():
    assert len(lc.simulate("y1..y3 ~ 1 | C(2)", ITEMS, 1)) == 1


PAIR = {"a~1": 0, "b~1": 0, "var(a)": 1, "var(b)": 1}


@pytest.mark.parametrize(
    ("formula", "params", "message"),
    [
        ("y ~ 1 | C(2), equal=none", NORMAL, r"no value for var\(y\)\[2\]\.$"),
        ("y ~ 1 | C(3)", NORMAL, r"no value for P\(C=2\), P\(C=3\), y~1\[3\]\.$"),
        ("y ~ x", {"y~1": 0, "var(y)": 1}, r"no value for y~x\.$"),
        ("y ~ x", {"y~x": 0, "var(y)": 1}, r"no value for y~1\.$"),
        ("y ~ 1", {"y~1": 0}, "Nothing says what values 'y' takes"),
        ("y ~ 1 | C(2)", NORMAL | {"var(y)[2]": 1}, "equal=none"),
        ("y ~ 1 | C(2)", NORMAL | {"y~z[2]": 1}, "no parameter"),
        ("y ~ 1 | C(2)", NORMAL | {"var(y)[1]": -1}, "must be positive"),
        ("y ~ 1 | C(2)", NORMAL | {"P(C=1)": 1.5}, "no probability"),
        ("y ~ 1 | C(2)", NORMAL | {"y~1[1]": np.nan}, "finite number"),
        ("y ~ 1 | C(2)", [1, 2], "values by name"),
        ("y ~ 1", {"P(y=1)": 0.2, "P(y=2)": 0.3}, "sum to 1"),
        ("y ~ 1, family=ologit", {"cut(y,1)": 1, "cut(y,2)": 0}, "below the cutpoint"),
        ("a + b ~ 1; a ~~ b", PAIR | {"cov(a,b)": 2}, "positive definite"),
        ("a ~ 1; b ~ center(a)", PAIR, "learns a transformation"),
        ("y ~ one", {"y~1": 0, "y~one": 1, "var(y)": 1}, "must vary"),
        ("y ~ absent", {"var(y)": 1}, "absent"),
        ("y ~ 1, family=poisson", {"y~1": 60}, "log scale"),
        ("a..b ~ 1", PAIR, "numbered run"),
    ],
)
def test_what_is_left_out_or_impossible_is_named(formula, params, message):
    with pytest.raises(lc.LcapyError, match=message):
        lc.simulate(formula, params, data=pd.DataFrame({"x": np.arange(50.0), "one": 1}))
