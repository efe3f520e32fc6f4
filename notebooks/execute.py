"""Run the notebooks and store their output: `python notebooks/execute.py [NOTEBOOK ...]`."""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

FOLDER = Path(__file__).resolve().parent
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))


def execute(path: Path) -> nbformat.NotebookNode:
    """The notebook with fresh output, from this checkout and without progress bars or timings."""
    notebook = nbformat.read(path, as_version=4)
    environment = {**os.environ, "PYTHONPATH": str(FOLDER.parent), "TQDM_DISABLE": "1"}
    environment.pop("MPLBACKEND", None)
    with tempfile.TemporaryDirectory() as scratch:
        client = NotebookClient(notebook, timeout=300, record_timing=False)
        client.km = AsyncKernelManager(transport="ipc", ip=f"{scratch}/kernel")
        client.execute(cwd=scratch, env=environment)
    notebook.metadata["language_info"] = {"name": "python"}
    return notebook


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        nbformat.write(execute(path), path)
        print(path.name)
