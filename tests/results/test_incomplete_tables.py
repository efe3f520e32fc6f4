"""Goodness of fit when answers are missing, on simulated data from a model that holds."""

import itertools

import numpy as np
import pandas as pd
import pytest

import lcapy as lc
from lcapy.results import saturated

MODEL = "a + b + c + d + e ~ 1 | C(2)"


def drawn(seed=0, size=3000):
    rng = np.random.default_rng(seed)
    chance = np.where(rng.random(size) < 0.4, 0.8, 0.2)[:, None]
    return pd.DataFrame(1.0 * (rng.random((size, 5)) < chance), columns=list("abcde")), rng


def statistics(data, **keywords):
    return lc.fit(MODEL, data, starts=4, **keywords).lcgof().frame["value"]


def test_pearson_for_one_incomplete_item_has_a_closed_form():
    data, rng = drawn()
    data["b"] = data["b"].mask(rng.random(len(data)) < 0.2 + 0.5 * data["a"])
    # Under independence both models fit a's margin, which leaves b given a where b is answered.
    table = pd.crosstab(data["a"], data["b"]).to_numpy()
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    found = lc.fit("a + b ~ 1", data).lcgof().frame["value"]
    assert found["X2"] == pytest.approx(((table - expected) ** 2 / expected).sum(), rel=1e-4)


def test_both_statistics_average_their_degrees_of_freedom():
    rows = []
    for seed in range(20):
        data, rng = drawn(seed)
        rows.append(statistics(data.mask(rng.random(data.shape) < 0.3)))
    found = pd.DataFrame(rows)
    assert found["p"].notna().all()
    assert found[["G2", "X2"]].mean().tolist() == pytest.approx([20, 20], abs=3)


def skipped(data):
    return data.assign(e=data["e"].where(data["a"] == 1))


def split_forms(data):
    return data.mask(np.arange(5) == (np.arange(len(data)) % 3)[:, None])


@pytest.mark.parametrize("design", [skipped, split_forms])
def test_cells_that_cannot_be_seen_leave_no_p_value(design):
    table = lc.fit(MODEL, design(drawn()[0])).lcgof()
    found = table.frame["value"]
    assert np.isnan(found["p"])
    assert "cannot be seen" in table.notes[0]
    assert found["X2"] == pytest.approx(found["G2"], rel=0.1)


def test_an_item_that_one_group_was_not_asked_leaves_no_p_value():
    data = drawn()[0].assign(g=lambda own: own.index % 2)
    assert np.isfinite(statistics(data, group="g")["p"])
    assert np.isnan(statistics(data.assign(e=data["e"].where(data["g"] == 1)), group="g")["p"])


def test_a_skipped_question_is_no_local_dependence():
    data = skipped(drawn()[0])
    fit = lc.fit(MODEL, data)
    found = fit.residuals()
    assert found.frame["bvr"].max() < 3
    assert "skipped question" in found.notes[0]
    filled = pd.concat([data.assign(e=data["e"].fillna(level)) for level in (0, 1)])
    density = fit.predict(filled, "density", over="prior").to_numpy().reshape(2, -1)
    weights = (density / density.sum(axis=0)).ravel()
    for a, e in itertools.product((0, 1), repeat=2):
        completed = weights @ ((filled["a"] == a) & (filled["e"] == e))
        assert found.cells["observed"]["a", "e", str(a), str(e)] == pytest.approx(completed)


def test_holding_settled_cells_still_reaches_the_same_table(monkeypatch):
    rng = np.random.default_rng(0)
    codes = np.where(rng.random((12, 3000)) < 0.08, -1, rng.integers(2, size=(12, 3000)))
    codes, weights = np.unique(codes, axis=1, return_counts=True)
    quick = saturated.saturate(codes, weights.astype(float), (2,) * 12)
    monkeypatch.setattr(saturated, "_FEW_ENTRIES", 10**9)
    plain = saturated.saturate(codes, weights.astype(float), (2,) * 12)
    assert (quick.counts != plain.counts).any()
    assert weights @ quick.logs == pytest.approx(weights @ plain.logs, abs=1e-6)
    np.testing.assert_allclose(quick.logs, plain.logs, atol=1e-5)
    np.testing.assert_allclose(quick.counts, plain.counts, atol=1e-4)
