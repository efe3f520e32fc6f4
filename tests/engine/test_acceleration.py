import numpy as np
import pytest

from lcapy.engine import search, threads
from lcapy.engine.acceleration import accelerated
from lcapy.engine.expectation import Workspace
from lcapy.engine.space.base import Step
from tests.engine.models import MODELS, problem


def test_without_a_move_the_step_is_plain_em():
    trail = np.zeros((6, 4, 5))
    trail[:3] = np.random.default_rng(0).normal(size=(3, 4, 5))
    np.testing.assert_allclose(accelerated(trail), trail[0] + trail[1])


def test_a_slow_linear_iteration_is_overtaken():
    rates, metric = np.geomspace(0.01, 1, 30), np.geomspace(1, 100, 30)
    point, before = np.ones((1, 30)), None
    for _ in range(80):
        site = np.array([point, -rates * point, -metric * rates * point])
        moved = site - (site if before is None else before)
        point, before = accelerated(np.concatenate([site, moved])), site
    assert np.abs(point).max() < 1e-3  # the iteration itself leaves 0.99 ** 80 = 0.45


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_gives_the_slope_along_the_step(name):
    own = problem(name)
    with threads.numerics():
        best, space, workspace = (
            search.search(own, starts=4).solution,
            own.space,
            Workspace(own.model),
        )
        nudge = np.random.default_rng(0).normal(0, 1e-3, best.tangent.basis.shape[1])
        theta = space.move(best.theta, (best.tangent.basis @ nudge)[None])
        _, change, gradient = space.ascend(theta, workspace.expect(theta).sums, Step(1e-13))
        sides = space.restore(space.straighten(theta) + np.array([[-1e-2], [1e-2]]) * change)
        slope = np.diff(workspace.expect(sides, summarize=False).llf)[0] / 2e-2
    assert (gradient * change).sum() == pytest.approx(slope, rel=0.02)
