"""Single-precision stand-ins for NumPy's functions keep their relative accuracy and limits."""

import numpy as np
import pytest

from lcapy.families import numerics

SIZES = np.geomspace(1e-30, 1e30, 5_001)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("log1p", [*SIZES, *-SIZES[SIZES < 1], 0, -1, -2, np.inf, np.nan]),
        ("expm1", [*SIZES[SIZES < 88], *-SIZES, 0, np.inf, -np.inf, np.nan]),
    ],
)
def test_against_double_precision(name, values):
    single = np.array(values, np.float32)
    with np.errstate(all="ignore"):
        found, expected = getattr(numerics, name)(single), getattr(np, name)(single.astype(float))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=5e-7)
    np.testing.assert_array_equal(single, np.array(values, np.float32))
