import subprocess
import sys
from pathlib import Path

import pytest

import lcapy as lc
from lcapy.__main__ import main
from tests.awkward.cases import FILES, MODEL, load

GOODMAN = "A + B + C + D ~ 1 | C(2)"


def test_the_summary_and_three_tables_are_printed():
    command = [sys.executable, "-m", "lcapy", GOODMAN, "values"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert (done.returncode, done.stderr) == (0, "")
    for figure in ("-504.46767", ".720753", ".713587", "2.720"):
        assert figure in done.stdout


def test_options_reach_the_reader_and_the_fit(tmp_path, capsys):
    path = tmp_path / "answers.csv"
    load("m99").to_csv(path, sep=";", decimal=",", encoding="utf-16", index=False)
    options = ["--sep", ";", "--decimal", ",", "--encoding", "utf-16", "--na-values", "-99"]
    assert main([MODEL, str(path), *options]) == 0
    assert "-1617.5866" in capsys.readouterr().out


def test_warnings_show_under_the_summary(capsys):
    assert main([MODEL, str(FILES / "m99.csv")]) == 0
    assert "Warning (suspicious_code)" in capsys.readouterr().out


def test_a_plain_regression_has_no_class_tables(capsys):
    assert main(["drvisits ~ age + chronic, family=poisson", "doctor_visits"]) == 0
    printed = capsys.readouterr().out
    assert "chronic" in printed and "BIC" in printed and "Margin" not in printed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([GOODMAN, "valeus"], "Did you mean 'values'"),
        ([GOODMAN, "absent.csv"], "no file"),
        (["A + ~ 1", "values"], "^"),
        ([GOODMAN, "values", "--sep", ";"], "applies to a file"),
    ],
)
def test_a_mistake_is_a_message(arguments, words, capsys):
    assert main(arguments) == 1
    assert words in capsys.readouterr().err


def test_ctrl_c_leaves_no_traceback(monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(lc, "fit", interrupted)
    assert main([GOODMAN, "values"]) == 130


def test_repeated_list_options_add_up(capsys):
    constraints = ["A[1] = B[1]", "C[2] = D[2]"]
    main([GOODMAN, "values", "--constraints", constraints[0], "--constraints", constraints[1]])
    fit = lc.fit(GOODMAN, lc.datasets.load("values"), constraints=constraints)
    assert str(fit.summary()) in capsys.readouterr().out
    main([MODEL, str(FILES / "m99.csv"), "--na-values", "-99", "--na-values", "-98"])
    assert "-1617.5866" in capsys.readouterr().out
