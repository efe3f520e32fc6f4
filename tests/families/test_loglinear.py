import dataclasses
import itertools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lcapy.errors import ModelError
from lcapy.families import FAMILIES, LogLinear
from tests.families.cases import dense

FAMILY = LogLinear(link="logit", sizes=(3, 3, 2), pairs=((0, 1), (2, 1)))
THETA = np.random.default_rng(0).normal(size=11) / 2
# Every pattern of answers and gaps, but for the empty one.
Y = np.array(list(itertools.product([0, 1, 2, np.nan], [0, 1, 2, np.nan], [0, 1, np.nan])))[:-1].T


def predictors(theta, n):
    return [np.full(n if i < 5 else 1, value) for i, value in enumerate(theta)]


def table():
    a, b, c = np.r_[0, THETA[:2]], np.r_[0, THETA[2:4]], np.r_[0, THETA[4]]
    ab, cb = np.pad(THETA[5:9].reshape(2, 2), (1, 0)), np.pad(THETA[9:].reshape(1, 2), (1, 0))
    odds = np.exp(a[:, None, None] + b[:, None] + c + ab[:, :, None] + cb.T)
    return odds / odds.sum()


def at(theta, **options):
    return dense(FAMILY, FAMILY.prepare(Y, {}), predictors(theta, Y.shape[1]), **options)


def test_missing_items_are_summed_out():
    cells = [tuple(slice(None) if np.isnan(code) else int(code) for code in row) for row in Y.T]
    assert_allclose(at(THETA)[0], np.log([table()[cell].sum() for cell in cells]), 1e-13)
    assert FAMILY.observed(Y, {}).all()
    assert not FAMILY.invalid(Y, {})[0].any()
    assert FAMILY.is_density(Y, {}).shape == (Y.shape[1],)
    assert len(FAMILY.initial(FAMILY.prepare(Y, {}), np.ones(Y.shape[1]))) == len(THETA)


def test_derivatives_equal_numerical_ones():
    _, gradient, hessian = at(THETA)
    for k, step in enumerate(1e-5 * np.eye(len(THETA))):
        up, down = at(THETA + step), at(THETA - step)
        assert_allclose(gradient[:, k], (up[0] - down[0]) / 2e-5, atol=1e-9)
        assert_allclose(hessian[:, k], (up[1] - down[1]) / 2e-5, atol=1e-9)
    assert np.linalg.eigvalsh(at(THETA, exact=False)[2]).max() < 0


def test_a_float32_batch_follows_float64():
    batch = [np.tile(e, (2, 3, 1)) for e in predictors(THETA, Y.shape[1])]
    single = dense(FAMILY, FAMILY.prepare(Y, {}), batch, dtype=np.float32)
    for ours, expected in zip(single, at(THETA), strict=True):
        assert_allclose(ours[1, 2], expected, atol=1e-5)


def test_means_and_samples_follow_the_table():
    n, joint = 40_000, table()
    margins = np.r_[joint.sum((1, 2)), joint.sum((0, 2)), joint.sum((0, 1))]
    assert_allclose(np.ravel(FAMILY.mean(predictors(THETA, 1), {})), margins)
    y = FAMILY.sample(np.random.default_rng(1), predictors(THETA, n), np.zeros((3, n)), {})["y"]
    counts = np.bincount(np.ravel_multi_index(y.astype(int), FAMILY.sizes))
    assert_allclose(counts / n, joint.ravel(), atol=0.006)


def test_json_round_trip():
    assert FAMILIES["loglinear"](**json.loads(json.dumps(dataclasses.asdict(FAMILY)))) == FAMILY


def test_a_huge_table_is_refused():
    with pytest.raises(ModelError, match="Link fewer items"):
        LogLinear(link="logit", sizes=(10,) * 5, pairs=((0, 1),))
