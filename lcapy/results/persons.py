"""Finds a person's group or predictor of membership for the rows that do not repeat it."""

from __future__ import annotations

import numpy as np

from lcapy.arrays import Array


def holders(missing: Array, person: Array) -> Array:
    """Each row's position, or if its value is missing, that of a row of its person that has it.

    A `person` of -1 is nobody.
    """
    rows, holder = np.arange(len(person)), np.full(person.max() + 2, -1)
    known = ~missing & (person >= 0)
    holder[person[known]] = rows[known]
    return np.where(missing & (holder[person] >= 0), holder[person], rows)
