"""Starts climb samples of large data first, which must not decide what a few rows decide."""

import numpy as np
import pandas as pd
import pytest

import lcapy as lc
from lcapy.engine import newton, race, search, threads
from lcapy.engine.climb import Climb, State
from lcapy.engine.expectation import Workspace
from lcapy.engine.sampling import subsample

RARE = " + ".join(f"g{at}" for at in range(5))


def with_rare_dummies(rows, seed):
    """Three classes of binary items, and predictors that are 1 in 20 rows each."""
    rng = np.random.default_rng(seed)
    member, yes = rng.choice(3, rows, p=[0.55, 0.3, 0.15]), rng.uniform(0.1, 0.9, (3, 8))
    yes[:, :6] = np.tile(0.1 + 0.8 * np.eye(3), 2)
    data = pd.DataFrame(1 * (rng.random((rows, 8)) < yes[member])).add_prefix("y")
    dummies = {f"g{at}": 1 * (np.arange(rows) // 20 == at) for at in range(5)}
    return data.assign(x=rng.normal(size=rows), **dummies)


def with_outliers(rows, seed):
    rng = np.random.default_rng(seed)
    member = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    values = rng.normal(rng.normal(size=(3, 5))[member], rng.uniform(0.7, 1.2, (3, 5))[member])
    values[:3] *= 15
    return pd.DataFrame(values).add_prefix("y")


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(
    ("formula", "make"),
    [
        (f"y0..y7 ~ 1 | C(3); C ~ x + {RARE}", with_rare_dummies),
        ("y0..y4 ~ 1 | C(3), equal=none", with_outliers),
    ],
)
@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
def test_samples_lead_to_the_maximum_that_all_rows_do(formula, make, seed, monkeypatch):
    data = make(8_000, seed)
    whole = lc.fit(formula, data, starts=8, progress=False)
    monkeypatch.setattr(race, "_LEAST_SAMPLE", 300)
    assert lc.fit(formula, data, starts=8, progress=False).llf > whole.llf - 1e-4


def test_a_sample_keeps_outliers_at_their_own_weight_and_stands_for_the_rest():
    data = with_outliers(20_000, 0)
    model = lc.fit("y0..y4 ~ 1 | C(1)", data).design.problem.model
    sample = subsample(model, 2_000, model.extremity)
    (values,), (drawn,) = (
        [term.block.values for term in own.terms if term.block.columns()] for own in (model, sample)
    )
    far = np.abs(drawn).max(axis=0) > 12
    assert far.sum() == (np.abs(values).max(axis=0) > 12).sum() == 3
    np.testing.assert_allclose(sample.weights[far], 1, rtol=0.02)
    np.testing.assert_allclose(drawn**2 @ sample.weights, (values**2).sum(axis=1), rtol=0.08)


def test_select_splits_a_model_that_would_draw_another_sample():
    data = with_rare_dummies(2_000, 0)
    table = lc.select("y0..y7 ~ 1; C ~ x + g0", data, classes=[1, 2], progress=False)
    assert table[2].llf == pytest.approx(lc.fit("y0..y7 ~ 1 | C(2); C ~ x + g0", data).llf)


def overdispersed(rows):
    formula = "y ~ x | C(2), family=nbreg, equal=none"
    truth = {"P(C=1)": 0.6, "P(C=2)": 0.4, "y~1[1]": -1, "y~1[2]": 2, "y~x[1]": 0.3, "y~x[2]": 0}
    truth |= {"lnalpha(y)[1]": -1.5, "lnalpha(y)[2]": -2}
    data = pd.DataFrame({"x": np.random.default_rng(0).normal(size=rows)})
    return formula, lc.simulate(formula, truth, data=data, seed=1)


def test_a_dispersion_that_ran_to_zero_is_taken_back_if_that_is_better():
    best = lc.fit(*overdispersed(5_000), progress=False)
    problem, theta = best.design.problem, best.theta.copy()
    (term,) = [term for term in problem.model.terms if term.block.unbounded().any()]
    theta[term.positions[0, -1]] = -40
    with threads.numerics():
        stuck = search.polish(problem, theta, Workspace(problem.model))
        found = search._reconsidered(search.Search(stuck, hits=9), None)
        kept = search._reconsidered(search.Search(newton.evaluate(problem, best.theta)), None)
    assert stuck.llf < best.llf - 0.1
    assert found.solution.llf == pytest.approx(best.llf, abs=1e-7)
    assert (found.hits, found.others[0].hits, kept.hits) == (0, 9, 1)


def test_a_narrow_start_that_trails_waits_for_double_precision_and_can_still_win():
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.normal(-4, 1, 500), rng.normal(4, 1, 500), rng.normal(0, 1e-3, 40)])
    fit = lc.fit("y ~ 1 | C(3), equal=none", pd.DataFrame({"y": y}), progress=False)
    problem = fit.design.problem
    (term,) = [term for term in problem.model.terms if term.block.columns()]
    (mean, variance), (trailing, leading) = term.positions.T, np.tile(fit.theta, (2, 1))
    trailing[mean[:2]] /= 10
    trailing[variance] = 1, 1, 2e-3
    leading[term.positions[2]] = leading[term.positions[1]]
    with threads.numerics():
        climb = Climb(problem, Workspace(problem.model, np.float32), np.array([trailing, leading]))
        climb.sets_aside = True
        climb.run(2, 2e-3, race=True)
        assert climb.state[0] == State.NARROW
        assert climb.workspace.single
        climb.run(1_000, 2e-3, race=True)
    assert climb.state[0] == State.CONVERGED
    assert climb.llf[0] == pytest.approx(fit.llf, abs=0.01)


def test_one_unlucky_sample_does_not_mislead_every_start(monkeypatch):
    rng, rows = np.random.default_rng(32), 24_000
    member, x = rng.choice(3, rows, p=[0.55, 0.3, 0.15]), rng.normal(size=rows)
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(rng.normal(member, 1.5)))})
    sampled = lc.fit("y ~ x | C(3), family=poisson", data, progress=False)
    monkeypatch.setattr(race, "_LEAST_SAMPLE", rows)
    whole = lc.fit("y ~ x | C(3), family=poisson", data, progress=False)
    assert sampled.llf == pytest.approx(whole.llf, abs=1e-4)
