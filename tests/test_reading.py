import sys
from importlib.resources import files

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from lcapy.errors import DataError, LcapyWarning
from lcapy.reading import read
from tests import sas_files

NAN = np.nan
PLAIN = pd.DataFrame({"y": [1.0, NAN, 0.0], "pain": ["None", "N/A", NAN], "x": [0.25, -1.5, 3.0]})
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.CSV.gz": lambda frame, path: frame.to_csv(path, index=False, na_rep="NA"),
    "a.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", na_rep="."),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.dta": pyreadstat.write_dta,
    "a.sav": pyreadstat.write_sav,
    "a.xpt": pyreadstat.write_xport,
    "a.sas7bdat": sas_files.write_data,
}


@pytest.fixture
def csv(tmp_path):
    def read_text(text, saved_as="utf-8", **options):
        (tmp_path / "a.csv").write_bytes(text.encode(saved_as))
        return read(tmp_path / "a.csv", **options)

    return read_text


@pytest.fixture(params=["a.dta", "a.sav"])
def labelled(request, tmp_path):
    def round_trip(values, labels):
        frame, path = (
            pd.DataFrame({"id": 1.0, "y": np.array(values, float)}),
            tmp_path / request.param,
        )
        WRITERS[request.param](frame, path, variable_value_labels={"y": labels})
        return read(path)

    return round_trip


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_frame(name, tmp_path):
    WRITERS[name](PLAIN, tmp_path / name)
    frame = read(str(tmp_path / name))
    pd.testing.assert_frame_equal(frame.fillna(NAN), PLAIN, check_dtype=False)


@pytest.mark.parametrize("written", ["OFTEN", "often8."])
def test_a_sas_catalog_gives_labels_in_the_order_of_their_codes(written, tmp_path):
    data, catalog = tmp_path / "a.sas7bdat", tmp_path / "formats.sas7bcat"
    sas_files.write_data(pd.DataFrame({"y": [3, 1, NAN, 2]}), data, formats={"y": written})
    sas_files.write_catalog("OFTEN", {1: "Never", 2: "Sometimes", 3: "Always"}, catalog)
    np.testing.assert_array_equal(read(data)["y"], [3, 1, NAN, 2])
    found = read(data, catalog_file=catalog)["y"]
    assert found.cat.categories.tolist() == ["Never", "Sometimes", "Always"]
    assert found.cat.codes.tolist() == [2, 0, -1, 1]


def test_an_old_excel_file_equals_its_csv_copy():
    folder = files("statsmodels") / "tsa/statespace/tests/results/frbny_nowcast/Nowcasting/data/US"
    if not (folder / "2016-06-29.xls").is_file():
        pytest.skip("this statsmodels does not carry its test data")
    found, expected = read(folder / "2016-06-29.xls"), pd.read_csv(folder / "2016-06-29.csv")
    assert found.columns.tolist() == expected.columns.tolist()
    assert found.isna().any(axis=None)
    np.testing.assert_allclose(found.iloc[:, 1:], expected.iloc[:, 1:], rtol=1e-6)


@pytest.mark.parametrize("name", [*list(WRITERS)[3:], "a.xls", "a.CSV.gz"])
def test_a_damaged_file_is_named(name, tmp_path):
    (tmp_path / name).write_bytes(b"not what it claims to be" * 20)
    with pytest.raises(DataError, match=f"Cannot read '{name}'"):
        read(tmp_path / name)


def test_labels_are_in_code_order_so_that_one_stays_the_success(labelled):
    frame = labelled([1, 0, NAN, 1], {0: "never", 1: "daily", 8: "unused"})
    assert list(frame["y"].cat.categories) == ["never", "daily"]
    assert list(frame["y"].cat.codes) == [1, 0, -1, 1]
    assert frame["y"].cat.ordered
    assert frame.attrs["codes"] == {"y": {"never": 0, "daily": 1}}


def test_a_scale_with_labelled_ends_keeps_its_inner_codes(labelled):
    frame = labelled(range(10, -1, -1), {0: "left", 10: "right"})
    assert list(frame["y"].cat.categories) == ["left", *"123456789", "right"]
    assert frame.attrs["codes"]["y"]["7"] == 7


def test_codes_that_share_a_label_stay_apart(labelled):
    frame = labelled([1, 2, 3], {1: "yes", 2: "other", 3: "other"})
    assert list(frame["y"]) == ["yes", "other (2)", "other (3)"]


@pytest.mark.parametrize("values", [[1.5, 2.5, 99], [*range(80, 100)], [0, 1, 2, 99], [0, 1, -1]])
def test_a_measure_with_an_undeclared_missing_code_stays_numeric_and_says_so(labelled, values):
    with pytest.warns(LcapyWarning, match=r"'y' stays numeric.*\(refused\)"):
        assert list(labelled(values, {99: "refused", -1: "refused"})["y"]) == values


def test_declared_spss_missing_codes_are_missing(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"y": [0.0, 1, 9], "age": [30.0, 999, 41], "town": ["b", "a", "b"]}),
        tmp_path / "a.sav",
        variable_value_labels={
            "y": {0: "no", 1: "yes", 9: "refused"},
            "age": {999: "refused"},
            "town": {"a": "York", "b": "Bath"},
        },
        missing_ranges={"y": [9], "age": [{"lo": 900, "hi": 999}]},
    )
    frame = read(tmp_path / "a.sav")
    assert list(frame["y"].cat.categories) == ["no", "yes"]
    assert list(frame["y"].cat.codes) == [0, 1, -1]
    assert list(frame["town"]) == ["Bath", "York", "Bath"]
    np.testing.assert_array_equal(frame["age"], [30, NAN, 41])


def test_statas_extended_missing_values_are_missing(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"age": [30, "a", 41]}),
        tmp_path / "a.dta",
        variable_value_labels={"age": {"a": "refused"}},
        missing_user_values={"age": ["a"]},
    )
    np.testing.assert_array_equal(read(tmp_path / "a.dta")["age"], [30, NAN, 41])


@pytest.mark.parametrize("options", [{"columns": ["b", "a"]}, {"index_col": "id"}])
def test_stata_labels_follow_their_columns(tmp_path, options):
    labels = {"a": {0: "no", 1: "yes"}, "b": {0: "off", 1: "on"}}
    frame = pd.DataFrame({"id": [7, 8], "a": [0, 1], "b": [0, 1]})
    frame.to_stata(tmp_path / "a.dta", value_labels=labels, write_index=False)
    frame = read(tmp_path / "a.dta", **options)
    assert (list(frame["a"]), list(frame["b"])) == (["no", "yes"], ["off", "on"])


def test_a_file_written_by_stata_reads_without_overflow(stata):
    frame, expected = read(stata.folder / "gsem_mixture.dta"), stata.data("drvisits_slides_k2")
    np.testing.assert_array_equal(frame["age"] ** 2, expected["age"] ** 2)
    np.testing.assert_array_equal(frame["drvisits"], expected["drvisits"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2,3\n4,5,6\n", "same fields as the header"),
        ("a,b\n1,2\n4,5,6\n", "line 3"),
        ("a,b,a\n1,2,3\n", "more than one column named a"),
        ("a;b\n1;2\n", "sep=';'"),
        ("a;b\n1,5;2\n", 'sep=";"'),
        ("My survey\na,b\n1,2\n", "skiprows"),
        ("My survey,,\na,b,c\n1,2,3\n", "skiprows"),
        ("", "No columns"),
    ],
)
def test_a_misshapen_csv_is_refused(csv, text, message):
    with pytest.raises(DataError, match=message):
        csv(text)


def test_repeated_excel_columns_are_refused(tmp_path):
    PLAIN.set_axis(["a", "b", "a"], axis=1).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(DataError, match="more than one column named a"):
        read(tmp_path / "a.xlsx")


def test_repeated_columns_below_a_title_are_refused(csv):
    assert list(csv("Title\na,b\n1,2\n", header=1, index_col=0)) == ["b"]
    with pytest.raises(DataError, match="more than one column named a"):
        csv("Title\na,b,a\n1,2,3\n", header=1)


def test_ordinary_csv_variants_read_alike(csv):
    expected = {"é": [1.5], "é.1": [2]}
    assert csv("é,é.1\r\n1.5,2,\r\n", "utf-8-sig").to_dict("list") == expected
    options = {"sep": ";", "decimal": ",", "skiprows": 1, "encoding": "cp1252"}
    assert csv("Title\né;é.1\n1,5;2\n", "cp1252", **options).to_dict("list") == expected
    with pytest.raises(DataError, match="encoding="):
        csv("é,b\n1,2\n", "cp1252")


def test_spaces_around_names_and_after_commas_are_dropped(csv):
    frame = csv("a , b \n1, yes\n2, NA\n")
    assert frame.count().to_dict() == {"a": 2, "b": 1}
    assert frame["b"][0] == "yes"
    with pytest.raises(DataError, match="more than one column named a"):
        csv("a,a \n1,2\n")


def test_na_values_add_to_the_usual_ones(csv):
    text = "a,b\n-9,-9\nNA,\n1,1\n"
    assert list(csv(text, na_values=-9).count()) == [1, 1]
    assert list(csv(text, na_values={"a": [-9]}).count()) == [1, 2]


def test_na_among_two_letter_codes_is_pointed_out(csv):
    text = "region,y\nEU,1\nNA,\nAS,0\n"
    with pytest.warns(LcapyWarning, match="'NA' in the column 'region'"):
        csv(text)
    assert list(csv(text, keep_default_na=False).count()) == [3, 2]
    assert list(csv(text, keep_default_na=True).count()) == [2, 2]


def test_an_absent_file_format_or_library_is_named(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="There is no file"):
        read(tmp_path / "a.csv")
    (tmp_path / "a.rds").touch()
    with pytest.raises(DataError, match=r"lcapy reads \.csv"):
        read(tmp_path / "a.rds")
    (tmp_path / "a.sav").touch()
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match="pip install pyreadstat"):
        read(tmp_path / "a.sav")
