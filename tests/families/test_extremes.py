"""Accuracy in far tails and at the limits of the parameters."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from lcapy.families import make_family
from lcapy.families.incomplete_gamma import log_gamma_tail
from lcapy.families.links import binary_link
from lcapy.families.numerics import stirling
from tests.families.cases import ERRORS, dense, evaluate


def at(word, options, y, *eta, levels=0, dtype=float, **extras):
    """Exact value, gradient and Hessian at constant parameters."""
    family, y = make_family(word, options | dict.fromkeys(extras, "x"), levels), np.array(y, float)
    prepared = family.prepare(y, {k: np.full(len(y), float(v)) for k, v in extras.items()})
    eta = [np.full(len(y) if i < family.n_linear else 1, float(e)) for i, e in enumerate(eta)]
    return dense(family, prepared, eta, dtype=dtype)


@pytest.mark.parametrize("name", ERRORS)
def test_links_hold_in_both_tails(name):
    link, errors = binary_link(name), ERRORS[name]
    x = np.linspace(-50, 50, 401)
    assert_allclose(link.log_cdf(x)[0], errors.logcdf(x), 1e-13, 1e-15)
    assert_allclose(link.log_sf(x)[0], errors.logsf(x), 1e-13, 1e-15)
    assert_allclose(link.log_cdf(x)[1], np.exp(errors.logpdf(x) - errors.logcdf(x)), 1e-11, 1e-290)
    assert_allclose(link.log_cdf(x.astype("f"))[0], errors.logcdf(x), 2e-6, 2e-6)
    small = np.array([1e-200, 1e-20, 0.3])
    assert_allclose(link.cdf(link.quantile(small, 1 - small)), small, 1e-12)
    assert_allclose(link.sf(link.quantile(1 - small, small)), small, 1e-12)
    assert list(link.quantile(np.array([0.0, 1]), np.array([1.0, 0]))) == [-np.inf, np.inf]


@pytest.mark.parametrize("name", ERRORS)
@pytest.mark.parametrize("eta", [-45, 45])
def test_ordinal_levels_far_from_the_predictor(name, eta):
    errors, ends = ERRORS[name], np.array([-np.inf, -1, 0.5, np.inf]) - eta
    logs = errors.logcdf(ends) if eta > 0 else np.append(errors.logsf(ends[:-1]), -np.inf)
    expected = np.maximum(logs[1:], logs[:-1]) + np.log(-np.expm1(-np.abs(np.diff(logs))))
    assert_allclose(
        at(f"o{name}", {}, [0, 1, 2], eta, -1, 0.5, levels=3)[0], expected, 1e-12, 1e-14
    )


@pytest.mark.parametrize("name", ERRORS)
@pytest.mark.parametrize("eta", [-3, 0, 3])
def test_disordered_cutpoints_give_nan(name, eta):
    assert np.isnan(at(f"o{name}", {}, [1], eta, 1, -1, levels=3)[0]).all()


@pytest.mark.parametrize("limits", [{}, {"ltrunc": 0}], ids=str)
@pytest.mark.parametrize("dispersion", ["mean", "constant"])
def test_negative_binomial_tends_to_poisson(dispersion, limits):
    y, mu = np.arange(1, 200.0), 4.0
    value, gradient, hessian = at("nbreg", {"dispersion": dispersion}, y, np.log(mu), -30, **limits)
    poisson = at("poisson", {}, y, np.log(mu), **limits)
    score = ((y - mu) ** 2 - y + len(limits) * mu**2 / np.expm1(mu)) / 2
    score *= np.exp(-30) / (mu if dispersion == "constant" else 1)
    assert_allclose(value, poisson[0] + score, 1e-13)
    assert_allclose(gradient[:, 0], poisson[1][:, 0], 1e-9, 1e-9)
    assert_allclose(gradient[:, 1], score, 1e-8)
    assert_allclose(hessian[:, 1, 1], score, 1e-8)


def test_negative_binomial_past_any_plausible_mean_is_still_a_distribution():
    assert (at("nbreg", {}, [0, 5, 500], 300, 0)[0] < -50).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dispersion", ["mean", "constant"])
def test_negative_binomial_probabilities_never_sum_past_one(dispersion, dtype):
    family = make_family("nbreg", {"dispersion": dispersion})
    linear, auxiliary = np.meshgrid(*[[-900.0, -100, -30, 0, 3, 30, 100, 900]] * 2)
    eta = [linear[..., None] + np.zeros(40), auxiliary[..., None]]
    value = evaluate(family, family.prepare(np.arange(40.0), {}), eta, False, dtype).value
    assert (special.logsumexp(value, axis=-1) < 1e-4).all()


def test_large_counts():
    y, eta = 20_000, 9.9
    with localcontext(prec=50):
        mu, size, log_factorial = Decimal(eta).exp(), 7, Decimal(math.factorial(y)).ln()
        poisson = y * Decimal(eta) - mu - log_factorial
        share = size / (size + mu)
        mixed = Decimal(math.comb(y + size - 1, y)).ln() + size * share.ln() + y * (1 - share).ln()
    assert_allclose(at("poisson", {}, [y], eta)[0], float(poisson), 2e-12)
    assert_allclose(at("nbreg", {}, [y], eta, -np.log(size))[0], float(mixed), 2e-12)
    assert_allclose(at("poisson", {}, [y], eta, dtype=np.float32)[0], float(poisson), atol=0.02)


@pytest.mark.parametrize("floor", [0, 3])
def test_a_truncated_count_with_a_tiny_mean_is_its_least_value(floor):
    value, gradient, _ = at("poisson", {}, [floor + 1, floor + 2], -40, ltrunc=floor)
    assert_allclose(value, [0, -40 - np.log(floor + 2)], atol=1e-12)
    assert_allclose(gradient[:, 0], [0, 1], atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("word", ["weibull", "gamma"])
def test_a_huge_hazard_does_not_cancel_against_late_entry(word, dtype):
    eta = 200 if word == "weibull" else -200
    assert at(word, {}, [2], eta, 0, entry=1, event=0, dtype=dtype)[0] < -1e20


@pytest.mark.parametrize("upper", [True, False])
@pytest.mark.parametrize("shape", [0.01, 0.1, 0.5, 1, 3.3, 40, 2000])
def test_gamma_tails(shape, upper):
    shares = np.array([1e-100, 1e-12, 1e-3, 0.05, 0.3, 0.5])
    x = np.r_[special.gammaincinv(shape, shares), shape, special.gammainccinv(shape, shares)]
    x, k = x[x > 1e-250], np.array([shape], float)
    w = np.log(x / shape)
    exact = log_gamma_tail(w, k, upper, exact=True)
    expected = np.log((special.gammaincc if upper else special.gammainc)(shape, x))
    assert_allclose(exact.value, expected, 2e-12, 2e-12)
    up, down = (log_gamma_tail(w, k * np.exp(h), upper, exact=True) for h in (1e-5, -1e-5))
    assert_allclose(exact.first[1], (up.value - down.value) / 2e-5, 1e-6, 1e-6)
    assert_allclose(exact.second[1, 1], (up.first[1] - down.first[1]) / 2e-5, 1e-6, 1e-6)
    single = log_gamma_tail(w.astype("f"), k.astype("f"), upper, exact=False)
    assert_allclose(single.value, expected, 1e-3, 1e-3)


@pytest.mark.parametrize("upper", [True, False])
def test_gamma_tails_interpolated_over_many_rows(upper):
    shape = np.array([0.2, 1, 5, 300]).reshape(2, 2, 1)
    w = np.linspace(-12, 5, 2000) / np.sqrt(shape.clip(1))
    exact = log_gamma_tail(w, shape, upper, exact=True)
    single = log_gamma_tail(w.astype("f"), shape.astype("f"), upper, exact=False)
    assert_allclose(single.value, exact.value, 5e-5, 5e-5)
    assert_allclose(single.first, exact.first, 2e-4, 2e-4)


def test_stirling_remainder():
    x = np.geomspace(1e-6, 60, 200)
    expected = [
        special.gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * np.log(2 * np.pi),
        x * (special.digamma(x) - np.log(x)) + 0.5,
        x * x * special.polygamma(1, x) - x - 0.5,
    ]
    assert_allclose(stirling(x), expected, 0, 2e-13)
    assert_allclose(stirling(x.astype("f")), expected, 0, 1e-5)
    assert_allclose(stirling(x, exact=False)[2], expected[2], 0.15)


def test_beta_with_a_vanishing_shape():
    a, b = 5 * special.expit([-40, 40])
    value, gradient, _ = at("beta", {}, [0.3], -40, np.log(5))
    assert_allclose(value, stats.beta.logpdf(0.3, a, b), 1e-13)
    assert_allclose(gradient[0, 0], 1, 1e-13)


@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize("limits", [{}, {"lcensor": 4.5e6, "rtrunc": 9e6}], ids=str)
def test_calibration_changes_only_the_units(link, centre, limits):
    rng, n = np.random.default_rng(0), 500
    plain = make_family("gaussian", {"link": link, **limits})
    extras = {option: np.full(n, value) for option, value in limits.items()}
    eta = [np.full(n, np.log(5e6) if link == "log" else 5e6), np.array([1e12])]
    y = plain.sample(rng, eta, np.zeros(n), extras)["y"]
    family = plain.calibrated(y, extras, np.ones(n), centre)
    shift, scale, auxiliary = family.units
    internal = [(eta[0] - shift) / scale, eta[1] / auxiliary]
    assert (shift != 0) == (centre and link == "identity")
    assert 0.3 < internal[1][0] < 3
    assert_allclose(
        evaluate(family, family.prepare(y, extras), internal).value,
        evaluate(plain, plain.prepare(y, extras), eta).value,
        1e-12,
    )
    assert_allclose(family.mean(internal, {})[0], 5e6)
    assert_allclose(family.survival(y, internal, {}), stats.norm.sf(y, 5e6, 1e6))
    assert abs(family.sample(rng, internal, y, extras)["y"].mean() - y.mean()) < 2e5
