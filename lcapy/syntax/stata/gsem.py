"""Read the paths and options of `gsem`."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from lcapy import limits
from lcapy.errors import suggest
from lcapy.graph import unused_name
from lcapy.syntax.scanner import Piece
from lcapy.syntax.stata.draft import Draft, Moment, Path, Structure, read_invariant, read_predictors
from lcapy.syntax.stata.families import RESPONSE_OPTIONS, Stated, response_options
from lcapy.syntax.stata.settings import SETTINGS, Settings
from lcapy.syntax.stata.source import Option, choose, first_word, is_group, read_options, words
from lcapy.syntax.stata.varlists import INTERCEPT, items

_OWN = "lcl:ass() lcin:variant() covstr:ucture() cov:ariance() var:iance() gr:oup() gin:variant()"
_REPEATABLE = "lclass lcinvariant covstructure covariance variance"


def read_gsem(command: Piece, settings: Settings) -> Draft:
    """Read what follows the word `gsem`."""
    return _Reader(settings).read(command)


class _Reader:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.variables = settings, settings.variables
        self.draft = Draft(set())
        self.latents: dict[str, str] = {}  # from the command's name to the graph's

    def read(self, command: Piece) -> Draft:
        body, rest = command.partition(",")
        known = f"{_OWN} {SETTINGS} {RESPONSE_OPTIONS}"
        options = self.settings.take(read_options(rest, known, _REPEATABLE))
        self.draft.invariant = read_invariant(options, {"errvar", "scale"})
        self._group({option.name: option for option in options})
        shared = []
        # Classes first, as other options refer to them.
        for option in sorted(options, key=lambda option: option.name != "lclass"):
            if option.name == "lclass":
                self._lclass(option.argument)
            elif option.name == "covstructure":
                self._structure(option.argument)
            elif option.name in ("covariance", "variance"):
                self._moments(option)
            elif option.name not in ("lcinvariant", "group", "ginvariant"):
                shared.append(option)
        self.draft.defaults = response_options(shared, self.variables)
        body = self.settings.strip_qualifiers(body)
        if not body.text.startswith("("):
            self._path(body)
            return self.draft
        for part in body.find_all(r"\(_*\)|[^\s(]+"):
            if not is_group(part):
                raise part.error("Expected a path in parentheses, or a comma before the options.")
            self._path(part.inside())
        return self.draft

    def _group(self, options: dict[str, Option]) -> None:
        stated = options.get("ginvariant")
        if "group" in options:
            known = "cons coef load:ing errv:ar scale means covex all none"
            kinds = (
                [choose(w, known, "parameter") for w in words(stated.argument)] if stated else []
            )
            self.settings.fields["group"] = self.variables.one(options["group"].argument)
            self.settings.fields["group_invariant"] = tuple(kinds)
        elif stated:
            raise stated.piece.error("ginvariant() needs group().")

    def _lclass(self, argument: Piece) -> None:
        body, more = argument.partition(",")
        word, rest = first_word(body)
        if not rest or not word.text.isidentifier() or word.text in self.latents:
            raise body.error("lclass() takes a new name and a number of classes: lclass(C 2).")
        name = unused_name(word.text, {*self.variables.names, *self.draft.counts})
        self.latents[word.text] = name
        count = self.draft.counts[name] = rest.count("The number of classes", limits.CLASSES)
        if math.prod(self.draft.counts.values()) > limits.CELLS:
            raise rest.error(f"The joint classes are more than the limit of {limits.CELLS:,}.")
        for option in read_options(more, "b:ase()"):
            self.draft.bases[name] = option.argument.count("The base class", count)

    def _scope(self, piece: Piece) -> tuple[str | None, int | None, Piece]:
        """Split off `2:`, `2.C:` or `C:`, giving the latent variable, the class and the rest."""
        prefix, rest = piece.partition(":")
        lone = next(iter(self.draft.counts)) if len(self.latents) == 1 else None
        if rest is None:
            return lone, None, piece
        if prefix.number() is None:
            return *self._latent(prefix), rest
        if "group" in self.settings.fields:
            raise prefix.error("Group-specific paths are not supported. For a class, write 1.C:.")
        if lone is None:
            raise prefix.error("A bare class number needs exactly one lclass(). Write it as 1.C:.")
        return lone, prefix.count("The class", self.draft.counts[lone]), rest

    def _latent(self, piece: Piece) -> tuple[str, int | None]:
        if "#" in piece.text:
            raise piece.error("Paths for a joint class of latent variables are not supported.")
        number, name = piece.partition(".")
        text = (name or piece).text
        if text not in self.latents:
            raise piece.error(f"No lclass() declares {text!r}.{suggest(text, self.latents)}")
        latent = self.latents[text]
        if not name or number.text == "i":
            return latent, None
        return latent, number.count("The class", self.draft.counts[latent])

    def _path(self, piece: Piece) -> None:
        body, rest = piece.partition(",")
        latent, only_class, body = self._scope(body)
        left, right = body.partition("<-")
        if right is None and (targets := body.partition("->")[1]) is not None:
            left, right = targets, body.partition("->")[0]
        if not left:
            raise left.error("A path needs a response, as in (y <- x).")
        subjects = items(left)
        named = [item.text.rpartition(".")[2] for item in subjects]
        # Among other responses or with a family, a name that is also a column means the column.
        if all(name in self.latents for name in named) and not rest:
            if only_class:
                raise piece.error("Write the class of a membership path as in (2.C <- x).")
            for subject in subjects:
                self._membership(subject, right)
            return
        options = response_options(read_options(rest, RESPONSE_OPTIONS), self.variables)
        predictors = read_predictors(right, self.variables) if right else []
        if latent is None and self.latents:
            raise piece.error(
                "Responses that depend on the joint class of several latent variables are not "
                "supported. Name the one that governs this path, as in (C: y <- )."
            )
        for subject in subjects:
            subject, tie = subject.partition("@")
            if tie is not None and (len(predictors) != 1 or predictors[0].tie is not None):
                raise tie.error("Put this constraint on a predictor, as in (y <- x@1).")
            own = predictors if tie is None else [replace(predictors[0], tie=tie)]
            for name, base in self._responses(subject):
                path = Path(name, subject, own, options | base, latent, only_class)
                self.draft.paths.append(path)

    def _responses(self, subject: Piece) -> list[tuple[str, Stated]]:
        responses: list[tuple[str, Stated]] = []
        for term in self.variables.terms(subject):
            operator = term.factors[0].operator if len(term.factors) == 1 else ""
            if not re.fullmatch(r"c|i|ib\d+", operator):
                raise subject.error(
                    "A response is a column; paths to one of its levels are not supported."
                )
            base: Stated = {"base": float(operator[2:])} if operator[2:] else {}
            responses.append((term.factors[0].column, base))
        return responses

    def _membership(self, subject: Piece, right: Piece | None) -> None:
        latent, only_class = self._latent(subject)
        others = {name for name, own in self.latents.items() if own != latent}
        # Latent variables are associated anyway, so a path between them adds nothing.
        observed = [
            item
            for item in (items(right) if right else ())
            if only_class or item.text.removeprefix("i.") not in others
        ]
        predictors = [p for item in observed for p in read_predictors(item, self.variables)]
        if others and not predictors:
            return
        if others and (tied := [p.tie for p in predictors if p.tie and p.term == INTERCEPT]):
            raise tied[0].error("With several lclass(), @ on a class intercept is not supported.")
        if any(path.subject != latent for path in self.draft.membership):
            raise subject.error(
                "Predictors of more than one lclass() are not supported: Stata's joint logit is "
                "then not a chain of logits. Give lc.fit a formula such as 'T1 ~ x; T2 ~ T1 + x'."
            )
        self.draft.membership.append(Path(latent, subject, predictors, only_class=only_class))
        # At the head of the chain, its slopes are those of the joint logit.
        self.draft.counts = {latent: self.draft.counts[latent], **self.draft.counts}

    def _errors(self, piece: Piece) -> list[str]:
        if not piece.text.startswith("e."):
            raise piece.error("Only errors of responses, written e.y, are supported here.")
        rest = piece.cut(2)
        return self.variables.many(rest.inside() if is_group(rest) else rest)

    def _structure(self, argument: Piece) -> None:
        body, kind = argument.partition(",")
        if ":" in body.outline:
            raise body.error("A class-specific covstructure() is not supported.")
        if not body or not kind:
            raise argument.error("Write covstructure(e._OEn, unstructured).")
        name = choose(kind, "un:structured diag:onal ex:changeable id:entity", "structure")
        responses = None
        if body.text not in ("e._OEn", "e._En"):
            responses = list(dict.fromkeys(n for word in words(body) for n in self._errors(word)))
        self.draft.structures.append(Structure(name, responses, argument))

    def _moments(self, option: Option) -> None:
        _, only_class, body = self._scope(option.argument)
        size = 2 if option.name == "covariance" else 1
        if only_class and size == 2:
            raise option.argument.error("A class-specific cov() is not supported.")
        for item in body.find_all(r"(?:[^\s*@]++|\s*+[*@]\s*+)++"):
            product, tie = item.partition("@")
            names = tuple(name for part in product.split("*") for name in self._errors(part))
            if len(names) != size or len(set(names)) != size:
                raise item.error("Write var(e.y) for one error and cov(e.y1*e.y2) for two.")
            self.draft.moments.append(Moment(names, item, tie, only_class))
