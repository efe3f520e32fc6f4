"""Each notebook runs cleanly, and is stored with its output."""

import re

import nbformat
import pytest

from notebooks.execute import NOTEBOOKS, execute


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def forms(cell):
    """What kinds of output a cell has: a figure, a table, printed text, a warning."""
    return [own.get("name") or sorted(own["data"]) for own in cell.outputs]


def test_there_are_six():
    assert len(NOTEBOOKS) == 6


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_gives_the_kinds_of_output_that_are_stored(path):
    stored, fresh = code_cells(nbformat.read(path, as_version=4)), code_cells(execute(path))
    assert [cell.execution_count for cell in stored] == list(range(1, len(stored) + 1))
    assert not [own.text for cell in fresh for own in cell.outputs if own.get("name") == "stderr"]
    assert list(map(forms, stored)) == list(map(forms, fresh)), "Run notebooks/execute.py."
    assert not re.search(r"site-packages|ipykernel_\d", path.read_text(encoding="utf-8"))
    assert path.stat().st_size < 400_000
