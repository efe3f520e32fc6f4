"""Files that version 1 wrote, which every later release must read. Never write them again.

`expected.json` holds what each fit gave before it was saved.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import lcapy as lc
from lcapy.results.evidence import difference
from tests.saving.models import fitted, new_rows, numbers

FOLDER = Path(__file__).with_name("version_1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_version_1_file_gives_its_numbers(name):
    loaded = lc.load(FOLDER / f"{name}.json")
    found = numbers(loaded, new_rows(name))
    for key, values in EXPECTED[name].items():
        np.testing.assert_allclose(found[key], np.array(values, float), 1e-8, 1e-11, err_msg=key)
    assert loaded.params.index[-1] in loaded.summary().frame.index


def test_a_version_1_file_is_comparable_with_a_new_fit():
    assert not difference(lc.load(FOLDER / "binary.json"), fitted("binary"))
