"""A likelihood to maximise."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.model import Model
from lcapy.engine.space.affine import AffinePart
from lcapy.engine.space.space import Space


@dataclass(frozen=True, eq=False)
class Problem:
    """A model, its parameter space, and crude values that are the same in every class."""

    model: Model
    space: Space
    initial: Array

    @cached_property
    def fixed(self) -> Array | None:
        """Which parameters the constraints fix, probabilities aside; None if there are none."""
        found = np.zeros(self.space.size, bool)
        for part in self.space.parts:
            if isinstance(part, AffinePart) and part.basis is not None:
                found[part.positions] = np.linalg.norm(part.basis, axis=1) < 1e-9
        return found if found.any() else None
