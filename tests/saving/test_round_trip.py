import json
import pickle

import numpy as np
import pandas as pd
import pytest

import lcapy as lc
from tests.saving.models import ITEMS, MODELS, fitted, new_rows, numbers


def reloaded(fit, folder):
    fit.save(folder / "fit.json")
    return lc.load(folder / "fit.json")


def assert_same(copy, fit, rows):
    ours, theirs = numbers(copy, rows), numbers(fit, rows)
    for key, values in theirs.items():
        np.testing.assert_allclose(ours[key], values, rtol=1e-9, atol=1e-12, err_msg=key)
    for table in ("summary", "lcprob", "lcmean", "lcgof", "profile", "classification"):
        assert getattr(copy, table)().to_text(digits=5) == getattr(fit, table)().to_text(digits=5)
    assert copy.diagnostics == fit.diagnostics
    pd.testing.assert_frame_equal(copy.maxima, fit.maxima)
    pd.testing.assert_frame_equal(copy.cov_params(), fit.cov_params())
    pd.testing.assert_frame_equal(copy.lcprob(joint=True).frame, fit.lcprob(joint=True).frame)


def rearranged(fit):
    count = fit.graph.latents[0].classes
    return fit.reorder([*range(2, count + 1), 1], base=2).relabel(list("xyz")[:count])


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_fit_gives_the_same_tables_and_scores(name, tmp_path):
    fit = fitted(name)
    loaded = reloaded(fit, tmp_path)
    assert_same(loaded, fit, new_rows(name))
    assert repr(loaded) == repr(fit)


@pytest.mark.parametrize("name", ["boundary", "free_groups", "growth", "transitions"])
def test_classes_can_be_rearranged_before_or_after_saving(name, tmp_path):
    fit, rows = fitted(name), new_rows(name)
    before = reloaded(rearranged(fit), tmp_path)
    assert_same(before, rearranged(fit), rows)
    assert_same(reloaded(rearranged(before), tmp_path), rearranged(rearranged(fit)), rows)


def test_a_loaded_fit_tests_hypotheses_and_simulates(tmp_path):
    fit = fitted("covariates")
    loaded = reloaded(fit, tmp_path)
    assert repr(loaded.wald_test("C~GPA[2] = 0")) == repr(fit.wald_test("C~GPA[2] = 0"))
    text = "C~1[2] + 2 * C~GPA[2]"
    pd.testing.assert_frame_equal(loaded.lincom(text).frame, fit.lincom(text).frame)
    rows = new_rows("covariates")
    pd.testing.assert_frame_equal(loaded.simulate(data=rows), fit.simulate(data=rows))


def test_transitions_at_given_values_need_no_rows(tmp_path):
    fit = fitted("transitions")
    pd.testing.assert_frame_equal(
        reloaded(fit, tmp_path).transitions(at={"x": 1}).frame, fit.transitions(at={"x": 1}).frame
    )


@pytest.mark.parametrize(
    "terms",
    [
        "C(sex, Treatment('male')):center(`my age`)",
        "C(np.floor(support / 2)) + standardize(age)",
        "np.log(age) + I(age**2 / 100) + {support.clip(0, 1)}",
        "C(age, contr.poly) + cc(support, df=3, constraints='center')",
        "C(sex) + center(C) + scale(`class`)",
        "bs(center(support), knots=[0], degree=2) + poly(`my age`, 2)",
    ],
)
def test_terms_keep_what_they_learnt(terms, tmp_path):
    data = lc.datasets.load("risk")
    data = data.assign(**{"my age": data.age, "C": data.support, "class": data.visits})
    fit, rows = lc.fit(f"wellbeing ~ {terms}", data), data.iloc[[3, 8]]
    scored = reloaded(fit, tmp_path).predict(rows, "mean")
    np.testing.assert_allclose(scored, fit.predict(kind="mean").iloc[[3, 8]], rtol=1e-12)


def test_pasted_commands_keep_their_labels(tmp_path):
    data = lc.datasets.load("risk")
    fit = lc.stata("fmm 2: poisson visits c.age##c.age i.smoke", data, starts=4)
    assert repr(reloaded(fit, tmp_path).summary()) == repr(fit.summary())


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("predict", ()),
        ("residuals", ()),
        ("bootstrap", ()),
        ("invariance", ()),
        ("simulate", ()),
        ("at_maximum", (0,)),
        ("distal", ("dropout ~ 1",)),
    ],
)
def test_what_needs_the_rows_is_refused_by_name(method, arguments, tmp_path):
    with pytest.raises(lc.ModelError, match=f"{method}.* rows"):
        getattr(reloaded(fitted("groups"), tmp_path), method)(*arguments)


def test_the_file_holds_no_rows_or_row_labels(tmp_path):
    data = lc.datasets.load("risk")
    data.loc[7, "support"] = np.nan
    data["who"] = data.index = [f"secret{at}" for at in range(len(data))]
    with pytest.warns(lc.LcapyWarning, match="rows_dropped"):
        fit = lc.fit(
            f"{ITEMS}; wellbeing ~ age; C ~ support", data, id="who", cluster="who", starts=4
        )
    fit.save(tmp_path / "fit.json")
    text = (tmp_path / "fit.json").read_text()

    def longest(value):
        parts = list(value.values()) if isinstance(value, dict) else value
        return max([len(parts), *map(longest, parts)]) if isinstance(parts, list) else 0

    assert "secret" not in text
    assert longest(json.loads(text)) < 100


@pytest.mark.parametrize("name", ["stateful", "growth", "transitions"])
def test_fits_pickle(name, tmp_path):
    fit = fitted(name)
    for own in (fit, reloaded(fit, tmp_path)):
        copy = pickle.loads(pickle.dumps(own))
        assert repr(copy) == repr(fit)
        pd.testing.assert_frame_equal(copy.predict(new_rows(name)), fit.predict(new_rows(name)))


def test_loaded_fits_can_be_compared(tmp_path):
    free, tied = fitted("free_groups"), fitted("free_groups").invariance()["measurement"]
    ours = lc.lrtest(reloaded(free, tmp_path), reloaded(tied, tmp_path))
    assert ours.statistic == pytest.approx(2 * (free.llf - tied.llf))
    assert ours.df == 12


def test_an_equation_without_parameters_keeps_its_own_means(tmp_path):
    data = lc.datasets.load("risk")
    fit = lc.fit("visits ~ 0, family=poisson, offset=support; wellbeing ~ age", data)
    means = reloaded(fit, tmp_path).lcmean().frame["estimate"].tolist()
    assert means == pytest.approx([np.exp(data["support"]).mean(), data["wellbeing"].mean()])
