"""What a command says besides the model: rows, weights, variance estimator, starts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from lcapy import limits
from lcapy.syntax.scanner import Piece
from lcapy.syntax.stata.conditions import Condition, both, read_if, read_in
from lcapy.syntax.stata.source import Option, choose, first_word, qualifiers, read_options, words
from lcapy.syntax.stata.translation import Start
from lcapy.syntax.stata.varlists import Variables

_DISPLAY = (
    "nolog log nohead:er notab:le nodvhead:er dvhead:er nocnsr:eport coefl:egend noci nopv:alues "
    "noomit:ted vsquish noempty:cells base:levels allbase:levels nofvlab:el nolstretch cformat() "
    "pformat() sformat() fvwrap() fvwrapon() tr:ace grad:ient showstep hess:ian showtol:erance "
    "nocaps:latent nosh:ow nohr byparm nodots"
)
_RATIOS = "or irr rrr hr tr:atio eform"
_SEARCH = (
    "emopts() iter:ate() tech:nique() dif:ficult tol:erance() ltol:erance() nrtol:erance() "
    "nonrtol:erance"
)
SETTINGS = (
    f"vce() r:obust cl:uster() startv:alues() listwise lev:el() {_DISPLAY} {_RATIOS} {_SEARCH}"
)
_LARGEST_SEED = 2**31 - 1


class Settings:
    """Collects fields of a `Translation`."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self.fields: dict[str, Any] = {}
        self.notes: list[str] = []

    def set(self, name: str, value: object, place: Piece) -> None:
        if self.fields.setdefault(name, value) != value:
            raise place.error(f"This contradicts the {name} given earlier. Keep one.")

    def strip_qualifiers(self, piece: Piece) -> Piece:
        """Take in `if`, `in` and `[weight]`, and return what comes before them."""
        body, parts = qualifiers(piece)
        if len({part.outline[:2] for part in parts}) < len(parts):
            raise parts[-1].error("Give each of if, in and the weights once.")
        for part in parts:
            word, rest = first_word(part)
            if word:
                rows = read_if(rest, self.variables) if word.text == "if" else read_in(rest)
                self.fields["where"] = both(self.fields.get("where"), rows)
            else:
                self._weight(part)
        return body

    def _weight(self, part: Piece) -> None:
        if extra := part.partition("]")[1]:
            raise extra.error("Put a comma before the options.")
        kind, column = part.inside().partition("=")
        word = choose(kind, "fw:eights freq:uency pw:eights iw:eights", "kind of weight")
        name = self.variables.one(kind if column is None else column)
        if self.fields.keys() & {"freq", "weights"}:
            raise part.error("Weights are given twice. Keep one.")
        self.fields["weights" if word == "pweights" else "freq"] = name

    def take(self, options: list[Option]) -> list[Option]:
        """Take in the options of `SETTINGS`, and return the others."""
        return [option for option in options if not self._take(option)]

    def _take(self, option: Option) -> bool:
        name, place = option.name, option.piece
        if name == "vce":
            self._vce(option.argument)
        elif name in ("robust", "cluster"):
            self.set("vce", "robust", place)
            if name == "cluster":
                self.set("cluster", self.variables.one(option.argument), place)
        elif name == "startvalues":
            self.set("start", self._start(option.argument), place)
        elif name == "listwise":
            self.set("listwise", True, place)
        elif name == "level":
            level = option.argument.number()
            if level is None or not 10 <= level <= 99.99:
                raise option.argument.error("level() takes a percentage from 10 to 99.99.")
            self.set("level", level, place)
        elif name in _names(_SEARCH):
            self.notes.append(f"{place.text} has no effect: lcapy runs its own search to the end.")
        elif name in _names(_RATIOS):
            self.notes.append(f"For the ratios that {name} asks for, use summary(eform=True).")
        else:
            return name in _names(_DISPLAY)
        return True

    def _vce(self, argument: Piece) -> None:
        body, more = argument.partition(",")
        word, rest = first_word(body)
        kind = choose(word, "oim opg r:obust cl:uster boot:strap", "variance estimator")
        self.set("vce", "robust" if kind == "cluster" else kind, word)
        if kind == "cluster":
            self.set("cluster", self.variables.one(rest), word)
        elif rest:
            raise rest.error(f"vce({kind}) takes no variable.")
        for option in read_options(more, "r:eps() seed()" if kind == "bootstrap" else ""):
            least = 2 if option.name == "reps" else 0
            number = option.argument.count(f"{option.name}()", _LARGEST_SEED, least)
            self.set(f"bootstrap_{option.name}", number, option.piece)

    def _start(self, argument: Piece) -> Start:
        body, more = argument.partition(",")
        word, rest = first_word(body)
        method = choose(word, "fact:or randomid randompr jitter classid classpr zero", "start")
        start = Start(method)
        if method in ("classid", "classpr"):
            columns = self.variables.many(rest) if method == "classpr" and rest else None
            start = Start(method, tuple(columns or [self.variables.one(rest)]))
        elif rest:
            raise rest.error(f"Arguments to startvalues({method}) are not supported.")
        for option in read_options(more, "draws() seed()"):
            if option.name == "draws":
                start = replace(start, draws=option.argument.count("draws()", limits.STARTS))
            else:
                start = replace(start, seed=option.argument.count("seed()", _LARGEST_SEED, 0))
        return start

    def svyset(self, command: Piece) -> None:
        """Take in a one-stage survey design."""
        if "||" in command.outline:
            reason = "Later sampling stages are not supported. Keep the first."
            raise command.error(reason, command.outline.index("||"))
        self.set("declares_design", True, command)
        body, options = command.partition(",")
        unit = self.strip_qualifiers(body)
        if unit and unit.text != "_n":
            self.set("cluster", self.variables.one(unit), unit)
        for option in read_options(options, "str:ata() psu() vce() single:unit() clear"):
            if option.name in ("strata", "psu"):
                field = "strata" if option.name == "strata" else "cluster"
                self.set(field, self.variables.one(option.argument), option.piece)
            elif option.name != "clear":
                default = "linear:ized" if option.name == "vce" else "mis:sing"
                choose(option.argument, default, f"{option.name}() method")

    def svy(self, prefix: Piece) -> None:
        """Take in what stands between `svy` and its colon."""
        body, options = prefix.partition(",")
        for word in words(body):
            choose(word, "linear:ized", "survey variance estimator")
        self.set("survey", True, prefix)
        self.set("vce", "robust", prefix)
        for option in self.take(read_options(options, f"sub:pop() lev:el() {_DISPLAY}")):
            self.fields["subpop"] = self._subpop(option.argument)

    def _subpop(self, argument: Piece) -> Condition | None:
        inner = Settings(self.variables)
        flag = inner.strip_qualifiers(argument)
        if inner.fields.keys() - {"where"}:
            raise argument.error("subpop() takes a variable, an if condition, or both.")
        if not flag:
            return inner.fields.get("where")
        column = Condition("column", value=self.variables.one(flag))
        known = Condition("!", (Condition("missing", (column,)),))
        return both(inner.fields.get("where"), both(column, known))


def _names(known: str) -> list[str]:
    return known.replace(":", "").replace("()", "").split()
