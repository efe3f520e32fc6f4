"""Ordinary flaws in data give the right fit, or a message that names them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lcapy as lc
from tests.awkward.cases import (
    BASE_LLF,
    GAPS_LLF,
    ITEMS,
    MODEL,
    SLOPE_LLF,
    codes,
    load,
    message,
    printed,
    warned,
)


def test_clean_data():
    fit = lc.fit(MODEL, load("base"))
    assert (fit.llf, fit.n_params, fit.bic) == (BASE_LLF, 13, printed(3625.259))
    assert fit.diagnostics == []


def test_missing_answers_keep_their_rows():
    fit = lc.fit(MODEL, load("nan"))
    assert (fit.nobs, fit.llf, codes(fit)) == (500, GAPS_LLF, [])


@pytest.mark.parametrize(("name", "code"), [("m99", -99), ("p99", 99)])
def test_a_missing_code_is_pointed_out_once_for_all_columns(name, code):
    _, text = warned("suspicious_code", MODEL, load(name))
    assert all(repr(item) in text for item in ITEMS)
    assert f"na_values=[{code}]" in text
    assert lc.fit(MODEL, load(name), na_values=[-99, 99]).llf == GAPS_LLF


def test_empty_rows_are_not_counted_and_get_the_prior():
    data = load("allmiss")
    fit = lc.fit(MODEL, data)
    assert (fit.nobs, fit.llf, fit.bic) == (450, printed(-1586.716), printed(3252.852))
    assert "50 have no observed response" in message(fit, "rows_dropped")
    posterior = fit.predict()
    assert posterior.index.equals(data.index)
    empty = posterior[data.isna().all(axis=1)].to_numpy()
    np.testing.assert_allclose(empty, np.tile(fit.lcprob().frame["estimate"], (50, 1)))


def test_an_empty_column_is_named():
    with pytest.raises(lc.DataError, match="'y7' is missing in every row"):
        lc.fit("y1..y7 ~ 1 | C(2)", load("allmisscol"))


def test_a_constant_item_costs_no_parameters():
    fit, text = warned("constant_response", "y1..y7 ~ 1 | C(2)", load("const"))
    assert "'y7'" in text
    assert (fit.n_params, fit.llf) == (13, BASE_LLF)


def test_a_gap_in_the_codes_is_no_level():
    fit = lc.fit(MODEL, load("gap"))
    assert (fit.llf, fit.n_params) == (printed(-1926.384), 15)


def test_fractions_are_not_bernoulli():
    data = load("frac")
    odd = data["y1"][data["y1"] % 1 != 0].iloc[0]
    with pytest.raises(lc.DataError, match=f"'y1'.*{odd}"):
        lc.fit(f"{MODEL}, family=bernoulli", data)


def test_a_predictors_units_do_not_change_its_test():
    plain = lc.fit(f"{MODEL}; C ~ x", load("cov"))
    dollars = lc.fit(f"{MODEL}; C ~ inc", load("income"))
    assert (plain.llf, dollars.llf) == (SLOPE_LLF, SLOPE_LLF)
    assert abs(plain.params["C~x[2]"]) == pytest.approx(1.3757, abs=5e-5)
    assert abs(dollars.params["C~inc[2]"]) == pytest.approx(6.878e-5, abs=5e-9)
    assert dollars.tvalues["C~inc[2]"] == pytest.approx(plain.tvalues["C~x[2]"], rel=1e-7)


def test_rows_without_a_predictor_are_explained():
    fit, text = warned("rows_dropped", f"{MODEL}; C ~ x", load("covmiss"))
    assert (fit.nobs, fit.llf) == (450, printed(-1533.544))
    assert "50 lack 'x'" in text


def test_a_text_predictor_is_dummy_coded():
    assert lc.fit(f"{MODEL}; C ~ gp", load("covstr")).llf == printed(-1729.433)


@pytest.mark.parametrize("square", ["yr2", "I(yr**2)"])
def test_a_year_and_its_square(square):
    fit = lc.fit(f"{MODEL}; C ~ yr + {square}", load("year2"))
    assert fit.llf == printed(-1711.176)
    assert fit.bse.notna().all()


def test_a_collinear_term_is_omitted():
    fit, text = warned("collinear", f"{MODEL}; C ~ x + x2", load("collin"))
    assert "x2" in text
    assert (fit.n_params, fit.llf) == (14, SLOPE_LLF)


def test_several_collinear_terms_are_one_finding():
    _, text = warned("collinear", f"{MODEL}; C ~ x + x2 + one", load("collin").assign(one=1))
    assert "x2, one" in text


def test_separation_has_no_wald_test():
    fit, text = warned("separation", f"{MODEL}; C ~ s", load("sep"))
    assert "s predicts C" in text
    assert np.isnan([fit.bse["C~s[2]"], fit.pvalues["C~s[2]"]]).all()


def test_a_boundary_is_named_and_the_other_errors_treat_it_as_known():
    fit = lc.fit(MODEL, load("bound"))
    assert fit.llf == printed(-1413.019)
    means = fit.lcmean().frame
    edge = means[np.minimum(means["estimate"], 1 - means["estimate"]) < 1e-9]
    assert len(edge) and edge[["std_err", "ci_low", "ci_high"]].isna().all(axis=None)
    zeros = [
        f"P({item}={1 if round(value) else 2})[{number}]"
        for (number, item, _), value in edge["estimate"].items()
    ]
    assert all(name in message(fit, "boundary") for name in zeros)
    fixed = lc.fit(MODEL, load("bound"), constraints=[f"{name} = 0" for name in zeros])
    inside = means.index.difference(edge.index)
    pd.testing.assert_frame_equal(means.loc[inside], fixed.lcmean().frame.loc[inside], rtol=1e-5)


def test_more_parameters_than_cells():
    fit, text = warned("not_identified", "y1..y3 ~ 1 | C(3)", load("negdf"))
    assert "7 of the 11" in text
    assert fit.bse.isna().all()


def test_a_deficient_jacobian_despite_a_degree_of_freedom():
    fit, text = warned("not_identified", "y1..y4 ~ 1 | C(3)", load("ident4"))
    assert fit.llf == printed(-4798.727)
    assert "13 of the 14" in text
    assert fit.lcgof().frame.loc["df", "value"] == 2


def test_sixty_items_have_no_chi_squared_p_value():
    fit = lc.fit("y1..y60 ~ 1 | C(2)", load("items60"))
    assert "sparse_table" in codes(fit)
    assert np.isnan(fit.lcgof().frame.loc["p", "value"])


def test_thousands_of_items_do_not_underflow():
    rng = np.random.default_rng(0)
    second = np.arange(150) >= 90
    answers = rng.random((150, 2500)) < np.where(second, 0.6, 0.4)[:, None]
    data = pd.DataFrame(answers).add_prefix("y")
    fit = lc.fit("y0..y2499 ~ 1 | C(2)", data, starts=8, progress=False)
    known = sum(
        stats.bernoulli.logpmf(own, own.mean(axis=0)).sum() + len(own) * np.log(len(own) / 150)
        for own in (answers[second], answers[~second])
    )
    assert fit.llf == pytest.approx(known, abs=1e-5)
    assert codes(fit) == ["sparse_table"]
    assert np.isnan(fit.lcgof().frame.loc["p", "value"])


@pytest.mark.parametrize(
    ("formula", "change", "options", "words"),
    [
        (MODEL, lambda d: d.assign(w=d["y1"] - 1.5), {"weights": "w"}, "'w' is negative"),
        (MODEL, lambda d: d.assign(w=d["y1"].where(d["y1"] > 1)), {"freq": "w"}, "'w' is missing"),
        (MODEL, lambda d: d.assign(w=0), {"weights": "w"}, "'w' is zero in every row"),
        (MODEL, lambda d: d.assign(w=np.inf), {"freq": "w"}, "'w' holds inf"),
        (MODEL, lambda d: d, {"weights": np.ones(500)}, "name of a column for weights="),
        (MODEL, lambda d: d.iloc[:0], {}, "no rows"),
        (MODEL, lambda d: d.to_numpy(), {}, "pandas or polars"),
        (MODEL, lambda d: pd.concat([d, d["y3"]], axis=1), {}, "2 columns named 'y3'"),
        ("y1..y6 ~ 1 | C(30)", lambda d: d.iloc[:20], {}, "30 classes.*20 case"),
        ("y1 + y2 + Y3 ~ 1 | C(2)", lambda d: d, {}, "Did you mean 'y3'"),
        (f"{MODEL}; C ~ agee", lambda d: d.assign(age=1), {}, "Did you mean 'age'"),
        (f"{MODEL}, family=bernouli", lambda d: d, {}, "Did you mean 'bernoulli'"),
        (f"{MODEL}, famly=logit", lambda d: d, {}, "Did you mean 'family'"),
        (MODEL, lambda d: d, {"missing": "listwize"}, "Did you mean 'listwise'"),
        (MODEL, lambda d: d, {"na_values": {"yy1": 9}}, "Did you mean 'y1'"),
    ],
)
def test_a_mistake_is_named(formula, change, options, words):
    with pytest.raises(lc.LcapyError, match=words):
        lc.fit(formula, change(load("base")), **options)


def test_collapsed_solutions_are_discarded_and_counted():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(0, 1, 200), rng.normal(6, 1, 200), [-3.5] * 12]).round(1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)  # the spare class may be small
        fit = lc.fit("y ~ 1 | C(3), equal=none", pd.DataFrame({"y": values}))
    assert fit.params.filter(like="var").min() > 0.01
    assert "degenerate" not in codes(fit)
    assert f"{fit.run.collapsed} collapsed onto a few values" in " ".join(fit.summary().notes)


def test_only_collapsed_solutions():
    data = pd.DataFrame({"y": np.append(np.random.default_rng(0).normal(5, 1, 100), [0] * 100)})
    fit, text = warned("degenerate", "y ~ 1 | C(2), equal=none", data)
    assert "equal=variances" in text
    assert not fit.converged and fit.bse.isna().all()


def test_a_small_distinct_class_is_kept():
    rng = np.random.default_rng(0)
    values = np.append(rng.normal(0, 1, 485), rng.normal(8, 1, 15))
    fit = lc.fit("y ~ 1 | C(2), equal=none", pd.DataFrame({"y": values}))
    assert fit.lcprob().frame.loc[2, "estimate"] == pytest.approx(0.03, abs=1e-5)
    assert fit.params["y~1[2]"] == pytest.approx(values[485:].mean(), abs=1e-3)


def test_a_class_of_a_few_outliers_warns():
    values = np.append(np.random.default_rng(0).normal(0, 1, 200), [20, 21])
    _, text = warned("small_class", "y ~ 1 | C(2)", pd.DataFrame({"y": values}))
    assert "class 2 of C holds 2.0" in text


def test_polcas_way_of_writing_predictors_is_pointed_out():
    _, text = warned("direct_effects", "y1..y6 ~ x | C(2)", load("cov"))
    assert lc.fit(text.split('"')[1], load("cov")).llf == SLOPE_LLF
    assert codes(lc.fit("y1..y6 ~ x | C(2); C ~ 1", load("cov"))) == []


def test_new_rows_are_matched_by_name_and_stored_levels():
    data = load("gap")
    fit = lc.fit(MODEL, data)
    new = data.loc[(data != 1).sum(axis=1) == 6, ITEMS[::-1]]
    assert len(new)
    pd.testing.assert_frame_equal(fit.predict(new), fit.predict().loc[new.index])
    with pytest.raises(lc.DataError, match="'y2' has '7'"):
        fit.predict(new.assign(y2=7))
