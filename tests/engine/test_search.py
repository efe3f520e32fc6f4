import warnings

import numpy as np
import pandas as pd
import pytest

import lcapy as lc
from benchmarks import hard_problems, workloads
from lcapy.engine import expectation, newton, search, threads
from lcapy.engine.collapse import collapsed
from lcapy.engine.expectation import Workspace
from lcapy.engine.prospecting import prospect
from lcapy.engine.starts import Pilot
from tests.engine.models import MODELS, problem


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_vanishes_at_the_solution(name):
    with threads.numerics():
        solution = search.search(problem(name), starts=12).solution
    assert solution.converged
    assert np.abs(solution.tangent.basis.T @ solution.information.gradient).max() < 1e-4


def test_newton_leaves_the_saddle_where_all_classes_are_alike():
    with threads.numerics():
        own = problem("items")
        from_saddle = newton.finish(own, own.space.project(Pilot(own, 1_000).null[None])[0])
        assert from_saddle.llf == pytest.approx(search.search(own).solution.llf, abs=1e-8)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_class_of_a_dozen_rows_in_five_thousand_is_found(seed):
    data = workloads.load("overfit")
    with pytest.warns(lc.LcapyWarning, match="not_replicated"):
        fit = lc.fit("y1..y20 ~ 1 | C(7)", data, starts=50, seed=seed, progress=False)
    assert fit.llf > -63888.155  # 600 random starts reach -63890.35 at best


def test_prospecting_can_place_two_small_classes_at_once():
    rng, member = np.random.default_rng(0), np.repeat(np.arange(4), [600, 600, 15, 15])
    yes = np.array([[0.1] * 16, [0.9] * 16, [0, 1] * 8, [1, 0] * 8])[member]
    data = pd.DataFrame(1 * (rng.random(yes.shape) < yes)).add_prefix("y")
    fit = lc.fit("y0..y15 ~ 1 | C(4)", data, progress=False)
    own = fit.design.problem
    with threads.numerics():
        pilot = Pilot(own, 2_000)
        posterior = expectation.normalize(expectation.log_joint(own.model, fit.theta))[1]
        large = posterior[np.argsort(posterior @ own.model.weights)[2:]] + 1e-6
        copies = pilot.fit(fit.theta[None], [large[[0, 1, 0, 1], None]])[0]
        rounds = [prospect(pilot, rng, copies, 200, 8, several=True) for _ in range(4)]
        llf = expectation.Workspace(own.model).expect(np.vstack([copies, *rounds])).llf
    assert llf[0] < fit.llf - 300
    assert llf.max() > fit.llf - 2


def test_classes_too_far_apart_for_single_precision_are_exact():
    rng = np.random.default_rng(0)
    groups = [rng.normal(mean, 1, 300) for mean in (0, 5e3, 2e4)]
    fit = lc.fit("y ~ 1 | C(3), equal=none", pd.DataFrame({"y": np.concatenate(groups)}))
    expected = sum(-150 * np.log(2 * np.pi * np.e * g.var()) + 300 * np.log(1 / 3) for g in groups)
    assert fit.llf == pytest.approx(expected, abs=1e-3)
    variances = np.sort(fit.params.filter(like="var"))
    np.testing.assert_allclose(variances, sorted(g.var() for g in groups), rtol=1e-6)


def test_starts_that_trailed_a_leader_which_then_collapsed_still_finish(mplus):
    formula = "broad_interest..self_efficacy ~ 1 | C(3), equal=none, covariance=unstructured"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)
        fit = lc.fit(formula, mplus.data("pisa_lpa"), progress=False)
    assert fit.converged
    assert fit.llf > -1885.731  # the best of 128 starts that were each run to the end


def test_a_regression_class_of_a_dozen_rows_is_found():
    hard = list(hard_problems.problems(8))[20]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)
        fit = lc.fit(hard.formula, hard.data, progress=False)
    assert fit.llf > -1280.248  # the best of 3,000 starts; most end 0.5 lower


def test_starts_that_stop_short_on_a_flat_top_keep_their_hits():
    formula = "y1..y12 ~ 1 | C(4); C ~ x1 + x2 + x3 + x4 + x5 + x6"
    fit = lc.fit(formula, workloads.load("covariates", 11), starts=20, progress=False)
    assert fit.maxima["hits"][0] >= 10


def test_a_class_too_small_for_a_definite_covariance_matrix_has_collapsed():
    own = problem("correlated")
    with threads.numerics():
        theta = search.search(own, starts=4).solution.theta[None].copy()
        sums = Workspace(own.model).expect(theta).sums
        ((at, term),) = [pair for pair in enumerate(own.model.terms) if pair[1].block.size > 1]
        theta[0, term.positions[0, -1]] = 100
        assert not collapsed(own.model, theta, sums)[0][0]  # a long step, which will be halved
        sums[at]["count"][0] = 2
        assert collapsed(own.model, theta, sums)[0][0]


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_tight_handful_has_collapsed_though_classes_have_their_own_equations(seed):
    data = pd.DataFrame(np.random.default_rng(seed).normal(size=(300, 2)), columns=["y", "x"])
    fit = lc.fit("y ~ x | C(2)[1], equal=none; y ~ 1 | C[2]", data, progress=False)
    variances, shares = fit.params.filter(like="var"), fit.lcprob().frame["estimate"].to_numpy()
    tight = variances.to_numpy() < 0.01 * (variances @ shares)
    assert not (tight & (300 * shares < [11, 8])).any()


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
def test_a_shared_variance_lets_two_outliers_have_a_class():
    rng = np.random.default_rng(4)
    member = rng.choice(3, 500, p=[0.55, 0.3, 0.15])
    person = np.repeat(np.arange(500), np.where(np.arange(500) < 20, 100, 2))
    data = pd.DataFrame({"person": person, "x": rng.normal(size=len(person))})
    data["y"] = member[person] + rng.standard_t(2, len(person)) + data.x
    fits = [lc.fit("y ~ x | C(3)", data, id="person", seed=own, progress=False) for own in range(3)]
    assert np.ptp([fit.llf for fit in fits]) < 1e-4
    assert round(500 * fits[0].lcprob().frame["estimate"].min()) == 2
