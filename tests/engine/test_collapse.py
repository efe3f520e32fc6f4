"""Classes that a few rows make narrow: discarded, warned of, or kept."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import lcapy as lc
from benchmarks import families
from lcapy.engine import threads
from lcapy.engine.climb import Climb
from lcapy.engine.collapse import is_collapsed
from lcapy.engine.expectation import Workspace
from lcapy.results.starting import starting_values


def quiet_fit(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)
        return lc.fit(*arguments, progress=False, **options)


@pytest.mark.parametrize(("population", "seed"), [(0, 1), (2, 0), (2, 1)])
def test_censored_rows_do_not_prop_up_a_collapsed_class(population, seed):
    fit = lc.fit(*families.workload("tobit", 500, population), seed=seed, progress=False)
    assert fit.params.filter(like="var").between(0.1, 0.5).all()  # each is 0.25 in truth
    np.testing.assert_allclose(fit.lcprob().frame["estimate"], families.SHARES, atol=0.06)


@pytest.mark.parametrize("covariance", ["", ", covariance=unstructured"])
@pytest.mark.parametrize(("answers", "expected"), [(0, False), (4, True), (60, False)])
def test_only_the_rows_that_answer_support_a_narrow_class(covariance, answers, expected):
    rng, small = np.random.default_rng(0), np.arange(360) < 60
    data = pd.DataFrame(rng.normal(size=(360, 2)), columns=["a", "b"])
    data.loc[small, "a"] += 30
    data.loc[small, "b"] = np.where(np.arange(60) < answers, 0.01 * data["b"][small], np.nan)
    design = quiet_fit(f"a + b ~ 1 | C(2), equal=none{covariance}", data, starts=2).design
    values = {"C~1[2]": -1.6, "a~1[1]": 0, "a~1[2]": 30, "b~1[1]": 0, "b~1[2]": 0}
    values |= {"var(a)[1]": 1, "var(a)[2]": 1, "var(b)[1]": 1, "var(b)[2]": 1e-4}
    values |= {"cov(a,b)[1]": 0, "cov(a,b)[2]": 0} if covariance else {}
    with threads.numerics():
        theta = starting_values(design, values)
        assert is_collapsed(Workspace(design.problem.model), theta) == expected


def narrow_beside_wide(rows, spread=0.03):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": np.append(rng.normal(0, 1, 400), rng.normal(6, spread, rows))})


def test_a_small_narrow_class_is_kept_with_a_warning_that_is_saved(tmp_path):
    data = narrow_beside_wide(15)
    with pytest.warns(lc.LcapyWarning, match="tight_class"):
        fit = lc.fit("y ~ 1 | C(2), equal=none", data)
    assert fit.params["var(y)[2]"] == pytest.approx(data["y"][400:].var(ddof=0), rel=1e-6)
    fit.save(tmp_path / "fit.json")
    swapped = lc.load(tmp_path / "fit.json").reorder([2, 1])
    assert [own.code for own in swapped.diagnostics] == ["tight_class"]


@pytest.mark.parametrize("classes", [[1, 2], [2]])
def test_select_names_the_row_that_has_a_small_narrow_class(classes):
    table = lc.select("y ~ 1, equal=none", narrow_beside_wide(15), classes, progress=False)
    assert str(table).count("tight_class") == str(table).count("Classes 2: tight_class") == 1


def test_counts_support_a_narrow_class_but_sampling_weights_do_not():
    data, formula = narrow_beside_wide(15).assign(w=3), "y ~ 1 | C(2), equal=none"
    assert lc.fit(formula, data, freq="w").diagnostics == []
    with pytest.warns(lc.LcapyWarning, match="tight_class"):
        lc.fit(formula, data, weights="w")


def test_a_narrow_class_of_many_rows_needs_no_warning():
    assert lc.fit("y ~ 1 | C(2), equal=none", narrow_beside_wide(40)).diagnostics == []


@pytest.mark.parametrize("rows", [5, 15])
def test_a_fixed_variance_has_not_collapsed(rows):
    y = (data := narrow_beside_wide(rows))["y"]
    fit = quiet_fit("y ~ 1 | C(2), equal=none", data, constraints="var(y)[2] = 0.001")

    def deviance(p):
        wide, narrow = stats.norm.pdf(y, p[0], p[1]), stats.norm.pdf(y, p[2], 0.001**0.5)
        return -np.log((1 - p[3] ** 2) * wide + p[3] ** 2 * narrow).sum()

    best = optimize.minimize(deviance, [0, 1, 6, 0.15], method="Nelder-Mead", tol=1e-9)
    assert fit.llf == pytest.approx(-best.fun, abs=1e-6)
    assert fit.run.collapsed == 0
    assert "tight_class" not in [own.code for own in fit.diagnostics]


@pytest.mark.parametrize(
    ("formula", "constraint", "mean"),
    [
        ("whole ~ 1 | C(2), family=gaussian", "var(whole)[2] = 0.001", "whole~1[2]"),
        ("y ~ b | C(2)", "var(y)[2] = 0.001", "y~1[2]"),
        ("y + b ~ 1 | C(2), covariance=unstructured", "var(y)[2] = 0.001", "y~1[2]"),
        ("t ~ 1 | C(2), family=lognormal", "logs(t)[2] = -3.5", "t~1[2]"),
        ("t ~ 1 | C(2), family=weibull, metric=aft", "ln_p(t)[2] = 3.5", "t~1[2]"),
    ],
)
def test_a_class_with_any_kind_of_fixed_narrow_scale_is_found(formula, constraint, mean):
    data = narrow_beside_wide(15)
    other = np.random.default_rng(1).normal(size=len(data))
    data = data.assign(whole=data["y"].round(), t=np.exp(data["y"]), b=other)
    fit = quiet_fit(f"{formula}, equal=none", data, constraints=constraint)
    started = lc.fit(f"{formula}, equal=none", data, constraints=constraint, start={mean: 6})
    assert started.diagnostics == [] and fit.llf >= started.llf - 1e-6
    assert started.params[mean] == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize(
    ("fixed", "covariance", "expected"),
    [
        (["var(y)"], 0, False),
        (["var(b)"], 0, True),
        (["var(y)", "var(b)"], 0.0316, True),
        (["var(y)", "var(b)", "cov(y,b)"], 0.0316, False),
    ],
)
def test_what_is_free_beside_a_fixed_variance_can_still_collapse(fixed, covariance, expected):
    data = narrow_beside_wide(5).assign(b=np.random.default_rng(1).normal(size=405))
    data.loc[400:, "b"] = (data["y"] - 6) / 0.0316
    values = {"C~1[2]": -4, "y~1[1]": 0, "y~1[2]": 6, "b~1[1]": 0, "b~1[2]": 0}
    values |= {"var(y)[1]": 1, "var(y)[2]": 0.001, "var(b)[1]": 1, "var(b)[2]": 1}
    values |= {"cov(y,b)[1]": 0, "cov(y,b)[2]": covariance}
    stated = [f"{name}[2] = {values[f'{name}[2]']}" for name in fixed]
    formula = "y + b ~ 1 | C(2), equal=none, covariance=unstructured"
    design = quiet_fit(formula, data, constraints=stated, starts=2).design
    with threads.numerics():
        theta, problem = starting_values(design, values), design.problem
        assert is_collapsed(Workspace(problem.model), theta, problem.fixed) == expected


def test_a_tiny_variance_is_evaluated_in_double_precision_by_the_same_kind_of_workspace():
    class Special(Workspace):
        pass

    fit = lc.fit("y ~ 1 | C(2), equal=none", narrow_beside_wide(40, 0.003))
    problem = fit.design.problem
    with threads.numerics():
        climb = Climb(problem, Special(problem.model, np.float32), fit.theta[None]).run(1)
    assert isinstance(climb.workspace, Special)
    assert climb.llf[0] == pytest.approx(fit.llf, abs=1e-8)
