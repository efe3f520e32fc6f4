import dataclasses
import html
import pickle
import re
import sys
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest

import lcapy as lc
from lcapy.errors import LcapyError
from lcapy.report.table import Table
from lcapy.report.table_numbers import stata_number

NAN = np.nan
WITH_TESTS = ["estimate", "std_err", "z", "p", "ci_low", "ci_high"]
AWKWARD = ["<b>x</b>", "$a$", "a_b", "a|b", "=1+1", "#N/A", "[1]", r"\(x\)", "5% & up"]


def membership():
    """MacDonald (2018), slide 18."""
    rows = [[NAN] * 6, [1.376261, 0.696632, 1.9756, 0.0482, 0.0108875, 2.741635]]
    index = pd.MultiIndex.from_tuples([("1.C", ""), ("2.C", "_cons")])
    return Table(
        pd.DataFrame(rows, index, WITH_TESTS),
        "Generalized structural equation model",
        facts=[("Number of obs", "576")],
        remarks={0: "(base outcome)"},
    )


def means():
    index = [(1, "weekly", ""), (1, "mood", "low"), (1, "mood", "high"), (2, "weekly", "")]
    rows = [[0.5594732, 0.1144653, 0.338218, 0.759382]] * 3 + [[1, NAN, NAN, NAN]]
    columns = ["estimate", "std_err", "ci_low", "ci_high"]
    frame = pd.DataFrame(rows, pd.MultiIndex.from_tuples(index), columns)
    return Table(frame, estimate_label="Margin", se_label="Delta-method", remarks={3: "(boundary)"})


def criteria():
    frame = pd.DataFrame(
        {"n_params": [4, 9], "BIC": [1108.8, 1057.3128], "p": [NAN, 0.84], "best": [False, True]},
        pd.Index([1, 2], name="classes"),
    )
    return Table(frame, flags={(2, "BIC")}, formats={"BIC": ".2f"}, notes=["* lowest"])


def awkward():
    frame = pd.DataFrame(dict.fromkeys(AWKWARD, AWKWARD), AWKWARD)
    text = " ".join(AWKWARD)
    return Table(frame, text, facts=[(text, text)], notes=[text], remarks={0: text})


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.72075391, ".7207539"),
        (-0.00854712, "-.0085471"),
        (115.71234, "115.7123"),
        (6.75995001, "6.75995"),
        (0.0000123, ".0000123"),
        (9.91e-6, "9.91e-06"),
        (-1.98e-11, "-1.98e-11"),
        (1e-100, "1.0e-100"),
        (0.99999999, "1"),
        (9.9999999, "10"),
        (1200.0, "1200"),
        (1234560.2, "1234560"),
        (9999999.7, "1.00e+07"),
        (-0.0, "0"),
        (-np.inf, "-inf"),
    ],
)
def test_numbers_are_written_as_stata_writes_them(value, text):
    assert stata_number(value) == text


def test_a_written_number_is_short_and_reads_back():
    rng = np.random.default_rng(0)
    for value in rng.normal(size=3000) * 10.0 ** rng.integers(-12, 12, 3000):
        text = stata_number(value)
        assert len(text) <= 9
        assert float(text) == pytest.approx(value, rel=5e-3, abs=0)


def test_coefficients_take_statas_layout():
    assert str(membership()).splitlines() == [
        "Generalized structural equation model           Number of obs     =        576",
        "",
        "------------------------------------------------------------------------------",
        "             |      Coef.   Std. Err.      z    P>|z|     [95% Conf. Interval]",
        "-------------+----------------------------------------------------------------",
        "1.C          |  (base outcome)",
        "-------------+----------------------------------------------------------------",
        "2.C          |",
        "       _cons |   1.376261    .696632     1.98   0.048     .0108875    2.741635",
        "------------------------------------------------------------------------------",
    ]


def test_binary_and_polytomous_items_share_a_table():
    assert repr(means()).splitlines()[1:-1] == [
        "             |            Delta-method",
        "             |     Margin   Std. Err.     [95% Conf. Interval]",
        "-------------+------------------------------------------------",
        "1            |",
        "  weekly     |   .5594732   .1144653       .338218     .759382",
        "  mood       |",
        "         low |   .5594732   .1144653       .338218     .759382",
        "        high |   .5594732   .1144653       .338218     .759382",
        "-------------+------------------------------------------------",
        "2            |",
        "  weekly     |          1  (boundary)",
    ]


def test_a_general_table_has_flags_formats_and_whole_numbers():
    assert str(criteria()).splitlines()[1:] == [
        "     classes |   n_params       BIC      p   best",
        "-------------+-----------------------------------",
        "           1 |          4   1108.80          no",
        "           2 |          9   1057.31*   .84   yes",
        "-------------------------------------------------",
        "* lowest",
    ]


def test_formats_and_descriptions_follow_the_index_when_rows_are_relabelled():
    table = Table(
        pd.DataFrame({"value": [482.0, 6624.1134]}, ["df", "AIC"]),
        rows=[("Fit", "d.f."), ("Fit", "Akaike")],
        formats={"df": "d", "AIC": ".3f"},
        descriptions={"AIC": "smaller is better"},
    )
    assert "        d.f. |        482\n      Akaike |   6624.113   smaller is better" in str(table)
    assert "| 482 |" in table.to_markdown(digits=1)
    assert "| 6624.1 |" in table.to_markdown(digits=1)


def test_headings_follow_the_options_and_no_column_or_remark_is_lost():
    frame = membership().frame.assign(n=[3, 41])
    text = str(Table(frame, level=0.975, statistic="t", se_label="Robust", remarks={1: "(fixed)"}))
    for expected in ("[97.5% Conf. Interval]", " t ", "P>|t|", "Robust", " 41", "(fixed)"):
        assert expected in text


def test_long_and_wide_labels_keep_the_rule_straight():
    labels = [("a rather long response name",), ("年齢\nx",)]
    lines = str(Table(membership().frame, rows=labels)).splitlines()
    assert [line.index(" |") for line in (lines[1], lines[3], lines[4])] == [27, 27, 25]


def test_a_wide_table_wraps_into_panels_and_notes_wrap():
    frame = pd.DataFrame(np.arange(1000, 1060).reshape(2, 30)).add_prefix("item")
    facts = [("Model", "y1 + " * 40)]
    text = str(Table(frame, "A title " * 12, facts=facts, notes=["word " * 60]))
    assert max(map(len, text.splitlines())) <= 78
    assert sorted(map(int, re.findall(r"\d{4}", text))) == list(range(1000, 1060))
    assert (text.count("word"), text.count("y1"), text.count("title")) == (60, 40, 12)


@pytest.mark.parametrize("export", ["to_text", "to_html", "to_latex", "to_markdown"])
def test_parts_replace_the_frame_in_every_export(export, tmp_path):
    own = pd.DataFrame({"hidden": [1]})
    table = Table(own, "Résumé", notes=["Last"], parts=(membership(), means()))
    text = getattr(table, export)(digits=3)
    order = ["Résumé", "576", "(base outcome)", "1.376", "1.98", "0.559", "(boundary)", "Last"]
    places = [html.unescape(text).index(word) for word in order]
    assert places == sorted(places)
    assert "hidden" not in text
    assert "1.3762" not in text
    assert getattr(table, export)(tmp_path / "out", digits=3) is None
    assert (tmp_path / "out").read_text(encoding="utf-8") == text + "\n"


@pytest.mark.parametrize("make", [membership, means, criteria, awkward])
def test_every_line_of_an_export_has_the_same_number_of_columns(make):
    grid = ElementTree.fromstring(make().to_html()).find("table[@class='lc-grid']")
    counts = {sum(int(cell.get("colspan", 1)) for cell in row) for row in grid.iter("tr")}
    assert len(counts) == 1
    for line in make().to_markdown().splitlines():
        if line.startswith("|"):
            counts.add(len(re.findall(r"(?<!\\)\|", line)) - 1)
    panels = []
    for lines in tabulars(make()):
        (width,) = {
            line.count(" & ") + sum(int(n) - 1 for n in re.findall(r"multicolumn\{(\d+)", line))
            for line in lines
        }
        panels.append(width)
    counts.add(1 + sum(panels))
    assert len(counts) == 1


def test_labels_stay_text_in_html():
    root = ElementTree.fromstring(awkward()._repr_html_())
    assert root.find(".//b") is None
    assert ["".join(cell.itertext()) for cell in root.iterfind(".//tbody/tr/th")] == AWKWARD
    assert "mathjax_ignore" in root.get("class")
    assert all(piece == "$" for piece in root.itertext() if "$" in piece)


def test_labels_stay_text_in_latex_and_markdown():
    latex, markdown = awkward().to_latex(), awkward().to_markdown()
    for expected in ("$<$b$>$", r"\$a\$", r"a\_b", "a$|$b", "\n{[}1{]}", r"5\% \& up"):
        assert expected in latex
    for expected in (r"\<b\>", r"\$a\$", r"a\_b", r"a\|b", r"\\(x\\)"):
        assert expected in markdown
    assert not re.search(r"<b>|\$a\$|a_b|a\|b", latex + markdown)


def test_a_table_in_parts_has_one_caption_and_one_environment():
    inner = Table(pd.DataFrame(), "Inner", parts=(means(),))
    latex = Table(pd.DataFrame(), "Outcomes\nMethod: BCH", parts=(membership(), inner)).to_latex()
    assert re.findall(r"\\caption\{(.*)\}", latex) == ["Outcomes. Method: BCH"]
    assert re.findall(r"\\begin\{(\w+)\}", latex) == ["center", "tabular", "tabular"]
    assert r"\textbf{Inner}" in latex


def test_excel_holds_unrounded_numbers_and_no_formula(tmp_path):
    path = tmp_path / "table.xlsx"
    Table(pd.DataFrame(), parts=(awkward(), criteria(), membership())).to_excel(path)
    cells = [cell for row in openpyxl.load_workbook(path).active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert {*AWKWARD, 1057.3128, 0.0482, "(base outcome)"} <= {cell.value for cell in cells}
    assert [cell.value for cell in cells if "*" in cell.number_format] == [1057.3128]


def test_a_table_without_rows_still_prints():
    table = Table(membership().frame.iloc[:0], "Nothing")
    assert all("Coef." in text for text in (str(table), table.to_html(), table.to_latex()))


def test_a_table_is_frozen_and_pickles():
    with pytest.raises(dataclasses.FrozenInstanceError):
        means().title = "other"
    assert str(pickle.loads(pickle.dumps(means()))) == str(means())


def test_bad_requests_name_their_cause(tmp_path, monkeypatch):
    with pytest.raises(LcapyError, match="digits"):
        means().to_latex(digits=-1)
    with pytest.raises(LcapyError, match="folder"):
        means().to_html(tmp_path / "absent" / "table.html")
    with pytest.raises(LcapyError, match="xlsx"):
        means().to_excel(tmp_path / "table.csv")
    with pytest.raises(LcapyError, match="1 labels for a frame of 4"):
        Table(means().frame, rows=[("a",)])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(LcapyError, match="pip install openpyxl"):
        means().to_excel(tmp_path / "table.xlsx")


def test_digits_leave_counts_whole():
    table = lc.select("A + B + C + D ~ 1", lc.datasets.load("values"), classes=2)
    assert "| 2 | -504.47 | 9 | 6 | 2.72 |" in table.to_markdown(digits=2)
    assert "| df | 6 |" in table[2].lcgof().to_markdown(digits=2)
    assert "| 1 | 216 | -504.47 |" in lc.compare([table[2]]).to_markdown(digits=2)


def tabulars(table):
    """The lines of cells of each tabular."""
    pieces = re.findall(r"\\toprule\n(.*?)\\bottomrule", table.to_latex(), re.DOTALL)
    return [[line for line in own.splitlines() if line.endswith(r"\\")] for own in pieces]


def test_a_wide_table_stays_on_the_paper_in_latex():
    frame = pd.DataFrame(np.arange(1000, 1060).reshape(2, 30), ["a", "b"]).add_prefix("item")
    found = {}
    for header, *rows in tabulars(Table(frame)):
        names = header.removesuffix(r" \\").split(" & ")[1:]
        assert len(names) <= 8
        for row in rows:
            label, *cells = row.removesuffix(r" \\").split(" & ")
            found |= {(label, name): int(cell) for name, cell in zip(names, cells, strict=True)}
    assert found == frame.stack().to_dict()
    assert r"\begin{table}" not in Table(frame).to_latex()


@pytest.mark.parametrize("levels", [1, 2, 5, 50])
def test_a_long_table_continues_under_its_headings_in_latex(levels):
    names = [["A", "B"], [f"y{j}" for j in range(20)], [f"l{j}" for j in range(levels)]]
    index = pd.MultiIndex.from_product(names)
    table, found = Table(pd.DataFrame({"n": range(len(index))}, index), "Long"), {}
    for _, *rows in tabulars(table):
        assert len(rows) <= 36
        path = []
        for row in rows:
            label, cell = row.removesuffix(r" \\").split(" & ")
            path[label.count(r"\quad") :] = label.split()[-1:]
            if cell:
                found[tuple(path)] = int(cell)
        assert cell, "a heading is left at the foot"
    assert found == table.frame["n"].to_dict()
    assert table.to_latex().count(r"\caption") == 1
    assert r"\begin{table}" not in table.to_latex()


def test_a_long_label_wraps_in_latex():
    label = "How often in the last twelve months did you feel 100% well?"
    latex = Table(pd.DataFrame([[0.25] * 5], [label])).to_latex()
    assert latex.count(r"\toprule") == 1
    assert r"twelve \tabularnewline months did you feel 100\% well?\end{tabular} & .25" in latex


def test_excel_takes_a_table_that_starts_with_a_merged_heading(tmp_path):
    path = tmp_path / "table.xlsx"
    means().to_excel(path)
    assert openpyxl.load_workbook(path).active["B4"].value == 0.5594732
