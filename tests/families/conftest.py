import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _no_floating_point_warnings():
    """Families are called with numpy's floating-point warnings off."""
    with np.errstate(all="ignore"):
        yield
