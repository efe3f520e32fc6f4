"""With `id`, it does not matter which of a person's rows holds an outcome or a predictor."""

import numpy as np
import pandas as pd
import pytest

import lcapy as lc

MODEL = "score ~ time | C(2)"


@pytest.fixture(scope="module")
def full():
    """Every third person has no score at time 0."""
    data = lc.datasets.load("growth").query("person <= 150")
    data = data.assign(score=data.score.mask((data.person % 3 == 0) & (data.time == 0)))
    return data.set_axis(data.index // 2)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("blank", [np.nan, -99])
def test_values_on_a_row_without_a_response(full, blank, given):
    first = full.time == 0
    sparse = full.assign(support=full.support.where(first, blank), sex=full.sex.where(first))
    expected, fit = (lc.fit(MODEL, own, id="person", na_values=[-99]) for own in (full, sparse))
    options = {"correction": False, "data": sparse if given else None}
    for analysis, formula in (("distal", "support + sex ~ 1"), ("covariates", "support + sex")):
        found = getattr(fit, analysis)(formula, **options)
        assert found.nobs == 150
        wanted = getattr(expected, analysis)(formula, correction=False)
        pd.testing.assert_frame_equal(found.frame, wanted.frame)


def test_rows_outside_the_subpopulation_hold_no_values(full):
    data = full.assign(early=full.time < 3, support=full.support.where(full.time < 3, 7.0))
    fit = lc.fit(MODEL, data, id="person", subpop="early")
    expected = lc.fit(MODEL, data[data.early], id="person")
    np.testing.assert_allclose(
        fit.distal("support ~ 1").frame["estimate"],
        expected.distal("support ~ 1").frame["estimate"],
    )


def test_a_row_without_a_response_must_agree(full):
    data = full.assign(support=full.support.mask(full.score.isna(), 7.0))
    with pytest.raises(lc.DataError, match="'support' varies within a person"):
        lc.fit(MODEL, data, id="person").distal("support ~ 1")
