"""Past a limit, a fit is refused before anything large is allocated."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

MODEL = "y0..y5 ~ 1 | C(2)"
PLAIN = [f"y{at}" for at in range(30)]
CASES = {
    "text id as item": (f"{MODEL}; name ~ 1", {}, "'name' has 50,000 distinct values"),
    "number as categories": (f"{MODEL}; id ~ 1, family=categorical", {}, "'id' has 50,000"),
    "number as ordinal": (f"{MODEL}; id ~ 1, family=ologit", {}, "'id' has 50,000"),
    "text id as predictor": (f"{MODEL}; C ~ name", {}, "'name' has 50,000 distinct labels"),
    "id as factor": (f"{MODEL}; C ~ C(id)", {}, "'id' has 50,000 distinct labels"),
    "computed factor": (f"{MODEL}; C ~ C(id + 1)", {}, "limit of 1,000"),
    "crossed factors": (f"{MODEL}; C ~ C(site):C(day)", {}, "limit of 1,000"),
    "id as group": (MODEL, {"group": "id"}, "more than 100 values"),
    "text id as group": (MODEL, {"group": "name"}, "more than 100 values"),
    "all interactions": (f"{MODEL}; C ~ {'*'.join(PLAIN[6:])}", {}, "limit of 1,000"),
    "high power": (f"{MODEL}; C ~ ({'+'.join(PLAIN[6:])})**12", {}, "limit of 1,000"),
    "huge spline": (f"{MODEL}; C ~ bs(id, df=100000)", {}, "limit of 1,000"),
    "huge polynomial": (f"{MODEL}; C ~ poly(id, 100000)", {}, "limit of 1,000"),
    "classes": ("y0..y5 ~ 1 | C(100000)", {}, "200"),
    "parameters": ("site + day ~ 1 | C(200), family=categorical", {}, "limit is 10,000"),
    "starts": (MODEL, {"starts": 10**9}, "100,000"),
    "length": (f"{MODEL}; C ~ {'y7 + ' * 50_000}y8", {}, "limit of 200,000"),
    "nesting": (f"{MODEL}; C ~ {'(' * 5_000}y7{')' * 5_000}", {}, "limit of 30"),
}
SCRIPT = """
import json, resource, sys
import numpy as np, pandas as pd
import lcapy as lc
import formulaic

rng, rows = np.random.default_rng(0), 50_000
data = pd.DataFrame(rng.integers(2, size=(rows, 30))).add_prefix("y")
data = data.assign(id=range(rows))
data["site"], data["day"] = rng.integers(90, size=(2, rows))
data["name"] = "p" + data["id"].astype(str)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, used + 2**29))
found = {}
for name, (formula, options, _) in json.load(sys.stdin).items():
    try:
        found[name] = f"fitted: {lc.fit(formula, data, progress=False, **options).llf}"
    except (lc.LcapyError, MemoryError) as error:
        found[name] = f"{type(error).__name__}: {error}"
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def outcomes():
    if sys.platform != "linux":
        pytest.skip("the memory cap needs Linux")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        input=json.dumps(CASES),
        capture_output=True,
        text=True,
        timeout=300,
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", CASES)
def test_refused_under_a_memory_cap(outcomes, name):
    assert outcomes[name].startswith(("DataError", "ModelError", "FormulaError"))
    assert CASES[name][2] in outcomes[name]
