"""A likelihood to maximise."""

from __future__ import annotations

from dataclasses import dataclass

from lcapy.arrays import Array
from lcapy.engine.model import Model
from lcapy.engine.space.space import Space


@dataclass(frozen=True, eq=False)
class Problem:
    """A model, its parameter space, and crude values that are the same in every class."""

    model: Model
    space: Space
    initial: Array
