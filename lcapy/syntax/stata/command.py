"""Read pasted text: declarations, prefixes and one model."""

from __future__ import annotations

import re
from collections.abc import Sequence

from lcapy.errors import FormulaError
from lcapy.syntax.scanner import Piece, check_text
from lcapy.syntax.stata.assemble import Assembly
from lcapy.syntax.stata.draft import Draft
from lcapy.syntax.stata.estimators import (
    ESTIMATORS,
    Survival,
    read_estimator,
    read_stset,
    stored_survival,
)
from lcapy.syntax.stata.fmm import read_fmm
from lcapy.syntax.stata.gsem import read_gsem
from lcapy.syntax.stata.settings import Settings
from lcapy.syntax.stata.source import choose, commands, first_word, unabbreviate
from lcapy.syntax.stata.translation import Translation
from lcapy.syntax.stata.varlists import Variables

_COMMANDS = f"gsem fmm svy svyset stset estat est:imates {ESTIMATORS}"
_PLAIN_NOTES = {
    "regress": "The fit is by maximum likelihood, so the variance divides by n, not n - k.",
    "mlogit": "Without baseoutcome(), the base is the lowest level, not the most frequent.",
}


def translate(command: str, columns: Sequence[str]) -> Translation:
    """Read a Stata command, with any `svyset` or `stset` before it.

    Parameters
    ----------
    command : str
        As typed in a do-file or copied from a log. `;` also separates commands.
    columns : sequence of str
        The data's columns in order, for ranges, wildcards and abbreviations.

    Raises
    ------
    FormulaError
        At whatever is wrong or not supported.

    Examples
    --------
    >>> translate("fmm 2: poisson visits c.age##c.age", ["visits", "age"]).graph
    visits ~ age + I(age ** 2) | Class(2), family=poisson, equal=none
    """
    check_text(command, "gsem (y1 y2 <- ), lclass(C 2)")
    settings = Settings(Variables(columns))
    survival = stored_survival(settings.variables)
    design = times = model = None
    for piece in commands(command):
        piece = _without_quietly(piece)
        word, rest = first_word(piece)
        name = choose(word, _COMMANDS, "command")
        if name in ("estat", "estimates"):
            settings.notes.append(f"'{piece.text}' was not run. Use the methods of the fit.")
        elif model is not None:
            raise piece.error("Give one model at a time, after its svyset or stset.")
        elif name == "svyset":
            design = rest
        elif name == "stset":
            times = rest
        else:
            model = piece
    if model is None:
        raise FormulaError("Expected a model, such as gsem or fmm.", command, len(command))
    model = _without_svy(model, design, settings)
    if times is not None:
        # Its rows and weights hold only for survival commands.
        uses_times = "streg" in model.text
        survival = read_stset(times, settings if uses_times else Settings(settings.variables))
    draft = _read_model(model, settings, survival)
    draft.share_base_levels()
    assembly = Assembly(draft, model)
    if assembly.constraints and "group" in settings.fields:
        raise model.error("Constraints together with group() are not supported.")
    factors = [factor for term in assembly.terms for factor in term.factors]
    return Translation(
        assembly.graph,
        assembly.constraints,
        tuple(draft.bases.get(name, 1) for name in draft.counts),
        quantities=tuple({f.column: None for f in factors if f.operator not in ("i", "ibn")}),
        factors=tuple({f.column: None for f in factors if f.operator in ("i", "ibn")}),
        term_names=tuple(assembly.term_names.items()),
        notes=(*settings.notes, *assembly.notes),
        **settings.fields,
    )


def _without_quietly(piece: Piece) -> Piece:
    word, rest = first_word(piece)
    if not unabbreviate(word.text, "qui:etly noi:sily"):
        return piece
    return rest.cut(1) if rest.text.startswith(":") else rest


def _without_svy(model: Piece, design: Piece | None, settings: Settings) -> Piece:
    word, rest = first_word(model)
    if word.text != "svy":
        if design is not None:
            settings.notes.append("svyset has no effect, as the command has no svy: prefix.")
        return model
    prefix, command = rest.partition(":")
    if not command:
        raise rest.error("Expected a colon and a command after svy.")
    if design is not None:
        settings.svyset(design)
    settings.svy(prefix)
    return command


def _read_model(model: Piece, settings: Settings, survival: Survival | None) -> Draft:
    word, rest = first_word(model)
    if word.text == "gsem":
        return read_gsem(rest, settings)
    if word.text == "fmm":
        return read_fmm(rest, settings, survival)
    component = read_estimator(model, settings, survival)
    options = component.paths[0].options
    # Outside fmm, glm fixes the negative binomial's dispersion and gives gamma a reciprocal link.
    if component.estimator == "glm" and options["family"] in ("gamma", "nbinomial"):
        if options["family"] == "nbinomial":
            raise word.error("glm with a fixed dispersion is not supported. Use nbreg.")
        if not re.search(r"\bl(?:i|in|ink)?\s*\(\s*log\s*\)", model.text):
            raise word.error("glm's reciprocal link is not supported. Add link(log).")
    if component.estimator in _PLAIN_NOTES:
        settings.notes.append(_PLAIN_NOTES[component.estimator])
    return Draft(set(), paths=component.paths, moments=component.moments)
