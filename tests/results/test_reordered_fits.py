"""A reordered fit is the same fit, also where the model tells its simulated classes apart."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lcapy as lc

INFLATED = "n ~ 0 | C(3)[1], family=pointmass; n ~ 1 | C[2,3], family=poisson; u ~ 1"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    member = rng.choice(3, 400, p=[0.2, 0.5, 0.3])
    columns = {"n": rng.poisson(4 * member), "u": rng.normal(3 * member), "x": rng.normal(member)}
    return pd.DataFrame(columns).assign(g=np.arange(400) % 2)


@pytest.mark.parametrize(
    ("formula", "constraints"),
    [(INFLATED, None), ("u ~ 1 | C(3); C ~ x", ["u[1] = 0", "C~x[2] = 1"]), ("u ~ 1 | C(3)", None)],
)
def test_a_saved_fit_is_its_own_start(data, tmp_path, formula, constraints):
    fit = lc.fit(formula, data, constraints=constraints).reorder([3, 1, 2], base=2)
    fit.save(tmp_path / "fit.json")
    loaded = lc.load(tmp_path / "fit.json")
    again = lc.fit(loaded.graph, data, constraints=constraints, start=loaded)
    assert again.llf == pytest.approx(fit.llf, abs=1e-6)
    assert_allclose(again.reorder(base=2).params, fit.params, atol=1e-5)


def test_invariance_does_not_depend_on_the_order(data):
    fit = lc.fit(INFLATED, data, group="g")
    assert_allclose(fit.reorder([3, 1, 2], base=2).invariance().frame, fit.invariance().frame)
