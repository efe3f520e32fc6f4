import pytest

import lcapy as lc

ITEMS = "smoke..steal ~ 1 | C(3)"


@pytest.fixture(scope="package")
def risk():
    return lc.datasets.load("risk")


@pytest.fixture(scope="package")
def fit(risk):
    return lc.fit(ITEMS, risk)
