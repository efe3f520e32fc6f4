import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from lcapy.engine import expectation, threads
from lcapy.engine.batched import cholesky, solve
from lcapy.engine.expectation import Workspace
from lcapy.engine.space.base import Step
from lcapy.engine.starts import Pilot
from tests.engine.models import MODELS, problem


@pytest.mark.parametrize("name", MODELS)
def test_chunks_threads_and_caching_change_nothing(name, monkeypatch):
    def step():
        found = Workspace(own.model).expect(theta)
        return np.column_stack([found.llf, own.space.maximize(theta, found.sums, Step(1e-13))])

    with threads.numerics():
        own = problem(name, rows=900)
        theta = Pilot(own, 200).random(np.random.default_rng(0), 3)
        whole = step()
        monkeypatch.setattr(expectation, "CHUNK_ELEMENTS", 1)
        monkeypatch.setattr(expectation, "_CACHE_BYTES", -1)
        by_threads = []
        for count in (1, 3):
            threads._state.threads = count  # until `numerics` ends
            by_threads.append(step())
    np.testing.assert_allclose(by_threads[0], whole, rtol=1e-7, atol=1e-8)
    np.testing.assert_array_equal(*by_threads)


@pytest.mark.parametrize("name", ["items", "regressions", "persons"])
def test_each_start_can_have_its_own_weights(name):
    with threads.numerics():
        own, rng = problem(name), np.random.default_rng(0)
        theta = Pilot(own, 200).random(rng, 2)
        copies = rng.integers(3, size=(2, own.model.units))
        together = Workspace(own.model).expect(theta, copies * own.model.weights).llf
        for start, counts, llf in zip(theta, copies, together, strict=True):
            repeated = own.model.take(np.repeat(np.arange(len(counts)), counts))
            assert Workspace(repeated).expect(start[None]).llf[0] == pytest.approx(llf, rel=1e-12)


def test_one_bad_matrix_does_not_spoil_its_batch():
    matrices = np.array([[[4.0, 2], [2, 2]], [[1, 1], [1, 1]], [[1, 2], [2, 1]]])
    with np.errstate(all="ignore"):
        solved, roots = solve(matrices, np.ones((3, 2, 1))), cholesky(matrices)
    np.testing.assert_allclose(solved[[0, 2], :, 0], [[0, 0.5], [1 / 3, 1 / 3]], atol=1e-15)
    np.testing.assert_allclose(roots[0], [[2, 0], [1, 1]])
    assert np.isnan(solved[1]).all()
    assert np.isnan(roots[2, 1, 1])


def test_blas_gets_its_threads_back_when_the_first_of_two_fits_ends_first():
    script = """
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_info
        from lcapy.engine import threads

        before, first, second = threadpool_info(), threads.numerics(), threads.numerics()
        with ThreadPoolExecutor(1) as other:
            with ThreadPoolExecutor(1) as one:
                one.submit(first.__enter__).result()
                other.submit(second.__enter__).result()
                one.submit(first.__exit__, None, None, None).result()
            other.submit(second.__exit__, None, None, None).result()
        print(threadpool_info() == before)
    """
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.check_output(command, env=environment, text=True).strip() == "True"
