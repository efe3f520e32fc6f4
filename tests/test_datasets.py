import numpy as np
import pandas as pd
import pytest

from lcapy import datasets
from lcapy.errors import DataError

ROWS = {
    "carcinoma": 118,
    "cheating": 319,
    "cheating3": 8,
    "conference": 576,
    "diabetes": 145,
    "doctor_visits": 4406,
    "election": 1785,
    "growth": 1988,
    "gss82": 1202,
    "risk": 1500,
    "values": 216,
    "waves": 1000,
}
SIMULATED = {"conference", "growth", "risk", "waves"}


def test_every_data_set_loads_and_is_credited():
    assert {name: len(datasets.load(name)) for name in datasets.names()} == ROWS
    for name in ROWS:
        text = datasets.describe(name)
        assert [text.count(f"- {part}:") for part in ("Credit", "Source", "Terms")] == [1, 1, 1]
        assert text.startswith("Simulated.") == (name in SIMULATED)


@pytest.mark.parametrize(
    "name", ["values", "carcinoma", "cheating", "gss82", "election", "cheating3"]
)
def test_polcas_data_are_unchanged(polca, name):
    expected = pd.read_csv(polca.folder / f"{name.replace('cheating3', 'cheat3')}.csv")
    pd.testing.assert_frame_equal(datasets.load(name).astype(expected.dtypes), expected)


def test_diabetes_equals_statas_copy_as_four_byte_floats(stata):
    measures = ["glucose", "insulin", "sspg"]
    expected = stata.data("diabetes_k2")[measures].to_numpy("float32")
    np.testing.assert_array_equal(datasets.load("diabetes")[measures].astype("float32"), expected)


def test_levels_keep_their_order_and_not_the_alphabets():
    purpose = datasets.load("gss82")["PURPOSE"].cat
    assert purpose.ordered
    assert list(purpose.categories) == ["Good", "Depends", "Waste of time"]


def test_doctor_visits_match_deb_and_trivedi():
    visits = datasets.load("doctor_visits")
    assert visits["age"].min() == 66
    means = visits[["drvisits", "age", "chronic", "private", "female"]].mean()
    np.testing.assert_allclose(means, [5.77, 74.02, 1.54, 0.78, 0.60], atol=0.005)


def test_conference_is_drawn_from_the_published_model(stata):
    published = stata["conference_k3"]["published"]["item_means"]
    means = datasets.load("conference").mean()
    assert list(means.index) == list(published)
    three_standard_errors = 3 * 0.5 / np.sqrt(576)
    np.testing.assert_allclose(means, [*map(float, published.values())], atol=three_standard_errors)


def test_growth_has_unequal_rows_and_person_level_covariates():
    persons = datasets.load("growth").groupby("person")
    assert persons.size().nunique() > 3
    assert (persons[["support", "sex"]].nunique() == 1).all(axis=None)


@pytest.mark.parametrize("call", [datasets.load, datasets.describe])
def test_a_misspelt_name_gets_the_nearest(call):
    with pytest.raises(DataError, match="Did you mean 'election'"):
        call("elections")
