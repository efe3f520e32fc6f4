"""What every family with a linear predictor promises."""

import dataclasses
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

from lcapy.families import FAMILIES
from tests.families.cases import CASES, dense, evaluate

LIMITS = {"lcensor", "rcensor", "upper", "event", "entry", "ltrunc", "rtrunc"}
PLAIN = [c for c in CASES if not LIMITS & set(c.options) and c.word != "tpoisson"]
every_case = pytest.mark.parametrize("case", CASES, ids=str)


def rows(case, n=300, spread=0.4):
    eta = case.eta(n, spread)
    y, extras = case.data(eta, n)
    return case.family, case.family.prepare(y, extras), eta, y, extras


@every_case
def test_log_density_equals_scipy(case):
    family, prepared, eta, y, extras = rows(case)
    assert family.observed(y, extras).all()
    assert not family.invalid(y, extras)[0].any()
    expected = case.log_likelihood(y, eta, extras)
    for exact in True, False:
        assert_allclose(evaluate(family, prepared, eta, exact).value, expected, 1e-12, 1e-12)


@pytest.mark.parametrize(
    "case", [c for c in CASES if not {"lcensor", "upper", "event"} & set(c.options)], ids=str
)
def test_total_probability_is_one(case):
    family, _, eta, y, extras = rows(case, 1)

    def density(points):
        stretched = {option: column.repeat(len(points)) for option, column in extras.items()}
        valid = ~family.invalid(points, stretched)[0]
        prepared = family.prepare(points[valid], {k: v[valid] for k, v in stretched.items()})
        return np.exp(
            evaluate(family, prepared, [eta[0].repeat(valid.sum()), *eta[1:]]).value
        ).sum()

    if family.is_density(y, extras)[0]:
        low, high = case.latent(eta, extras).support()
        low = np.nanmax([*low, *extras.get("ltrunc", []), *extras.get("entry", [])])
        high = np.nanmin([*high, *extras.get("rtrunc", [])])
        total = integrate.quad(lambda point: density(np.array([point])), low, high)[0]
    else:
        total = density(np.arange(2000.0))
    assert total == pytest.approx(1, abs=1e-7)


@every_case
def test_derivatives_equal_numerical_ones(case):
    family, prepared, eta, _, _ = rows(case)
    _, gradient, hessian = dense(family, prepared, eta)
    assert_allclose(dense(family, prepared, eta, exact=False)[1], gradient, 1e-12, 1e-12)
    step = 3e-4
    for k in range(len(eta)):
        moved = [
            dense(family, prepared, [e + m * step * (i == k) for i, e in enumerate(eta)])
            for m in (-2, -1, 1, 2)
        ]
        for order, analytic in enumerate([gradient[:, k], hessian[:, k]]):
            a, b, c, d = (result[order] for result in moved)
            assert_allclose(analytic, (a - 8 * b + 8 * c - d) / (12 * step), 1e-8, 1e-9)


@every_case
def test_a_float32_batch_follows_float64(case):
    family, prepared, eta, _, _ = rows(case)
    shifts = np.linspace(-0.2, 0.2, 6).reshape(2, 3, 1)
    batch = [e + shifts for e in eta]
    single = dense(family, prepared, batch, exact=False, dtype=np.float32)
    assert single[0].shape == (2, 3, 300)
    double = dense(family, prepared, [e[1, 2] for e in batch], exact=False)
    for ours, expected, tolerance in zip(single, double, (5e-5, 2e-4, 2e-3), strict=True):
        assert_allclose(ours[1, 2], expected, tolerance, tolerance)


@every_case
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_far_tails_are_finite(case, dtype):
    family, prepared, eta, _, _ = rows(case, 60)
    # A log link's mean is squared, which float32 cannot hold past exp(44).
    reach = 20 if family.name == "gaussian" and family.link == "log" else 100
    far = np.array([-1, -0.4, -0.1, 0.1, 0.4, 1])[:, None] * reach
    batch = [e + far * (i == 0) for i, e in enumerate(eta)]
    for result in dense(family, prepared, batch, exact=dtype is np.float64, dtype=dtype):
        assert np.isfinite(result).all()


@every_case
def test_stand_in_curvature_is_negative_semi_definite(case):
    family, prepared, eta, _, _ = rows(case)
    moved = [eta[0] + np.linspace(-3, 3, 300), *eta[1:]]
    eigenvalues = np.linalg.eigvalsh(dense(family, prepared, moved, exact=False)[2])
    assert (eigenvalues[:, -1] <= 1e-12 * (1 - eigenvalues[:, 0])).all()


@every_case
def test_stand_in_steps_quickly_recover_the_truth_from_samples(case):
    n = 6000
    family, prepared, _, _, _ = rows(case, n, spread=0)
    theta, truth = family.initial(prepared, np.ones(n)), np.array(case.truth, float)
    free = slice(0 if family.has_intercept else 1, None)
    truth = truth if family.has_intercept else truth - truth[0]

    def totals(theta, exact):
        eta = [np.full(n if i < family.n_linear else 1, t) for i, t in enumerate(theta)]
        value, gradient, hessian = (a.sum(0) for a in dense(family, prepared, eta, exact))
        return value, gradient[free], hessian[free, free]

    for _ in range(9):
        value, gradient, hessian = totals(theta, exact=False)
        step = np.zeros(len(theta))
        step[free] = np.linalg.solve(-hessian, gradient)
        while not totals(theta + step, exact=False)[0] >= value - 1e-8:
            step /= 2
        theta = theta + step
    _, gradient, hessian = totals(theta, exact=True)
    assert gradient @ np.linalg.solve(-hessian, gradient) < 1e-5
    error = (theta - truth)[free]
    assert error @ -hessian @ error < 18


@pytest.mark.parametrize("case", PLAIN, ids=str)
def test_mean_and_survival_match_samples(case):
    n = 20_000
    family, _, eta, y, extras = rows(case, n)
    outcomes = [y] if case.latent(eta, extras) else [y == j for j in range(case.levels)]
    pairs = list(zip(outcomes, family.mean(eta, extras), strict=True))
    if family.name != "categorical":
        for point in np.quantile(y, [0.2, 0.7]):
            pairs.append((y > point, family.survival(np.full(n, point), eta, extras)))
    for outcome, expected in pairs:
        error = outcome - expected
        assert abs(error.mean()) <= 4 * error.std() / n**0.5


@every_case
def test_mean_and_survival_are_the_latent_ones(case):
    family, _, eta, y, extras = rows(case)
    latent = case.latent(eta, extras)
    if latent is None:
        assert_allclose(family.mean(eta, {}), case.level_probabilities(eta), 1e-12)
        return
    needed = {option: extras[option] for option in extras.keys() & {"trials"}}
    assert_allclose(family.mean(eta, needed)[0], latent.mean(), 1e-12)
    for points in y, y - 0.5, np.full(len(y), -3.0), np.full(len(y), np.nan):
        assert_allclose(family.survival(points, eta, needed), latent.sf(points), 1e-11, 1e-15)


@every_case
def test_json_round_trip(case):
    family, _, _, y, extras = rows(case)
    family = family.calibrated(y, extras, np.ones(len(y)), centre=True)
    rebuilt = FAMILIES[family.name](**json.loads(json.dumps(dataclasses.asdict(family))))
    assert rebuilt == family
    assert hash(rebuilt) == hash(family)
