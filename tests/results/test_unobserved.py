"""Simulated skip patterns: one class is never asked the item q."""

import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import lcapy as lc

ITEMS = "y0..y5 ~ 1 | C(2)"
MODEL = f"{ITEMS}; q ~ 1"


@pytest.fixture(scope="module")
def data():
    rng, member = np.random.default_rng(1), np.repeat([0, 1], [400, 200])
    answers = rng.random((600, 6)) < np.where(member, 0.96, 0.04)[:, None]
    frame = pd.DataFrame(answers.astype(int), columns=[f"y{j}" for j in range(6)])
    asked = np.where(member, np.nan, 1)
    return frame.assign(
        q=asked * rng.binomial(1, 0.4, 600),
        three=asked * rng.integers(3, size=600),
        x=rng.normal(member),
        sex=np.arange(600) % 2,
        member=member,
    )


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)
        return function(*arguments, **options)


def fitted(*arguments, **options):
    return quietly(lc.fit, *arguments, **options)


def withheld(fit):
    return fit.params.index[fit.estimates.status == "not identified"].tolist()


def said(result):
    return " ".join(own.message for own in result.diagnostics if own.warns)


@pytest.mark.parametrize("vce", ["oim", "robust"])
def test_the_unasked_class_is_not_identified_and_the_other_keeps_its_error(data, vce):
    fit = fitted(MODEL, data, vce=vce)
    assert withheld(fit) == ["q~1[2]"]
    assert "say nothing about q~1[2]" in said(fit)
    assert not any("P(q=" in own.message for own in fit.diagnostics)
    assert "(not identified)" in repr(fit.lcmean())
    assert fit.profile().frame.isna().stack().loc[lambda own: own].index.tolist() == [("q", 1, 2)]
    share = data["q"].mean()
    asked = fit.lcmean().frame.loc[(1, "q", 1)]
    assert asked["estimate"] == pytest.approx(share, abs=1e-3)
    assert asked["std_err"] == pytest.approx(np.sqrt(share * (1 - share) / 400), rel=0.01)
    assert "not identified" in fit.wald_test("P(q=1)[1] = P(q=1)[2]").reason
    assert fit.lincom("P(q=1)[1] - P(q=1)[2]").frame["std_err"].isna().all()


@pytest.mark.parametrize(
    ("equation", "names"),
    [
        ("three ~ 1", ["three=1~1[2]", "three=2~1[2]"]),
        ("three ~ 1, family=ologit", ["cut(three,1)[2]", "cut(three,2)[2]"]),
        ("three ~ 1, family=poisson", ["three~1[2]"]),
        ("three ~ 1, family=gaussian", ["three~1[2]"]),
        ("q ~ x", ["q~1[2]", "q~x[2]"]),
        ("q ~ x, equal=slopes", ["q~1[2]"]),
    ],
)
def test_every_kind_of_response(data, equation, names):
    fit = fitted(f"{ITEMS}; {equation}", data)
    assert withheld(fit) == names
    assert "separation" not in [own.code for own in fit.diagnostics]


@pytest.mark.parametrize(
    ("equation", "shared", "name"),
    [
        ("three ~ x, family=gaussian", "slopes + variances", "three~1[2]"),
        ("three ~ x, family=gaussian", "intercepts + variances", "three~x[2]"),
        ("three ~ x, family=poisson", "slopes", "three~1[2]"),
        ("three + x ~ 1, family=gaussian, covariance=unstructured", "", "three~1[2]"),
    ],
)
def test_what_the_class_shares_with_another_keeps_its_error(data, equation, shared, name):
    fit = fitted(f"{ITEMS}; {equation}" + f", equal={shared}" * bool(shared), data)
    assert withheld(fit) == [name]
    alone = lc.fit(equation, data.dropna()).bse.filter(regex="^three~")
    np.testing.assert_allclose(fit.bse[alone.index + "[1]"], alone, rtol=0.01)


@pytest.mark.parametrize(
    "equation", ["q ~ x", "three ~ x, family=mlogit", "three ~ x, family=ologit, equal=slopes"]
)
def test_a_prediction_of_exactly_0_or_1_is_not_called_constrained(data, equation):
    fit, name = fitted(f"{ITEMS}; {equation}", data), equation.split()[0]
    assert fit.profile().frame[2][name].isna().all()
    for request in ({"at": {"x": [-9, 0, 9]}}, {"at": {"x": 9}, "dydx": "x"}):
        table = fit.margins(**request, kind="mean", response=name)
        unasked = np.flatnonzero(table.frame.index.get_level_values("class") == 2)
        assert table.remarks == dict.fromkeys(unasked, "(not identified)")
    assert "not identified" in fit.wald_test(f"P({name}=1)[1] = P({name}=1)[2]").reason


def test_figures_leave_it_out(data):
    fit = fitted(f"{ITEMS}; q ~ x", data)
    first, second = (line.get_ydata() for line in fit.plot(ax=Figure().subplots()).lines[:2])
    assert np.isnan(first).sum() == 0
    assert np.isnan(second).tolist() == [False] * 6 + [True]
    first, second = fit.plot("curves", Figure().subplots()).lines[:2]
    assert np.isfinite(first.get_ydata()).all()
    assert np.isnan(second.get_ydata()).all()
    for kind in ("means", "stacked"):
        figure = Figure()
        fit.plot(kind, figure.subplots(), responses="q")
        areas = [bar.get_width() * bar.get_height() for ax in figure.axes for bar in ax.patches]
        assert np.isnan(areas).mean() == 0.5
    with pytest.warns(lc.LcapyWarning, match=r"q~1\[2\]"):
        fit.plot("predictions", Figure().subplots())


def test_predictions_and_draws_that_use_it_warn(data):
    fit, asked = fitted(MODEL, data), data.tail(2).assign(q=[0, 1])
    for call in (lambda: fit.predict(asked), lambda: fit.predict(kind="mean"), fit.simulate):
        with pytest.warns(lc.LcapyWarning, match=r"q~1\[2\]"):
            call()
    assert fit.predict(data.tail(2)).equals(fit.predict().tail(2))
    assert fit.predict(asked, "mean", response="y0").notna().all(axis=None)


@pytest.mark.parametrize("constraint", ["q[1] = q[2]", "P(q=1)[2] = 0.5"])
def test_a_constraint_determines_it(data, constraint):
    assert not said(fitted(MODEL, data, constraints=constraint))


def test_it_warns_once(data):
    with pytest.warns(lc.LcapyWarning, match="say nothing about") as caught:
        lc.fit(MODEL, data)
    assert len(caught) == 1


def test_a_boundary_that_members_support_stays_one(data):
    answered = data["q"].mask((data["member"] == 1) & (data.index % 20 == 0), 0)
    fit = fitted(MODEL, data.assign(q=answered))
    assert not said(fit)
    assert any("P(q=1)[2] = 0" in own.message for own in fit.diagnostics)


@pytest.mark.parametrize("answer", [0, 1])
@pytest.mark.parametrize("equation", ["q ~ x", "q + sex ~ 1; q ~~ sex"])
def test_a_prediction_is_at_a_boundary_at_either_end(data, equation, answer):
    fit = fitted(f"{ITEMS}; {equation}", data.assign(q=data["q"].fillna(answer)))
    for table in (fit.lcmean(), fit.margins(kind="mean"), fit.lincom("P(q=1)[2]")):
        assert list(table.remarks.values()) == ["(boundary)"]
    assert "boundary" in fit.wald_test("P(q=1)[1] = P(q=1)[2]").reason


def test_in_one_group_only(data):
    answered = data["q"].mask((data["member"] == 1) & (data["sex"] == 0), data.index // 2 % 2)
    fit = fitted(MODEL, data.assign(q=answered), group="sex", invariant="none")
    assert withheld(fit) == ["q~1[2,sex=1]"]


def test_a_group_that_was_never_asked_is_refused(data):
    with pytest.raises(lc.LcapyError, match="'q' is never observed in group 1"):
        lc.fit(
            MODEL, data.assign(q=data["q"].mask(data["sex"] == 1)), group="sex", invariant="none"
        )


def test_it_survives_reordering_saving_and_the_bootstrap(data, tmp_path):
    fit = fitted(MODEL, data)
    assert withheld(fit.reorder([2, 1])) == ["q~1[1]"]
    assert "say nothing about q~1[1]" in said(fit.reorder([2, 1]))
    assert withheld(fit.bootstrap(20)) == ["q~1[2]"]
    fit.save(tmp_path / "fit.json")
    assert withheld(lc.load(tmp_path / "fit.json")) == ["q~1[2]"]


def test_the_classes_still_serve_other_analyses(data):
    found = fitted(MODEL, data).distal("x ~ 1").frame
    groups = data.groupby("member")["x"]
    np.testing.assert_allclose(found["estimate"], groups.mean(), atol=0.02)
    np.testing.assert_allclose(found["std_err"], groups.sem(), rtol=0.05)
    table = quietly(lc.select, MODEL, data, [1, 2]).frame
    assert np.isfinite(table.loc[2, "vlmr_p"])


@pytest.mark.parametrize("method", ["bch", "ml", "two-step", "one-step", "modal", "proportional"])
def test_a_distal_outcome_that_a_class_lacks(data, method):
    result = quietly(lc.fit(ITEMS, data).distal, "q ~ 1", method)
    assert "say nothing about q~1[2]" in said(result)
    # To ml, all who answered look alike, so it knows only the two classes' mixture.
    assert result.frame["std_err"].isna().tolist() == [method == "ml", True]
    assert result.tests.frame["p"].isna().all()
    assert "(boundary)" not in repr(result)


def test_figures_and_comparisons_leave_out_an_outcome_that_a_class_lacks(data):
    both = quietly(lc.fit(ITEMS, data).distal, "q ~ 1", ["modal", "two-step"])
    assert both.parts[0].frame.isna().to_numpy().tolist() == [[False, True]] * 2
    for result in (both, both["modal"]):
        heights = np.concatenate(
            [own.get_ydata() for own in result.plot(Figure().subplots()).lines]
        )
        assert np.isnan(heights[1::2]).all()
        assert heights[::2] == pytest.approx(data["q"].mean(), abs=0.01)


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
def test_a_profile_stars_what_is_not_identified(data):
    ridge = lc.fit("y0..y2 ~ 1 | C(3)", data)
    marked = sum(str(own).count("(not identified)") for own in (ridge.lcprob(), ridge.lcmean()))
    assert marked > 3
    assert str(ridge.profile()).count("*") == marked + 1  # and the note's
    assert "*" not in str(lc.fit(MODEL, data).profile())
