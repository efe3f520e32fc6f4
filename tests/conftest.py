import json
import os
from pathlib import Path

import pandas as pd
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


class Reference:
    """One folder of published results and their data."""

    def __init__(self, program):
        self.folder = SHARED / "reference" / program
        if not self.folder.is_dir():
            stop = pytest.fail if os.environ.get("LCAPY_REQUIRE_SHARED") else pytest.skip
            stop(f"the published {program} results in ../shared/reference are absent")
        cases = json.loads((self.folder / "cases.json").read_text(encoding="utf-8"))
        self.cases = {case["id"]: case for case in cases}

    def __getitem__(self, name):
        return self.cases[name]

    def data(self, name):
        return pd.read_csv(self.folder / self.cases[name]["data"])


@pytest.fixture(scope="session")
def stata():
    return Reference("stata")


@pytest.fixture(scope="session")
def polca():
    return Reference("polca")


@pytest.fixture(scope="session")
def mplus():
    return Reference("mplus")
