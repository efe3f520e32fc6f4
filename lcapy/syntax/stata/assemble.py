"""Turn a draft into a model graph and its constraints."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace

from lcapy.graph import Association, Equation, Latent, ModelGraph, Options, quote
from lcapy.syntax.scanner import Piece
from lcapy.syntax.stata.draft import Draft, Moment, Path, Predictor
from lcapy.syntax.stata.families import GAUSSIAN, NOMINAL, ORDINAL, SCALED, Stated
from lcapy.syntax.stata.ties import Ties
from lcapy.syntax.stata.varlists import INTERCEPT, Term

_FOR_ANY_FAMILY = ("noconstant", "offset", "exposure")
_NESTED_CODING = (
    "An interaction of factors without their main effects is coded as nested contrasts: the fit "
    "is Stata's, but those coefficients are not. With ## they agree."
)
_CHAINED = (
    "Each latent variable is a logit on those before it. The fit is that of one joint logit, but "
    "the membership intercepts are not its intercepts."
)


@dataclass
class _Response:
    """One response's equation in each class."""

    latent: str | None
    place: Piece
    by_class: dict[int, Equation] = field(default_factory=dict)
    structure: tuple[int, str] | None = None  # which covstructure(), and its kind

    def families(self) -> set[object]:
        return {dict(equation.options)["family"] for equation in self.by_class.values()}

    def shapes(self) -> dict[Equation, list[int]]:
        """The classes of each distinct equation, with the response's name left out."""
        shapes: dict[Equation, list[int]] = {}
        for number, equation in self.by_class.items():
            shapes.setdefault(replace(equation, responses=()), []).append(number)
        return shapes


class Assembly:
    """The `graph` and `constraints` of a draft, Stata's `term_names`, and `notes`."""

    def __init__(self, draft: Draft, command: Piece) -> None:
        self.draft, self.ties = draft, Ties()
        self.term_names: dict[str, str] = {}
        self.notes: dict[str, None] = {}
        self.terms: dict[Term, Term] = {}
        by_subject: dict[str, list[Path]] = {}
        for path in draft.paths:
            by_subject.setdefault(path.subject, []).append(path)
        if not by_subject:
            raise command.error("The model has no response. Add a path such as (y1 y2 <- ).")
        self.responses = {name: self._response(paths) for name, paths in by_subject.items()}
        for name in draft.counts:
            if all(response.latent != name for response in self.responses.values()):
                raise command.error(f"{name} governs no response. Add a path such as ({name}: y).")
        associations = self._associations()
        equations = self._equations()
        latents = tuple(self._latent(name, equations) for name in draft.counts)
        self.graph = ModelGraph(equations, latents, associations)
        self.constraints = self.ties.constraints()

    def _response(self, paths: list[Path]) -> _Response:
        response = _Response(paths[0].latent, paths[0].place)
        for path in paths:
            if path.latent != response.latent:
                raise path.place.error(f"{path.subject} can have only one latent variable.")
        for number in self.draft.classes(response.latent):
            own = [path for path in paths if path.only_class in (None, number)]
            # A class that no path mentions has the same family and no predictors.
            options = self._options(own or paths)
            if not own and options["family"] == "pointmass":
                raise response.place.error(f"Say how {paths[0].subject} varies in class {number}.")
            predictors = [predictor for path in own for predictor in path.predictors]
            response.by_class[number] = self._equation(paths[0], number, predictors, options)
        if response.families() == {"pointmass"}:
            raise response.place.error("A point mass needs another kind of component beside it.")
        return response

    def _options(self, paths: list[Path]) -> Stated:
        options: Stated = {}
        for path in paths:
            for name, value in path.options.items():
                if options.setdefault(name, value) != value:
                    raise path.place.error(f"{path.subject} has two settings of {name}. Keep one.")
        for name, value in self.draft.defaults.items():
            if name in _FOR_ANY_FAMILY or not any("family" in path.options for path in paths):
                options.setdefault(name, value)
        return {"family": "gaussian", **options}

    def _equation(
        self, path: Path, number: int, predictors: list[Predictor], options: Stated
    ) -> Equation:
        name, family = path.subject, options["family"]
        if "lower" in options:
            name, options["upper"] = str(options.pop("lower")), name
        if "base" in options and family not in NOMINAL:
            raise path.place.error("A base level applies only to mlogit.")
        constant = not options.pop("noconstant", None) or family in ORDINAL
        if family == "pointmass":
            if predictors:
                raise predictors[0].place.error("A point mass has no predictors.")
            own = tuple(item for item in options.items() if item[0] not in _FOR_ANY_FAMILY)
            return Equation((name,), "0", path.latent, options=own)
        text = self._right_side(predictors, constant)
        for predictor in predictors:
            if predictor.tie is not None:
                if family in NOMINAL:
                    raise predictor.tie.error("@ on an mlogit response is not supported.")
                parameter = f"{name}~{self._column(predictor)}{_suffix(path.latent, number)}"
                self.ties.add(parameter, predictor.tie)
        return Equation((name,), text, path.latent, None, (*options.items(), *self._equal(family)))

    def _right_side(self, predictors: list[Predictor], constant: bool = True) -> str:
        # One spelling for each term, so that a#b and b#a name the same parameter.
        terms = dict.fromkeys(self.terms.setdefault(p.term, p.term) for p in predictors)
        full_sets = 0
        for predictor in predictors:
            self.term_names.update(predictor.term.spellings())
            operators = [factor.operator for factor in predictor.term.factors]
            categorical = bool(operators) and all(op.startswith("i") for op in operators)
            full_sets += "ibn" in operators
            # A formula gives one factor all its levels exactly when there is no intercept.
            if ("ibn" in operators and (constant or not categorical or full_sets > 1)) or (
                categorical and not constant and not full_sets
            ):
                raise predictor.place.error(
                    "ibn. and noconstant are supported only together, on the first factor variable."
                )
        if any(term.lacks_margins(terms) for term in terms):
            self.notes[_NESTED_CODING] = None
        texts = [str(term) for term in terms if term != INTERCEPT]
        return " + ".join(texts if constant else ["0", *texts]) or "1"

    def _column(self, predictor: Predictor) -> str:
        """The name of the design column that a constraint is about."""
        if not predictor.term.is_one_column:
            raise predictor.place.error(
                "A constraint on a whole factor variable, or its use for only some classes, is "
                "not supported. List its levels, as in 2.race 3.race."
            )
        return str(self.terms[predictor.term])

    def _equal(self, family: object) -> Options:
        said = self.draft.invariant
        if not self.draft.counts or said == {"errvar", "scale"}:
            return ()
        shared = {
            "all": "all" in said,
            "intercepts": "cons" in said,
            "slopes": "coef" in said,
            "variances": "errvar" in said
            if family in GAUSSIAN
            else "scale" in said and family in SCALED,
            "covariances": "errvar" in said and family == "gaussian",
        }
        return (("equal", tuple(word for word, holds in shared.items() if holds) or ("none",)),)

    def _gaussian(self, name: str, place: Piece) -> _Response:
        response = self.responses.get(name)
        if response is None or not response.families() & set(GAUSSIAN):
            raise place.error(f"{name} is not a Gaussian response, so it has no error term.")
        return response

    def _associations(self) -> tuple[Association, ...]:
        moments, covered = list(self.draft.moments), set[str]()
        everyone = [name for name, r in self.responses.items() if r.families() == {"gaussian"}]
        for index, structure in enumerate(self.draft.structures):
            names = structure.responses or everyone
            if not names or covered.intersection(names):
                raise structure.place.error("covstructure() needs Gaussian responses of its own.")
            covered.update(names)
            members = [self._gaussian(name, structure.place) for name in names]
            shapes = {shape for member in members for shape in member.shapes()}
            if structure.kind == "diagonal" or len(names) == 1:
                continue
            if len(shapes) == 1:
                for member in members:
                    member.structure = index, structure.kind
            elif structure.kind == "unstructured":
                moments += [
                    Moment(pair, structure.place) for pair in itertools.combinations(names, 2)
                ]
            else:
                raise structure.place.error(
                    f"covstructure(, {structure.kind}) is supported only for responses with the "
                    "same predictors."
                )
        order = {name: place for place, name in enumerate(self.responses)}
        shared = self.draft.invariant & {"errvar", "all"} or not self.draft.counts
        options: Options = () if shared else (("equal", ("none",)),)
        pairs: dict[Association, None] = {}
        for moment in moments:
            members = [self._gaussian(name, moment.place) for name in moment.responses]
            names = sorted(moment.responses, key=order.__getitem__)
            first, last = members[0], members[-1]
            if len(names) == 2 and not (first.structure and first.structure == last.structure):
                pairs[Association(names[0], names[1], options)] = None
            if moment.tie is not None:
                stem = f"{'cov' if len(names) == 2 else 'var'}({','.join(names)})"
                for number in self.draft.classes(first.latent, moment.only_class):
                    self.ties.add(stem + _suffix(first.latent, number), moment.tie)
        return tuple(pairs)

    def _equations(self) -> tuple[Equation, ...]:
        """One equation for all the responses that are modelled alike."""
        alike: dict[tuple[Equation, object], list[str]] = {}
        for response in self.responses.values():
            shapes = response.shapes()
            for shape, classes in shapes.items():
                if len(shapes) > 1:
                    shape = replace(shape, classes=tuple(classes))
                if response.structure:
                    stated = (*shape.options, ("covariance", response.structure[1]))
                    shape = replace(shape, options=stated)
                name = str(response.by_class[classes[0]].responses[0])
                alike.setdefault((shape, response.structure), []).append(name)
        return tuple(replace(shape, responses=tuple(names)) for (shape, _), names in alike.items())

    def _latent(self, name: str, equations: tuple[Equation, ...]) -> Latent:
        names, count = list(self.draft.counts), self.draft.counts[name]
        if earlier := names[: names.index(name)]:
            # A chain of saturated logits leaves every joint class probability free.
            self.notes[_CHAINED] = None
            return Latent(name, count, " * ".join(map(quote, earlier)))
        paths = self.draft.membership
        if not paths:
            # Stata's predictors are meant for the responses; `C ~ 1` says so.
            direct = any(equation.predictors not in ("0", "1") for equation in equations)
            return Latent(name, count, "1" if direct and len(self.responses) > 1 else None)
        text = self._right_side([predictor for path in paths for predictor in path.predictors])
        self._restrict_membership(name, paths)
        return Latent(name, count, text)

    def _restrict_membership(self, name: str, paths: list[Path]) -> None:
        base = self.draft.bases.get(name, 1)
        others = [number for number in self.draft.classes(name) if number != base]

        def against_base(predictor: Predictor, number: int) -> str:
            """Stata's coefficient, in ours, which are against class 1."""
            own, theirs = (f"{name}~{self._column(predictor)}[{k}]" for k in (number, base))
            return own if base == 1 else f"(-{theirs})" if number == 1 else f"({own} - {theirs})"

        present = set()
        for path in paths:
            if path.only_class == base and path.predictors:
                raise path.place.error(f"Class {base} is the base class, which has no predictors.")
            for number in [path.only_class] if path.only_class else others:
                for predictor in path.predictors:
                    present.add((predictor.term, number))
                    if predictor.tie is not None:
                        self.ties.add(against_base(predictor, number), predictor.tie)
        for predictor in (p for path in paths for p in path.predictors if p.term != INTERCEPT):
            absent = [number for number in others if (predictor.term, number) not in present]
            self.ties.zeros += [against_base(predictor, number) for number in absent]


def _suffix(latent: str | None, number: int) -> str:
    return f"[{number}]" if latent else ""
