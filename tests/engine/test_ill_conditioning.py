"""M-steps near singular points still reach the maximum and keep the constraints."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import lcapy as lc
from lcapy.engine.space.base import Restriction
from lcapy.engine.space.restricted_simplex import RestrictedSimplex


@pytest.mark.parametrize("noise", [0.03, 0.01])
@pytest.mark.parametrize("model", ["a + b + x ~ 1", "a + b ~ x"])
@pytest.mark.filterwarnings("ignore:.*replicated")
def test_highly_correlated_responses_reach_the_maximum_of_their_difference(model, noise):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 900))
    a = 0.5 * x + 4 * (rng.random(900) < 0.4) + rng.normal(size=900)
    data, formula = pd.DataFrame({"a": a, "x": x}), f"{model} | C(2), covariance=unstructured"
    apart, close = (lc.fit(formula, data.assign(b=b), progress=False) for b in (z, a + noise * z))
    assert close.llf == pytest.approx(apart.llf - 900 * np.log(noise), abs=1e-6)


def restricted(*rows):
    stated = [Restriction(np.array(at), np.array(by, float), value, "") for at, by, value in rows]
    return RestrictedSimplex(list(np.arange(6).reshape(3, 2)), stated, np.arange(6))


def test_an_equation_holds_up_a_probability_that_has_no_count():
    """With p0 = p2 + 0.3, and p2 = p4, the likelihood has one free variable."""
    rng = np.random.default_rng(0)
    counts = rng.uniform(1, 200, (50, 6))
    counts[:, 0] = 10 ** rng.uniform(-16, -6, 50)
    found = restricted(([0, 2], [1, -1], 0.3), ([2, 4], [1, -1], 0)).fit(counts, 1e-13)

    def point(p):
        return np.array([p + 0.3, 0.7 - p, p, 1 - p, p, 1 - p])

    for own, row in zip(counts, found, strict=True):
        root = optimize.brentq(
            lambda p, c=own: c / point(p) @ [1, -1, 1, -1, 1, -1], 1e-9, 0.7 - 1e-9
        )
        assert_allclose(row, point(root), rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_equations_hold_whichever_counts_vanish(seed):
    rng = np.random.default_rng(seed)
    counts = rng.uniform(1, 200, (200, 6))
    counts *= np.where(rng.random(counts.shape) < 0.25, 10 ** rng.uniform(-16, -6, counts.shape), 1)
    at = rng.choice(6, 3, replace=False)
    found = restricted((at, [1, 1, -1], 0.4)).fit(counts, 1e-13)
    assert_allclose(found[:, ::2] + found[:, 1::2], 1, rtol=0, atol=1e-9)
    assert_allclose(found[:, at] @ [1, 1, -1], 0.4, rtol=0, atol=1e-9)
