"""The short cuts in reading and merging rows give what the plain definitions do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from lcapy.design.columns import Reader
from lcapy.design.patterns import collapse
from lcapy.design.scaling import resolution_floor


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, np.nan, 5, 2],
        [-3, np.nan, -0.0, 96],
        [0, 100, np.nan],
        [-1, 1e-20, 1],
        [1, 1.5, 2],
        [7, np.nan],
        [np.nan, np.nan],
        [2.0**53 - 2, 2.0**53 - 1, np.nan],
        [-(2.0**53), 1 - 2.0**53, np.nan],
    ],
)
def test_floats_keep_their_values_as_levels(values):
    values = np.array(values, float)
    column = Reader(pd.DataFrame({"y": values}))("y", "a response")
    assert column.levels == tuple(np.unique(values[~np.isnan(values)]))
    assert_array_equal(column.numbers(""), values)


@pytest.mark.parametrize(
    ("low", "high", "count", "dtype"),
    [
        (0, 2, 7, np.int8),
        (0, 2, 8, bool),
        (0, 128, 1, np.int8),
        (-1, 3, 28, np.int8),
        (-1, 2, 90, np.int8),
        (250, 256, 3, np.uint8),
        (10**15, 10**15 + 3, 4, np.int64),
        (-40_000, -39_998, 2, np.int32),
    ],
)
def test_patterns_are_the_sorted_distinct_rows(low, high, count, dtype):
    rng = np.random.default_rng(0)
    rows = rng.integers(low, high, (400, count)).astype(dtype)[rng.integers(400, size=2_000)]
    distinct, inverse = np.unique(rows, axis=0, return_inverse=True)
    first, pattern = collapse(rows.T, len(rows))
    assert_array_equal(rows[first], distinct)
    assert_array_equal(pattern, inverse.ravel())


@pytest.mark.parametrize("digits", [0, 2, 15])
def test_the_variance_floor_follows_the_smallest_gap_anywhere(digits):
    values = np.append(np.random.default_rng(0).normal(size=9_000).round(digits), 1e-3)
    expected = max(np.diff(np.unique(values)).min() ** 2 / 50, 1e-12 * values.var())
    assert resolution_floor(np.append(np.nan, values)) == pytest.approx(expected, rel=1e-12, abs=0)
