"""Read a formula into a model graph."""

from __future__ import annotations

import graphlib
import re
from dataclasses import dataclass, field, replace

from lcapy import limits
from lcapy.errors import suggest
from lcapy.graph import DEFAULT_LATENT, Association, Equation, Latent, ModelGraph, Span, class_count
from lcapy.syntax.options import read_options
from lcapy.syntax.rhs import names_in
from lcapy.syntax.scanner import Piece, check_text, quote, scan

# A line goes on if it ends in an operator or the next one starts with one.
_LINE_BREAK = re.compile(r"[-+*:,|~=]\s++|(?<!\s)\s++(?=[-+*:,|~])")
_BAR = re.compile(r"[^([]*+(?P<count>\(_*\))?\s*(?P<classes>\[_*\])?")
_DECLARATION = re.compile(r"[\w.]+\s*\(_*\)")
_PREDICTOR_FAULTS = (
    (re.compile("~"), "A statement has one '~'. Put ';' or a new line between statements."),
    (re.compile("="), "Put a comma before each option, as in 'y ~ x, family=poisson'."),
    (re.compile(r"(?<=[\w)}])\s+(?=[\w{])"), "Join predictors with '+'."),
    (re.compile(r"[-+*/:^]$|^[*/:^]|(?<=[-+])\s*[+*/:^]"), "A term is missing at this operator."),
)
_RESPONSE_FAULTS = (
    (re.compile(r"(?<=\bcbind)\("), "Join responses with '+', or give poLCA's form to lc.polca."),
    (re.compile(r"\("), "A response is a column. Compute it in the data first."),
    (re.compile(r"\.\.\.|[-:]"), "Write a run of columns as y1..y9, or put a name in backticks."),
    (re.compile(","), "Join responses with '+'."),
)


def parse(text_or_graph: str | ModelGraph, classes: int | None = None) -> ModelGraph:
    """Read a formula into its model graph.

    Parameters
    ----------
    text_or_graph : str or ModelGraph
        The formula. A graph passes through.
    classes : int, optional
        Stands for ``| C(classes)``. It must agree with any count in the formula.

    Raises
    ------
    FormulaError
        With the position of the fault.

    Examples
    --------
    >>> print(parse("y1..y4 ~ 1; C ~ age", classes=3))
    y1..y4 ~ 1 | C(3); C ~ age
    """
    if classes is not None:
        classes = class_count(classes)
    if isinstance(text_or_graph, ModelGraph):
        graph = text_or_graph
        if classes is None or {latent.classes for latent in graph.latents} == {classes}:
            return graph
        return parse(str(graph), classes)
    check_text(text_or_graph, "y1 + y2 ~ 1 | C(2)")
    whole = scan(text_or_graph)
    reader = _Reader(classes)
    for statement in _statements(whole):
        reader.read(statement)
    return reader.graph(whole)


def _statements(whole: Piece) -> list[Piece]:
    if "\n" in whole.outline:
        joined = _LINE_BREAK.sub(lambda found: found.group().replace("\n", " "), whole.outline)
        text = "".join(" " if o == " " else t for t, o in zip(whole.text, joined, strict=True))
        whole = replace(whole, text=text, outline=joined.replace("\n", ";"))
    return [statement for statement in whole.split(";") if statement]


def _responses(piece: Piece) -> tuple[str | Span, ...]:
    for pattern, reason in _RESPONSE_FAULTS:
        piece.forbid(pattern, reason)
    responses: dict[str | Span, None] = {}
    for part in piece.split("+"):
        first, last = part.partition("..")
        name = first.name("a response")
        response = name if last is None else Span(name, last.name("the run's last column"))
        if response in responses:
            raise part.error(f"{part.text} is listed twice. Remove one.")
        responses[response] = None
    return tuple(responses)


def checked_predictors(piece: Piece) -> str:
    """A right-hand side, refused if its top level is malformed."""
    if not piece:
        raise piece.error("The right-hand side is empty. Write 1 for no predictors.")
    for pattern, reason in _PREDICTOR_FAULTS:
        piece.forbid(pattern, reason)
    return piece.text


@dataclass
class _Statement:
    """An equation as written, with the places that later errors point at."""

    equation: Equation
    piece: Piece
    bar: Piece | None


@dataclass
class _Reader:
    """Gathers statements; which of them are about membership is known only at the end."""

    classes: int | None
    counts: dict[str, int] = field(default_factory=dict)
    declared_at: dict[str, Piece] = field(default_factory=dict)
    statements: list[_Statement] = field(default_factory=list)
    associations: dict[frozenset[str], Association] = field(default_factory=dict)

    def read(self, statement: Piece) -> None:
        left, right = statement.partition("~")
        if right is None:
            self._read_declaration(statement)
            return
        body, options = right.partition(",")
        if options is not None and "|" in options.outline:
            reason = "The bar comes before the options, as in 'y ~ x | C(2), family=poisson'."
            raise options.error(reason, options.outline.index("|"))
        body, bar = body.partition("|")
        if statement.outline.startswith("~~", statement.outline.index("~")):
            if bar is not None:
                raise bar.error("'~~' holds in every class and takes no bar. Remove it.")
            self._read_association(left, body.cut(1), options)
            return
        responses, predictors = _responses(left), checked_predictors(body)
        latent, classes = (None, None) if bar is None else self._read_bar(bar)
        stated = () if options is None else read_options(options)
        equation = Equation(responses, predictors, latent, classes, stated)
        self.statements.append(_Statement(equation, statement, bar))

    def _read_declaration(self, statement: Piece) -> None:
        """`C(3)` alone declares a latent variable, which fixes their order."""
        if "<-" in statement.text or "->" in statement.text:
            raise statement.error("This looks like Stata. Write '~', or give it to lc.stata.")
        if not (_DECLARATION.fullmatch(statement.outline) or statement.text.startswith("`")):
            reason = "Expected '~' between responses and predictors, as in 'y1 + y2 ~ 1 | C(2)'."
            raise statement.error(reason, len(statement.text))
        name, classes = self._read_bar(statement)
        if classes or name not in self.counts:
            raise statement.error("Expected '~' in this statement.", len(statement.text))

    def _read_association(self, left: Piece, right: Piece, options: Piece | None) -> None:
        stated = () if options is None else read_options(options, allowed=("equal",))
        sides = []
        for side in (left, right):
            if ".." in side.outline:
                raise side.error("'~~' takes no run of columns. Join their names with '+'.")
            sides.append([str(name) for name in _responses(side)])
        if len(self.associations) + len(sides[0]) * len(sides[1]) > limits.PARAMETERS:
            raise left.error(f"There are more pairs than the limit of {limits.PARAMETERS:,}.")
        for first in sides[0]:
            for second in sides[1]:
                if first == second:
                    raise right.error(f"'~~' joins two responses, but {first} is on both sides.")
                pair = frozenset((first, second))
                earlier = self.associations.get(pair, Association(first, second))
                self.associations[pair] = replace(earlier, options=stated or earlier.options)

    def _read_bar(self, bar: Piece) -> tuple[str, tuple[int, ...] | None]:
        found = _BAR.match(bar.outline)
        assert found  # every part of the pattern is optional
        if found.end() < len(bar.outline) or "|" in bar.outline:
            reason = "After the bar comes one latent variable, as in C(3), C[2] or C(3)[1, 2]."
            raise bar.error(reason, max(bar.outline.find("|"), 0) or found.end())
        name = bar.partition("(")[0].partition("[")[0].name("a latent variable, as in C(3)")
        if found["count"]:
            count = bar.cut(*found.span("count")).inside()
            self._declare(name, count.count("The number of classes", limits.CLASSES), count)
        if not found["classes"]:
            return name, None
        parts = bar.cut(*found.span("classes")).inside().split(",")
        classes = {part.count("A class", limits.CLASSES) for part in parts}
        if len(classes) < len(parts):
            raise parts[0].error("A class is listed twice.")
        return name, tuple(sorted(classes))

    def _declare(self, name: str, count: int, place: Piece) -> None:
        if self.classes not in (None, count):
            raise place.error(f"{name}({count}) disagrees with classes={self.classes}. Keep one.")
        if self.counts.setdefault(name, count) != count:
            raise place.error(f"{name} already has {self.counts[name]} classes. Keep one count.")
        self.declared_at.setdefault(name, place)

    def graph(self, whole: Piece) -> ModelGraph:
        if self.classes is not None and not self.counts:
            named = (s.equation.latent for s in self.statements if s.equation.latent)
            self._declare(next(named, DEFAULT_LATENT), self.classes, whole)
        lone = next(iter(self.counts)) if len(self.counts) == 1 else None
        equations = []
        membership: dict[str, list[_Statement]] = {name: [] for name in self.counts}
        for statement in self.statements:
            equation = statement.equation
            subject = equation.sole_subject()
            if subject is not None and subject in membership:
                membership[subject].append(statement)
            elif statement.bar is None:
                equations.append(replace(equation, latent=lone))
            else:
                self._check_bar(equation, statement.bar)
                equations.append(equation)
        if not equations:
            raise whole.error("The formula has no response. Write one, as in 'y1 + y2 ~ 1 | C(2)'.")
        latents = tuple(
            Latent(name, self.counts[name], " + ".join(s.equation.predictors for s in said) or None)
            for name, said in membership.items()
        )
        self._check_latents(latents, equations, membership)
        return ModelGraph(tuple(equations), latents, tuple(self.associations.values()))

    def _check_bar(self, equation: Equation, bar: Piece) -> None:
        name = str(equation.latent)
        if name not in self.counts:
            other = suggest(name, self.counts) if self.counts else " Or pass classes=2."
            raise bar.error(f"{name} has no number of classes. Write {quote(name)}(2).{other}")
        if equation.classes and equation.classes[-1] > self.counts[name]:
            reason = f"{name} has no class {equation.classes[-1]}: it has {self.counts[name]}."
            raise bar.error(reason, bar.outline.index("[") + 1)

    def _check_latents(
        self,
        latents: tuple[Latent, ...],
        equations: list[Equation],
        membership: dict[str, list[_Statement]],
    ) -> None:
        parents = {
            latent.name: [name for name in names_in(latent.predictors or "") if name in membership]
            for latent in latents
        }
        used = {equation.latent for equation in equations}.union(*parents.values())
        cells = 1
        for latent in latents:
            place = self.declared_at[latent.name]
            if (cells := cells * latent.classes) > limits.CELLS:
                raise place.error(f"The joint classes are more than the limit of {limits.CELLS:,}.")
            if latent.name not in used:
                raise place.error(f"{latent.name} governs no response. Name it after a bar.")
        try:
            if any(parents.values()):
                graphlib.TopologicalSorter(parents).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            raise membership[cycle[-1]][-1].piece.error(
                f"A latent variable cannot predict itself: {' -> '.join(cycle)}. Remove one of "
                "these paths or, if a column is meant, rename the latent variable."
            ) from None
