"""Right-hand sides as design matrices. This is the one module that uses formulaic."""

from __future__ import annotations

import keyword
import math
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lcapy import limits
from lcapy.arrays import Array
from lcapy.design.columns import Column, Level, Reader, label
from lcapy.design.term_checks import check_columns, check_expansion, check_operators
from lcapy.errors import DataError, LcapyError, ModelError, listing
from lcapy.syntax.rhs import names_in, split_terms
from lcapy.syntax.scanner import STRING

INTERCEPT = "1"
_FUNCTIONS = {"sqrt": np.sqrt, "abs": np.abs, "log1p": np.log1p}
CONSTANTS = {"np", "contr", "True", "False", "None", "Treatment", "Sum", "Helmert", "Diff", "Poly"}
ALIAS = "_call_"
_MOST_EXPANDED_ROWS = 5_000_000
_TRIAL_ROWS = 2 * limits.PREDICTOR_COLUMNS
_STATEFUL = re.compile(r"\b(?:center|scale|standardize|poly|bs|cr|cs|cc)\(")
_ROW_WISE = {"C", "I", "Q", "log", "exp", "center", "scale", "poly", "bs", *_FUNCTIONS}


@dataclass(frozen=True, eq=False)
class Terms:
    """A right-hand side, with all that was learnt from the data to evaluate it again.

    Attributes
    ----------
    variables
        The columns that it reads, each with its levels if it is categorical.
    names, term_of
        For each column of the design, its name, and the factors of the term that it came from.
    model_spec
        Formulaic's state; None if the terms are plain numeric columns.
    """

    text: str
    variables: Mapping[str, tuple[Level, ...] | None]
    names: tuple[str, ...]
    term_of: tuple[tuple[str, ...], ...]
    model_spec: Any = None

    @property
    def has_intercept(self) -> bool:
        return self.names[:1] == (INTERCEPT,)

    def evaluate(self, columns: Mapping[str, Column], rows: int, strict: bool = True) -> Array:
        """The design (names, rows), NaN where a variable is missing.

        A value that cannot be evaluated is an error, or if not `strict`, missing.
        """
        if not self.variables and self.model_spec is None:
            return np.ones((len(self.names), rows))
        encoders = {} if self.model_spec is None else self.model_spec.encoder_state
        factors = [name for name, (_, state) in encoders.items() if "categories" in state]
        if strict:
            self.check_levels({name: columns[name] for name in self.variables})
        values = _values(self.text, self.variables, columns, factors)
        complete = np.ones(rows, bool)
        for column in values.values():
            complete &= ~pd.isna(column)
        design = np.empty((len(self.names), rows))
        if self.model_spec is None:
            for row, name in zip(design, self.names, strict=True):
                row[:] = values.get(name, 1.0)
        elif complete.any():
            with formulaic_errors(self.text):
                matrix = self.model_spec.get_model_matrix(
                    _frame(self.variables, values, complete), context=_context(self.variables)
                )
            design[:, complete] = np.asarray(matrix, float).T
        return self._masked(design, complete, strict)

    def check_levels(self, columns: Mapping[str, Column]) -> None:
        """Refuse an unknown level, but only in complete rows, from which levels were learnt."""
        for name, column in columns.items():
            levels = self.variables[name]
            if levels is None or column.levels == levels:
                continue
            lacking = np.any([own.missing for own in columns.values()], axis=0)
            (column.take(~lacking) if lacking.any() else column).coded(levels)

    def _masked(self, design: Array, complete: Array, strict: bool) -> Array:
        finite = np.isfinite(design)
        if strict and not (finite.all(axis=0) | ~complete).all():
            faults = (~finite & complete).sum(axis=1)
            raise DataError(
                f"The term {self.names[faults.argmax()]} is infinite or undefined in "
                f"{faults.max():,} row(s). Change the term, or make those values missing."
            )
        design[:, ~(complete & finite.all(axis=0))] = np.nan
        return design


def variables_in(text: str, reader: Reader) -> dict[str, Column]:
    """The columns that a right-hand side reads."""
    names = [
        name
        for name in names_in(text)
        if name in reader.frame.columns or name.split(".")[0] not in CONSTANTS
    ]
    for name in {"0", INTERCEPT} & set(names):
        raise ModelError(f"A predictor named {name!r} reads as the intercept. Rename the column.")
    return {name: reader(name, "a predictor", _is_factor(name, text)) for name in names}


def learn(text: str, columns: Mapping[str, Column], freq: Array | None) -> Terms:
    """Fix the levels and stateful transforms of a right-hand side on the rows that are fitted."""
    pieces = [piece.strip("`") for piece in split_terms(text)]
    if all(p in ("0", "1") or (p in columns and columns[p].numeric) for p in pieces):
        constants = [piece for piece in pieces if piece in ("0", "1")]
        intercept = [INTERCEPT] if constants[-1:] != ["0"] else []
        names = (*intercept, *dict.fromkeys(p for p in pieces if p not in ("0", "1")))
        check_columns(text, len(names))
        plain = tuple(() if name == INTERCEPT else (name,) for name in names)
        return Terms(text, dict.fromkeys(columns), names, plain)
    if not columns:
        empty = () not in expand(text)
        if any(expand(text)):
            raise ModelError(f"The right-hand side {text!r} names no column.")
        return learn("0" if empty else "1", columns, freq)
    complete = ~np.any([column.missing for column in columns.values()], axis=0)
    variables = {name: _levels(text, column.take(complete)) for name, column in columns.items()}
    _check_size(text, variables)
    bare = {factor for term in expand(text) for factor in term}
    for factor in sorted(bare - set(columns)):
        check_operators(factor)
    factors = [name for name, column in columns.items() if name in bare and not column.numeric]
    frame = _frame(variables, _values(text, variables, columns, factors), complete)
    calls = set(re.findall(r"(\w+)\s*\(", text))
    if len(frame) > _TRIAL_ROWS and _makes_levels(text):
        _model_spec(text, frame.sample(_TRIAL_ROWS, random_state=0), variables)
    spec = _model_spec(text, frame, variables)
    if spec.transform_state and freq is not None:  # as if each case had a row of its own
        copies = freq[complete]
        if (copies % 1 == 0).all() and copies.sum() <= _MOST_EXPANDED_ROWS:
            expanded = frame.iloc[np.repeat(np.arange(len(frame)), copies.astype(int))]
            spec = _model_spec(text, expanded.reset_index(drop=True), variables)
    term_of = [_factors(term) for term, own in spec.term_indices.items() for _ in own]
    names = tuple(
        name.replace(ALIAS, "") if factors else INTERCEPT
        for name, factors in zip(spec.column_names, term_of, strict=True)
    )
    learnt = Terms(text, variables, names, tuple(term_of), spec)
    if calls - _ROW_WISE or "[" in text:
        _check_row_wise(learnt, {name: own.take(complete) for name, own in columns.items()})
    return learnt


def _makes_levels(text: str) -> bool:
    """Whether a term computes its categories, so that only a trial tells how many there are."""
    return bool(re.search(r"\bC\((?!\s*(\w+|`[^`]*`)\s*[,)])|\bastype\(", text))


def _check_row_wise(terms: Terms, columns: Mapping[str, Column]) -> None:
    """A term such as I(x - x.mean()) would change its meaning with freq= and on new rows."""
    values = [column.values for column in columns.values()]
    design = terms.evaluate(columns, len(values[0]), strict=False)
    for row in {int(pick(own)) for own in values[:3] for pick in (np.argmin, np.argmax)}:
        one = {name: column.take(slice(row, row + 1)) for name, column in columns.items()}
        alone = terms.evaluate(one, 1, strict=False)[:, 0]
        if not np.allclose(alone, design[:, row], rtol=1e-8, atol=1e-12, equal_nan=True):
            raise ModelError(
                f"A term of {terms.text!r} depends on the other rows, so it would mean something "
                "else in new data. Use center(), scale() or poly(), or make it a column first."
            )


def expand(text: str) -> list[tuple[str, ...]]:
    """Each term's factors; the intercept has none."""
    if all(re.fullmatch(r"[^\W\d]\w*|1", piece) for piece in split_terms(text)):
        return [(), *dict.fromkeys((piece,) for piece in split_terms(text) if piece != "1")]
    from formulaic import Formula

    check_expansion(text)
    with formulaic_errors(text):
        return [_factors(term) for term in Formula(_unquoted(text))]


def _unquoted(text: str) -> str:
    """Formulaic garbles a call that has a keyword, or part of its own name, in backticks."""

    def plain(found: re.Match[str]) -> str:
        name = found[1]
        if name is None or not (name.isidentifier() and name.isascii()):
            return found[0]
        return ALIAS + name if keyword.iskeyword(name) else name

    if _STATEFUL.search(text):  # these cannot evaluate Q(), but backticks mean the same
        text = re.sub(r"""\bQ\(\s*(['"])([^'"`\\]*)\1\s*\)""", r"`\2`", text)
    return re.sub(rf"`([^`]*)`|{STRING}", plain, text)


def _factors(term: Any) -> tuple[str, ...]:
    return tuple(f.expr.replace(ALIAS, "") for f in term.factors if f.expr != INTERCEPT)


def _is_factor(name: str, text: str) -> bool:
    return bool(re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", text))


def _levels(text: str, column: Column) -> tuple[Level, ...] | None:
    declared = _is_factor(column.name, text)
    if column.numeric and not declared:
        return None
    levels = column.levels
    if levels is None:
        levels = tuple(np.unique(column.values).tolist())
    if len(levels) > (limits.PREDICTOR_COLUMNS if declared else limits.LEVELS):
        remedy = "Group its values" if declared else f"Write C({column.name}) if that is meant"
        raise DataError(
            f"The predictor {column.name!r} has {len(levels):,} distinct labels "
            f"({listing(map(label, levels), 3)}), too many to code as dummies. {remedy}."
        )
    return levels


def _check_size(text: str, variables: Mapping[str, Sequence[Level] | None]) -> None:
    def dummies(factor: str) -> int:
        names = [factor] if factor in variables else names_in(factor)
        return max([1, *(len(variables.get(name) or ()) - 1 for name in names)])

    check_columns(text, sum(math.prod(map(dummies, term)) for term in expand(text)))


def _values(
    text: str,
    variables: Mapping[str, tuple[Level, ...] | None],
    columns: Mapping[str, Column],
    factors: Collection[str],
) -> dict[str, Any]:
    """Each variable as formulaic takes it. The `factors` are categorical even outside `C()`."""
    values: dict[str, Any] = {}
    for name, levels in variables.items():
        if levels is None:
            values[name] = columns[name].numbers("a numeric predictor")
            continue
        categories = [int(level) for level in levels] if _are_whole(levels) else list(levels)
        coded = pd.Categorical.from_codes(columns[name].coded(levels, False), categories)
        # A number that is a factor in one term may be a quantity in another.
        numbers = name not in factors and all(isinstance(level, float) for level in levels)
        also_quantity = numbers and _is_factor(name, text) and _outside_factors(name, text)
        values[name] = np.asarray(coded, float) if also_quantity else coded
    return values


def _are_whole(levels: Sequence[Level]) -> bool:
    return all(isinstance(level, float) and level % 1 == 0 for level in levels)


def _outside_factors(name: str, text: str) -> bool:
    outside = re.sub(rf"\bC\(\s*`?{re.escape(name)}`?\s*(?=[,)])", "C(0", text)
    return name in names_in(outside)


def _frame(variables: Mapping[str, Any], values: Mapping[str, Any], rows: Array) -> pd.DataFrame:
    kept = {name: column[rows] for name, column in values.items()}
    for name, column in kept.items():
        levels = variables[name]
        if levels is not None and isinstance(column, np.ndarray) and _are_whole(levels):
            kept[name] = column.astype(int)
    return pd.DataFrame(kept | {ALIAS + n: own for n, own in kept.items() if keyword.iskeyword(n)})


def _context(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Our functions, and an alias for each function that a column's name would hide."""
    from formulaic.transforms import TRANSFORMS

    functions = {**TRANSFORMS, **_FUNCTIONS}
    return {**_FUNCTIONS, **{ALIAS + n: functions[n] for n in variables if n in functions}}


def aliased(text: str, variables: Mapping[str, Any]) -> str:
    """The text that formulaic is given, which calls a hidden function by its alias."""
    context, text = _context(variables), _unquoted(text)
    for name in variables:
        if ALIAS + name in context:
            text = re.sub(rf"(?<![\w.`]){name}(?=\s*\()", ALIAS + name, text)
    return text


def _model_spec(text: str, frame: pd.DataFrame, variables: Mapping[str, Any]) -> Any:
    from formulaic import model_matrix

    given, context = aliased(text, variables), _context(variables)
    with formulaic_errors(text):
        matrix = model_matrix(given, frame, context=context, na_action="ignore", output="numpy")
    check_columns(text, matrix.shape[1])
    return matrix.model_spec


@contextmanager
def formulaic_errors(text: str) -> Iterator[None]:
    from formulaic.errors import DataMismatchWarning

    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except (LcapyError, MemoryError):
        raise
    except Exception as error:  # a term is any Python expression, so it can raise anything
        reason = re.sub(r"\x1b\[[\d;]*m|[⧛⧚]", "", str(error)).replace(ALIAS, "")
        raise ModelError(f"The right-hand side {text!r} cannot be evaluated: {reason}") from None
