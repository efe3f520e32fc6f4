"""Classes that a few rows make narrow: discarded, warned of, or kept."""

import warnings

import numpy as np
import pandas as pd
import pytest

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


def test_a_tiny_variance_is_evaluated_in_double_precision_by_the_same_kind_of_workspace():
    class Special(Workspace):
        pass

    fit = lc.fit("y ~ 1 | C(2), equal=none", narrow_beside_wide(40, 0.003))
    problem = fit.design.problem
    with threads.numerics():
        climb = Climb(problem, Special(problem.model, np.float32), fit.theta[None]).run(1)
    assert isinstance(climb.workspace, Special)
    assert climb.llf[0] == pytest.approx(fit.llf, abs=1e-8)
