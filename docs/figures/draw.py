"""Redraw the figures of plots.md by running its examples: `python docs/figures/draw.py`."""

import contextlib
import re
import tempfile
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n!\[[^]]*\]\(([^)]*)\))?", re.DOTALL)

if __name__ == "__main__":
    pyplot.switch_backend("agg")
    names: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for code, image in EXAMPLE.findall((DOCS / "plots.md").read_text(encoding="utf-8")):
            exec(code, names)
            if image:
                pyplot.savefig(DOCS / image, dpi=130 if "profile" in image else 85)
