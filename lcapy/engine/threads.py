"""Run chunks of rows on the machine's cores, with the same result for any number of them."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Totals = dict[Any, Any]

LANES = 8
_state = threading.local()


@functools.cache
def _blas() -> Any:
    # Once glibc has freed one large array, it stops returning each small temporary to the kernel
    # and faulting it in again, which would make the inner loops three times slower.
    np.empty(30_000_000, np.int8)
    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process id, since threads do not survive a fork."""
    return ThreadPoolExecutor(LANES - 1, thread_name_prefix="lcapy")


@contextmanager
def numerics() -> Iterator[None]:
    """Silence floating-point warnings, and take over the threads that BLAS was allowed.

    Our threads cover the element-wise work too. A worker whose BLAS is limited to one thread, as
    joblib and Dask arrange, therefore uses one.
    """
    if getattr(_state, "threads", 0):
        yield
        return
    allowed = max((library.num_threads for library in _blas().lib_controllers), default=1)
    _state.threads = min(allowed, LANES)
    try:
        # A limit of one may be another thread's, which restoring it here would make permanent.
        with _blas().limit(limits=1) if allowed > 1 else nullcontext(), np.errstate(all="ignore"):
            yield
    finally:
        _state.threads = 0


def total(work: Callable[[Item], Totals], items: Sequence[Item], lanes: int = LANES) -> Totals:
    """Add up the dictionaries that `work` returns, in float64 and in a fixed order."""
    if len(items) == 1:
        return {key: np.asarray(value, float) for key, value in work(items[0]).items()}
    lanes = min(lanes, len(items))
    sums: list[Totals] = [{} for _ in range(lanes)]
    waiting = iter(range(lanes))
    stopped = threading.Event()

    def run() -> None:
        with np.errstate(all="ignore"):
            for lane in waiting:
                for item in items[lane::lanes]:
                    if stopped.is_set():
                        return
                    _add(sums[lane], work(item))

    helpers = min(getattr(_state, "threads", 1), lanes) - 1
    futures = [_pool(os.getpid()).submit(run) for _ in range(helpers)]
    try:
        run()
        for future in futures:
            if not future.cancel():
                future.result()
    finally:
        stopped.set()  # so that Ctrl-C leaves no thread working
    return functools.reduce(_add, sums)


def _add(sums: Totals, more: Totals) -> Totals:
    for key, value in more.items():
        if key in sums:
            sums[key] += value
        else:
            sums[key] = np.asarray(value, float)
    return sums


def slices(units: int, most: int) -> list[slice]:
    """Equal runs of at most `most` units, in a number that two, four or eight threads can share."""
    count = -(-units // max(most, 1))
    count = 1 << max(count - 1, 0).bit_length() if count <= LANES else -(-count // LANES) * LANES
    count = min(count, max(units, 1))
    edges = [units * at // count for at in range(count + 1)]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]
