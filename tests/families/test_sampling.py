"""Samples keep the scheme by which the data were censored, truncated or grouped."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lcapy.families import make_family
from lcapy.families.base import LOG_ZERO
from lcapy.families.follow_up import censoring_times

N = 20_000


def test_censoring_times_recover_the_censoring_distribution():
    rng = np.random.default_rng(0)
    time, end = rng.exponential(size=N), rng.choice([0.5, 1, 2, np.inf], N)
    y, event = np.minimum(time, end), (time <= end).astype(float)
    drawn = censoring_times(rng, y, {"event": event})
    assert_array_equal(drawn[event == 0], y[event == 0])
    assert (drawn >= y).all()
    for value in 0.5, 1, 2, np.inf:
        assert np.mean(drawn == value) == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(
    ("word", "eta", "option"),
    [
        ("truncreg", (-60, 1), "ltrunc"),
        ("truncreg", (60, 1), "rtrunc"),
        ("poisson", (-300,), "ltrunc"),
        ("weibull", (8, 0), "entry"),
        ("gamma", (-8, -0.3), "entry"),
        ("lognormal", (-60, -1), "entry"),
    ],
)
def test_a_class_far_beyond_the_truncation_point_piles_up_at_it(word, eta, option):
    family, extras = make_family(word, {option: 3}), {option: np.full(100, 3.0)}
    eta = [np.full(100, float(e)) for e in eta]
    y = family.sample(np.random.default_rng(0), eta, np.full(100, np.nan), extras)["y"]
    assert not family.invalid(y, extras)[0].any()
    assert np.abs(y - (4 if word == "poisson" else 3)).max() < 0.2


def test_intervals_keep_their_brackets():
    y, upper = np.resize([np.nan, 0, 1, 2], N), np.resize([0, 1, 2, np.nan], N)
    eta = [np.full(N, 1.0), np.ones(1)]
    family = make_family("intreg", {"upper": "high"})
    drawn = family.sample(np.random.default_rng(0), eta, y, {"upper": upper})
    width = drawn["upper"] - drawn["y"]
    assert (np.isnan(width) | (width == 1)).all()
    assert np.mean(drawn["y"] == 1) == pytest.approx(0.3413, abs=0.01)
    assert np.mean(np.isnan(width)) == pytest.approx(0.1587 / 2, abs=0.01)


def test_point_mass():
    family, y = make_family("pointmass", {"value": 2}), np.array([2.0, 0, 3])
    prepared = family.prepare(y, {})
    assert (family.n_linear, family.auxiliary, family.initial(prepared, y).size) == (0, (), 0)
    assert_array_equal(family.evaluate(prepared, [], True).value, [0, LOG_ZERO, LOG_ZERO])
    assert_array_equal(family.survival(y, [], {}), [0, 1, 0])
    assert family.mean([], {})[0] == 2
    assert_array_equal(family.sample(np.random.default_rng(0), [], y, {})["y"], 2)


def test_the_cured_are_always_censored():
    family = make_family("pointmass", {"event": "died"})
    y, extras = np.array([1.0, 2, 3]), {"event": np.array([1.0, 0, 1])}
    value = family.evaluate(family.prepare(y, extras), [], True).value
    assert_array_equal(value, [LOG_ZERO, 0, LOG_ZERO])
    assert family.mean([], {})[0] == np.inf
    assert_array_equal(family.survival(y, [], {}), 1)
    drawn = family.sample(np.random.default_rng(0), [], y, extras)
    assert_array_equal(drawn["event"], 0)
    assert drawn["y"][0] in (2, 3)
    assert_array_equal(drawn["y"][1:], [2, 3])
