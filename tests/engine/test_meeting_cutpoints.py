"""Ordinal regressions in which a class never gives a middle level, so two cutpoints meet."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.miscmodels.ordinal_model import OrderedModel

import lcapy as lc


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_each_class_equals_its_own_regression(link):
    rng = np.random.default_rng(0)
    second, x = np.arange(300) < 100, rng.normal(size=300)
    y = np.digitize(x + rng.logistic(size=300), [-1, 0, 1])
    data = pd.DataFrame({"x": x, "y": np.where(second & (y == 1), 2, y)})
    data["marker"] = 30 * second + rng.normal(size=300)
    fit = lc.fit(f"y ~ x | C(2), family=o{link}; marker ~ 1", data)
    assert [own.code for own in fit.diagnostics] == ["boundary"]
    for number, rows in ((1, data[~second]), (2, data[second])):
        oracle = OrderedModel(rows.y, rows[["x"]], distr=link).fit(method="newton", disp=0)
        assert fit.params[f"y~x[{number}]"] == pytest.approx(oracle.params["x"], rel=1e-5)
        assert fit.bse[f"y~x[{number}]"] == pytest.approx(oracle.bse["x"], rel=1e-3)
    assert fit.params["cut(y,1)[2]"] == pytest.approx(fit.params["cut(y,2)[2]"], abs=1e-7)


@pytest.mark.parametrize("option", ["", ", equal=slopes"])
def test_likert_items_converge_to_one_maximum(option):
    rng = np.random.default_rng(0)
    second, x = rng.random(300) < 0.35, rng.normal(size=300)
    scores = 5 * second + 0.5 * x + rng.logistic(size=(4, 300))
    data = pd.DataFrame(np.digitize(scores, [-1, 0, 0.7, 3, 5]).T, columns=[*"abcd"]).assign(x=x)
    formula = f"a..d ~ x | C(2), family=ologit{option}; C ~ 1"
    one, other = (lc.fit(formula, data, seed=seed) for seed in (0, 1))
    assert one.converged
    assert one.llf == pytest.approx(other.llf, abs=1e-6)
