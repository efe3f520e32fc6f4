"""Read pasted Stata commands: gsem, fmm and the estimators that fmm takes."""

from lcapy.syntax.stata.command import translate
from lcapy.syntax.stata.conditions import Condition, evaluate
from lcapy.syntax.stata.translation import Start, Translation

__all__ = ["Condition", "Start", "Translation", "evaluate", "translate"]
