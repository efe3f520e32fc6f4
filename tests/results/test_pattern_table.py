"""Observed and expected patterns, against sums over rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import lcapy as lc
from lcapy.errors import ModelError

ITEMS = list("abcd")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 600
    d = pd.DataFrame(
        {"x": rng.normal(size=n), "g": rng.integers(0, 2, n), "w": rng.integers(1, 4, n)}
    )
    high = rng.random(n) < expit(d.x + d.g)
    for item in ITEMS:
        d[item] = 1.0 * (rng.random(n) < 0.2 + 0.6 * high)
    d.loc[:29, "a"] = np.nan
    return d


@pytest.mark.parametrize(
    ("more", "keywords"),
    [
        ("", {"freq": "w"}),
        ("; C ~ x", {"weights": "w"}),
        ("; C ~ x; b ~ x", {}),
        ("; C ~ x", {"group": "g"}),
        ("; b ~ x", {"group": "g", "invariant": "none"}),
    ],
)
def test_expected_counts_are_sums_over_complete_rows(data, more, keywords):
    fit = lc.fit(f"a + b + c + d ~ 1 | C(2){more}", data, **keywords)
    table, rows = fit.patterns(), data.dropna()
    weights = rows.w if "w" in keywords.values() else pd.Series(1, rows.index)
    weights = weights / (data.w.mean() if "weights" in keywords else 1)
    for key, found in table.frame.iloc[::3].iterrows():
        pattern = dict(zip(ITEMS, key[-4:], strict=True))
        own = weights * (rows.g == key[0]) if "group" in keywords else weights
        density = fit.predict(rows.assign(**pattern), "density", over="prior")
        assert found["expected"] == pytest.approx(own @ density)
        assert found["observed"] == pytest.approx(own @ (rows[ITEMS] == list(key[-4:])).all(axis=1))
    assert "with a missing item" in str(table)


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("x ~ 1", {}, "categorical items"),
        ("b ~ c; c ~ 1", {}, "here c"),
        ("b ~ 1", {"id": "w"}, "id="),
    ],
)
def test_refusals(data, formula, keywords, message):
    with pytest.raises(ModelError, match=message):
        lc.fit(formula, data, **keywords).patterns()
