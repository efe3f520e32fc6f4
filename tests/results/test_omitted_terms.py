"""Predictions that depend on a term that was omitted as collinear are withheld."""

import warnings

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lcapy as lc
from tests.inference.samples import survey

REGIONS = ["east", "north", "south"]


def fitted(formula, data, **options):
    with pytest.warns(lc.LcapyWarning, match="collinear"):
        return lc.fit(formula, data, **options)


def withheld(table):
    blank = table.frame["estimate"].isna().tolist()
    assert [table.remarks.get(at) == "(not identified)" for at in range(len(blank))] == blank
    assert any("omitted as collinear" in note for note in table.notes) == any(blank)
    return blank


@pytest.mark.parametrize("joined", ["", "; score ~~ time"])
@pytest.mark.parametrize("gone", REGIONS)
def test_a_level_that_a_response_lacks_has_no_margin(gone, joined, tmp_path):
    data = survey().assign(score=lambda d: d.score.mask(d.region == gone))
    fit = fitted("score + time ~ x + region" + joined, data)
    expected = [own == gone for own in REGIONS]
    assert withheld(fit.margins({"region": REGIONS}, response="score")) == expected
    assert not any(withheld(fit.margins({"region": REGIONS}, response="time")))
    effects = fit.margins(dydx="region", response="score")
    assert withheld(effects) == [expected[0] or own for own in expected[1:]]
    fit.save(tmp_path / "fit.json")
    at = {"region": REGIONS, "x": 0}
    assert withheld(lc.load(tmp_path / "fit.json").margins(at, response="score")) == expected
    # Least squares goes through the mean of the rows that it was fitted to.
    means = [data.score.mean(), data.time.mean()]
    assert_allclose(fit.lcmean().frame["estimate"], means, rtol=1e-7)
    assert_allclose(fit.margins().frame["estimate"], means, rtol=1e-7)
    slope = smf.ols("score ~ x + region", data.dropna()).fit().params["x"]
    if not joined:
        assert_allclose(fit.margins(dydx="x", response="score").frame["estimate"], slope)


@pytest.mark.parametrize("family", ["poisson", "ologit", "mlogit"])
def test_a_level_that_a_group_lacks_has_no_margin_there(family):
    data, model = survey().query("female == 0 or region != 'south'"), f"n ~ region, family={family}"
    table = fitted(model, data, group="female", invariant="none").margins({"region": REGIONS})
    assert withheld(table) == [key[:2] == ("south", 1) for key in table.frame.index]
    alone = lc.fit(model, data.query("female == 1")).margins({"region": REGIONS[:2]})
    found = table.frame.xs(1, level=1).dropna(subset="estimate")
    assert_allclose(found[["estimate", "std_err"]], alone.frame[["estimate", "std_err"]], rtol=1e-6)


def test_an_empty_cell_withholds_the_class_probabilities_that_average_over_it():
    data = survey().query("female == 0 or region != 'south'")
    fit = fitted("y1..y5 ~ 1 | C(2); C ~ region * female", data)
    assert withheld(fit.margins({"region": REGIONS})) == [False] * 4 + [True] * 2
    assert not any(withheld(fit.margins({"region": REGIONS, "female": 0})))
    assert all(withheld(fit.margins(dydx="female")))
    assert_allclose(fit.margins().frame["estimate"], fit.lcprob().frame["estimate"])


def test_an_empty_cell_has_no_transitions():
    data = survey().query("female == 0 or region != 'south'")
    rng = np.random.default_rng(0)
    later = rng.random(len(data)) < 0.3 + 0.4 * data.y1
    data = data.assign(**{z: 1 * (rng.random(len(data)) < 0.1 + 0.8 * later) for z in "abc"})
    fit = fitted("y1..y3 ~ 1 | A(2); a + b + c ~ 1 | B(2); B ~ A + region * female", data)
    assert all(withheld(fit.transitions(at={"region": "south", "female": 1})))
    assert all(withheld(fit.transitions(at={"region": "south"})))
    assert not any(withheld(fit.transitions(at={"region": "north"})))


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_predictors_that_move_together_have_no_effects_of_their_own(kind):
    data = survey().assign(twice=lambda d: (2 * d.x + 1).astype(kind))
    fit = fitted("score ~ x + twice + income", data)
    assert withheld(fit.margins(dydx=["x", "twice", "income"])) == [True, True, False]
    assert withheld(fit.margins({"x": 100, "twice": [201, 202]})) == [False, True]


def test_predict_warns_only_of_the_rows_that_use_an_omitted_term():
    data = survey().assign(score=lambda d: d.score.mask(d.region == "south"))
    fit = fitted("y1..y5 ~ 1 | C(2); score ~ region", data)
    count = (data.region == "south").sum()
    for rows, kind in ((None, "mean"), (survey(), "posterior")):
        with pytest.warns(lc.LcapyWarning, match=f"collinear: {count} row"):
            fit.predict(rows, kind=kind)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit.predict()
        fit.predict(kind="mean", response="y1")
        fit.predict(data.dropna(), kind="mean")


def test_simulate_warns_only_of_the_draws_that_use_an_omitted_term():
    data = survey().assign(score=lambda d: d.score.mask(d.region == "south"))
    fit = fitted("y1..y5 ~ 1 | C(2); score ~ region", data)
    with pytest.warns(lc.LcapyWarning, match=f"collinear: {data.score.isna().sum()} row"):
        fit.simulate(data=data[["region"]])
    with pytest.warns(lc.LcapyWarning, match="Their draws take the omitted"):
        fit.simulate(50)
    cell = fitted("y1..y5 ~ 1 | C(2); C ~ region * female", data.query("female or score == score"))
    with pytest.warns(lc.LcapyWarning, match="Their draws take the omitted"):
        cell.simulate(data=data)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit.simulate()
        fit.simulate(data=data.dropna())
        cell.simulate(200)


def test_a_redundant_dummy_does_not_withhold_a_trend_beyond_the_data():
    data = survey().assign(year=lambda d: 2000 + d.psu / 2)
    data = data.assign(**{own: 1 * (data.region == own) for own in REGIONS})
    model, at = "score ~ year + I(year**2) + I(year**3) + east + north", {"year": [1950, 2030]}
    found = fitted(model + " + south", data).margins(at).frame
    assert_allclose(found, lc.fit(model, data).margins(at).frame, rtol=1e-6)


def test_rows_count_once_at_gives_them_a_prediction():
    data = survey().assign(x=lambda d: d.x + 3 * (d.region == "south"))
    data = data.assign(score=data.score.mask(data.region == "south"))
    fit = fitted("y1 ~ 1; score ~ x * region", data)
    ols = smf.ols("score ~ x * region", data.dropna()).fit()
    east, north = (ols.predict(data.assign(region=own)).mean() for own in REGIONS[:2])
    for request, expected in [
        ({"at": {"region": "east"}}, east),
        ({"dydx": "region"}, north - east),
        ({"at": {"x": 1}}, ols.predict(data.dropna().assign(x=1)).mean()),
    ]:
        assert_allclose(fit.margins(**request, response="score").frame.iloc[0, 0], expected)


def test_tables_say_that_averages_leave_rows_out():
    data = survey().assign(score=lambda d: d.score.mask(d.region == "south"))
    fit, plain = (
        fitted("y1..y5 ~ 1 | C(2); score ~ region", data),
        lc.fit("y1..y5 ~ 1 | C(2)", data),
    )
    with pytest.warns(lc.LcapyWarning, match="collinear"):
        distal = plain.distal("score ~ region")
    for table in (fit.lcmean(), fit.profile(), fit.margins(kind="mean"), distal):
        assert any("averages for score leave out" in note for note in table.notes)
    assert not fit.margins(kind="mean", response="y1").notes


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
@pytest.mark.parametrize("lacking", ["score", "x"])
def test_a_group_without_any_prediction_has_no_mean(lacking):
    data = survey().assign(south=lambda d: 1 * (d.region == "south"))
    data[lacking] = data[lacking].mask(data.south == 1)
    fit = lc.fit("y1..y5 ~ 1 | C(2); score ~ region + x", data, group="south")
    effects = fit.margins(kind="mean", response="score", dydx="x")
    for table in (fit.lcmean(), fit.margins(kind="mean"), effects):
        blank = [key[-4] == 1 and key[-2] == "score" for key in table.frame.index]
        assert table.frame["estimate"].isna().tolist() == blank
        assert table.remarks == dict.fromkeys(np.flatnonzero(blank), "(not identified)")
    assert not fit.profile().flags
    assert_allclose(effects.frame.iloc[:2, 0], fit.params[["score~x[1]", "score~x[2]"]])
