"""With `id`, it does not matter which of a person's rows holds their group or predictors."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lcapy as lc

MODEL = "score ~ time | C(2); C ~ support + site"


@pytest.fixture(scope="module")
def full():
    """Every fifth person has no score at time 0, and theirs is the only site "b"."""
    data = lc.datasets.load("growth").query("person <= 150")
    late = data.person % 5 == 0
    data = data.assign(
        score=data.score.mask(late & (data.time == 0)), site=late.map({True: "b", False: "a"})
    )
    return data.set_axis(data.index // 2)


def at_baseline(data, *names):
    return data.assign(**{name: data[name].where(data.time == 0) for name in names})


@pytest.mark.parametrize("missing", ["available", "listwise"])
@pytest.mark.parametrize("names", [["support"], ["site"], ["sex"], ["support", "site", "sex"]])
def test_values_on_a_row_without_a_response(full, names, missing):
    sparse = at_baseline(full, *names)
    before = sparse.copy()
    expected, fit = (
        lc.fit(MODEL, data, id="person", group="sex", missing=missing) for data in (full, sparse)
    )
    assert fit.llf == pytest.approx(expected.llf)
    pd.testing.assert_series_equal(fit.params, expected.params)
    assert_allclose(fit.predict(), expected.predict(), atol=1e-8)
    pd.testing.assert_frame_equal(sparse, before)


def test_predictors_on_different_rows(full):
    last = full.groupby("person").time.transform("max") == full.time
    sparse = at_baseline(full, "support").assign(site=full.site.where(last))
    expected, fit = (lc.fit(MODEL, data, id="person") for data in (full, sparse))
    pd.testing.assert_series_equal(fit.params, expected.params)


def test_rows_without_a_response_must_agree(full):
    sparse = at_baseline(full, "support")
    other = sparse.query("person == 5 and time == 0").assign(support=9.5)
    with pytest.raises(lc.DataError, match=r"\(support\) varies within a person \(id 5\)"):
        lc.fit(MODEL, pd.concat([sparse, other]), id="person")


@pytest.mark.parametrize("invariant", ["measurement", "none"])
def test_margins_and_predictions_reach_all_of_a_persons_rows(full, invariant):
    last = full.groupby("person").time.transform("max") == full.time
    sparse = at_baseline(full, "sex").assign(support=full.support.where(last))
    expected, fit = (
        lc.fit(
            "score ~ time | C(2); C ~ support", data, id="person", group="sex", invariant=invariant
        )
        for data in (full, sparse)
    )
    assert_allclose(fit.margins().frame, fit.lcprob().frame, atol=1e-8)
    assert_allclose(fit.margins(kind="mean").frame, fit.lcmean().frame, atol=1e-8)
    assert_allclose(fit.margins(dydx=True).frame, expected.margins(dydx=True).frame, atol=1e-6)
    for kind in ("mean", "density"):
        assert_allclose(fit.predict(kind=kind), expected.predict(kind=kind), atol=1e-6)
