"""Work that is spread over processes gives a serial run's numbers, bit for bit."""

import os

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lcapy as lc
from tests.inference.samples import MODEL, survey

ITEMS = "y1..y5 ~ 1 | C(2)"


def starts(n_jobs):
    fit = lc.fit(MODEL, survey(), starts=200, n_jobs=n_jobs, progress=False)
    return np.append(fit.params, [fit.llf, *fit.maxima["hits"]])


def bootstrap(n_jobs):
    model = "y1..y5 ~ 1 | C(2); C ~ center(x) + region"
    fit = lc.fit(model, survey(), weights="w", cluster="psu", strata="stratum")
    return fit.bootstrap(150, n_jobs=n_jobs, progress=False).cov_params()


def class_counts(n_jobs):
    data = lc.datasets.load("values")
    found = lc.select("A + B + C + D ~ 1", data, [1, 2], blrt=39, n_jobs=n_jobs, progress=False)
    return found.frame.select_dtypes("number")


def all_steps(n_jobs):
    fit = lc.fit(ITEMS, survey(), n_jobs=n_jobs, progress=False)
    return fit.distal("score", vce="bootstrap", draws=130).frame


JOBS = [starts, bootstrap, class_counts, all_steps]


@pytest.fixture(scope="module")
def serial():
    return {job: job(None) for job in JOBS}


def test_local_processes(serial):
    from joblib.externals.loky import get_reusable_executor

    try:
        for job in JOBS:
            assert_array_equal(job(2), serial[job], job.__name__)
    finally:
        get_reusable_executor().shutdown()


def test_a_dask_cluster_that_loses_a_worker(serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    armed, lost = tmp_path / "armed", tmp_path / "lost"

    class Crash(distributed.WorkerPlugin):
        """Once armed, the first worker to finish a task dies, taking the result with it."""

        def transition(self, key, start, finish, **details):
            if start == "executing":
                try:
                    armed.rename(lost)
                except FileNotFoundError:
                    return
                os._exit(1)

    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=str(tmp_path),
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        client.register_plugin(Crash())
        for job in JOBS:
            with distributed.get_task_stream(client) as stream:
                assert_array_equal(job(2), serial[job], job.__name__)
            assert stream.data, f"{job.__name__} sent nothing to the cluster"
        for job in (starts, bootstrap):
            client.wait_for_workers(2, timeout=60)  # with one core left, joblib would stay here
            armed.touch()
            assert_array_equal(job(2), serial[job], job.__name__)
            assert not armed.exists(), f"no worker was lost in {job.__name__}"
