"""Read the `fmm` prefix, in its standard and its hybrid form."""

from __future__ import annotations

from lcapy import limits
from lcapy.errors import listing
from lcapy.graph import unused_name
from lcapy.syntax.scanner import Piece
from lcapy.syntax.stata.draft import Draft, Path, read_invariant, read_predictors
from lcapy.syntax.stata.estimators import Component, Survival, read_estimator
from lcapy.syntax.stata.settings import SETTINGS, Settings
from lcapy.syntax.stata.source import is_group, read_options

_OWN = "lcin:variant() lcp:rob() lcb:ase()"


def read_fmm(command: Piece, settings: Settings, survival: Survival | None) -> Draft:
    """Read what follows the word `fmm`."""
    prefix, body = command.partition(":")
    if not body:
        raise command.error("Write 'fmm 2: regress y x' or 'fmm: (model) (model)'.")
    count, rest = prefix.partition(",")
    count = settings.strip_qualifiers(count)
    options = settings.take(read_options(rest, f"{_OWN} {SETTINGS}", "lcinvariant"))
    latent = unused_name("Class", settings.variables.names)
    draft = Draft(set())
    if body.text.startswith("("):
        body, rest = body.partition(",")
        options += settings.take(read_options(rest, f"{_OWN} {SETTINGS}", "lcinvariant"))
        components = _hybrid(settings.strip_qualifiers(body), latent, draft, settings, survival)
        if count and count.number() != len(components):
            raise count.error(f"There are {len(components)} components. Leave out the number.")
    else:
        draft.counts[latent] = count.count("The number of classes", limits.CLASSES)
        components = [read_estimator(body, settings, survival, _OWN)]
        options += components[0].others
    for component in components:
        draft.moments += component.moments
        for path in component.paths:
            path.latent = latent
            draft.paths.append(path)
    draft.invariant = read_invariant(options, set())
    for option in options:
        if option.name == "lcbase":
            draft.bases[latent] = option.argument.count("The base class", draft.counts[latent])
        elif option.name == "lcprob":
            predictors = read_predictors(option.argument, settings.variables)
            draft.membership.append(Path(latent, option.piece, predictors))
    return draft


def _hybrid(
    body: Piece, latent: str, draft: Draft, settings: Settings, survival: Survival | None
) -> list[Component]:
    parts = body.find_all(r"\(_*\)|[^\s(]+")
    if len(parts) > limits.CLASSES:
        raise body.error(f"There are more components than the limit of {limits.CLASSES}.")
    components = []
    for number, part in enumerate(parts, 1):
        if not is_group(part):
            raise part.error("Expected a component in parentheses.")
        component = read_estimator(part.inside(), settings, survival, "lcp:rob()")
        components.append(component)
        for path in component.paths:
            path.only_class = number
        for option in component.others:
            predictors = read_predictors(option.argument, settings.variables)
            draft.membership.append(Path(latent, option.piece, predictors, only_class=number))
        if not component.others:
            draft.bases.setdefault(latent, number)
    draft.counts[latent] = len(components)
    if survival and any(component.estimator == "streg" for component in components):
        for component in components:
            if component.estimator == "pointmass":
                _cure(component.paths[0], survival)
    responses = [sorted(path.subject for path in component.paths) for component in components]
    for part, own in zip(parts, responses, strict=True):
        if own != responses[0]:
            raise part.error(f"Every component must model the same: {listing(responses[0])}.")
    return components


def _cure(path: Path, survival: Survival) -> None:
    """Beside `streg`, a point mass is the class that never fails."""
    event = survival.options.get("event")
    if event is None or path.subject not in (event, survival.time) or path.options.get("value"):
        raise path.place.error("A cure model needs a point mass at 0 on stset's failure() column.")
    path.subject, path.options = survival.time, {"family": "pointmass", "event": event}
