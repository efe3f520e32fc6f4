import numpy as np
import pytest

from lcapy.engine import crosstabs, missing_information, threads
from lcapy.engine.blocks.probabilities import Probabilities
from lcapy.engine.expectation import Workspace, log_joint, normalize
from lcapy.engine.information import information, unit_scores
from lcapy.engine.space.base import Step
from lcapy.engine.starts import Pilot
from tests.engine.models import MODELS, problem


@pytest.fixture(params=MODELS)
def point(request):
    """A problem, and parameters that are not a maximum, so that no term vanishes by luck."""
    with threads.numerics():
        own = problem(request.param)
        theta = Pilot(own, 1_000).random(np.random.default_rng(1), 1)
        yield own, own.space.project(theta)[0]


def test_gradient_and_information_equal_numerical_ones(point):
    own, theta = point
    basis = own.space.tangent(theta).basis
    found, directions = information(own.model, theta, basis), basis.toarray().T
    workspace, h = Workspace(own.model), 2e-4

    def llf(steps):
        return workspace.expect(theta + h * steps, summarize=False).llf

    gradient = (llf(directions) - llf(-directions)) / (2 * h)
    hessian = [
        (llf(d + directions) - llf(d - directions) - llf(directions - d) + llf(-d - directions))
        for d in directions
    ]
    scale = np.abs(found.observed).max()
    np.testing.assert_allclose(basis.T @ found.gradient, gradient, atol=1e-6 * scale)
    np.testing.assert_allclose(found.observed, -np.array(hessian) / (4 * h * h), atol=1e-5 * scale)


def test_unit_scores_equal_numerical_ones(point):
    own, theta = point
    basis = own.space.tangent(theta).basis
    scores = np.hstack([part for _, part in unit_scores(own.model, theta, basis)])
    for score, direction in zip(scores, basis.toarray().T, strict=True):
        up, down = (
            normalize(log_joint(own.model, theta + h * direction))[0] for h in (1e-6, -1e-6)
        )
        np.testing.assert_allclose(score, (up - down) / 2e-6, atol=1e-6, rtol=1e-6)


def test_elimination_equals_the_sum_over_all_cells(point):
    own, theta = point
    llf, posterior = normalize(log_joint(own.model, theta))
    workspace = Workspace(own.model)
    found = workspace.expect(theta[None])
    assert found.llf[0] == pytest.approx(llf @ own.model.weights, rel=1e-12)
    by_factor = [own.model.marginal(posterior, factor.scope) for factor in workspace.factors]
    np.testing.assert_allclose(found.sizes[0], np.vstack(by_factor) @ own.model.weights, rtol=1e-10)


def test_single_precision_is_within_its_stated_noise(point):
    own, theta = point
    single, exact = (
        Workspace(own.model, np.float32),
        Workspace(own.model).expect(theta[None]).llf[0],
    )
    assert abs(single.expect(theta[None]).llf[0] - exact) < single.noise(exact)


def test_an_em_step_climbs_and_keeps_the_constraints(point):
    own, theta = point
    workspace = Workspace(own.model)
    found = workspace.expect(theta[None])
    stepped = own.space.maximize(theta[None], found.sums, Step(1e-13))
    assert workspace.expect(stepped).llf[0] > found.llf[0]
    np.testing.assert_allclose(own.space.project(stepped), stepped, atol=1e-8)


@pytest.mark.parametrize("name", ["items", "membership", "two waves", "restricted", "items beside"])
def test_tables_of_items_give_the_same_information_as_their_scores(name, monkeypatch):
    with threads.numerics():
        own = problem(name, rows=900)
        theta = own.space.project(Pilot(own, 1_000).random(np.random.default_rng(1), 1))[0]
        basis = own.space.tangent(theta).basis
        by_scores = information(own.model, theta, basis)
        at, term = max(
            (
                pair
                for pair in enumerate(own.model.terms)
                if isinstance(pair[1].block, Probabilities)
            ),
            key=lambda pair: pair[1].positions.size,
        )
        monkeypatch.setattr(crosstabs, "_MOST_CELLS", 6)
        tables = at, crosstabs.Crosstabs(term.block)
        monkeypatch.setattr(missing_information, "_worth_tabulating", lambda *_: tables)
        by_tables = information(own.model, theta, basis)
    np.testing.assert_allclose(by_tables.gradient, by_scores.gradient, atol=1e-9)
    np.testing.assert_allclose(by_tables.observed, by_scores.observed, atol=1e-8)


def test_crosstabs_equal_products_of_indicators():
    rng, sizes = np.random.default_rng(0), np.array([2, 2, 5, 1, 3, 40, 2, 7, 2])
    codes = rng.integers(sizes[:, None], size=(len(sizes), 500), dtype=np.int8)
    codes[2::3][rng.random((3, 500)) < 0.1] = -1
    weights, block = rng.random((500, 3)), Probabilities(codes, sizes)
    levels = np.vstack(
        [own == np.arange(size)[:, None] for own, size in zip(codes, sizes, strict=True)]
    )
    expected = np.einsum("an,bn,nw->abw", levels, levels, weights)
    np.testing.assert_allclose(crosstabs.Crosstabs(block)(codes, weights), expected, atol=1e-11)
