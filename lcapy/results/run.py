"""How a fit is searched for, and what the search met."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

from lcapy import limits
from lcapy.engine.search import Maximum
from lcapy.errors import Diagnostic, ModelError

_PATIENCE = 1.5  # seconds before a progress bar appears


@dataclass(frozen=True)
class Effort:
    """The keywords of `lcapy.fit` that steer the search, checked."""

    starts: int | None = None
    seed: int = 0
    n_jobs: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.starts is not None:
            object.__setattr__(self, "starts", whole("starts", self.starts, 1, limits.STARTS))
        object.__setattr__(self, "seed", whole("seed", self.seed, 0, 2**63))
        if self.n_jobs is not None and not whole("n_jobs", self.n_jobs, -1_000, 100_000):
            raise ModelError("n_jobs cannot be 0. Use -1 for all cores.")
        if not isinstance(self.progress, bool):
            raise ModelError(f"progress must be True or False, not {self.progress!r}.")


@dataclass(frozen=True, eq=False)
class Run:
    """The record of a search. `maxima` holds the best first, and the rest not fully converged."""

    effort: Effort
    start: str  # "random", "stata" or "given"
    starts: int
    maxima: tuple[Maximum, ...]
    stopped: int = 0
    collapsed: int = 0
    degenerate: bool = False
    chosen: int = 0  # which of the distinct maxima this fit is at
    findings: tuple[Diagnostic, ...] = ()  # those that need the rows

    @property
    def hits(self) -> int:
        return self.maxima[0].hits


def whole(name: str, value: object, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise ModelError(
            f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}."
        )
    return int(value)


def in_parallel(
    function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]], n_jobs: int | None
) -> Iterable[Any]:
    """Results in order. With `n_jobs`, joblib runs the tasks, on whatever backend is configured."""
    if n_jobs in (None, 1) or len(tasks) < 2:
        return (function(*task) for task in tasks)
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs=n_jobs, return_as="generator" if streams else "list")
    results: Iterable[Any] = parallel(delayed(function)(*task) for task in tasks)
    return results


class Progress:
    """A progress bar that appears only once the work has proved long."""

    def __init__(self, shown: bool, description: str, unit: str, total: int | None = None) -> None:
        self.options = {"desc": description, "unit": f" {unit}", "total": total, "leave": False}
        self.due = (
            time.monotonic() + _PATIENCE if shown and "TQDM_DISABLE" not in os.environ else None
        )
        self.count = 0
        self.bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def __call__(self, done: int = 1) -> None:
        self.count += done
        if self.bar is not None:
            self.bar.update(done)
        elif self.due is not None and time.monotonic() > self.due:
            from tqdm import tqdm

            watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            self.bar = tqdm(initial=self.count, mininterval=0.2 if watched else 30, **self.options)
