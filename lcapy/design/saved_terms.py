"""Right-hand sides that come from a file: which are safe, and their state as plain values.

Formulaic runs a term as Python, so a saved one may use only the syntax and names listed here.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from lcapy.design import terms
from lcapy.design.term_checks import check_expansion
from lcapy.errors import ModelError

_STATEFUL = frozenset("center scale standardize poly bs cr cs cc Q".split())  # noqa: SIM905
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
_NUMPY = (
    "log log2 log10 log1p exp exp2 expm1 sqrt cbrt square power abs absolute sign floor ceil round "
    "minimum maximum clip where sin cos tan tanh arcsin arctan arcsinh isin"
)
_CALLS = frozenset(
    [
        *_STATEFUL,
        *_CONTRASTS,
        *("C", "I", "log", "log2", "log10", "log1p", "exp", "exp2", "exp10", "sqrt", "abs"),
        *(f"contr.{name}" for name in ("SAS", "custom", *map(str.lower, _CONTRASTS))),
        *(f"np.{name}" for name in _NUMPY.split()),
    ]
)
_METHODS = frozenset({"abs", "astype", "between", "clip", "isin", "round"})
_VALUES = frozenset({"np.pi", "np.e", "np.inf", "int", "float"})
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.BitAnd, ast.BitOr)
_SIZES = ("poly", "bs", "cr", "cs", "cc")


def check(text: str, variables: Collection[str]) -> None:
    """Refuse a right-hand side that could do anything but compute with `variables`."""
    if text not in ("0", "1"):
        _safe_formula(text, variables)


def _safe_formula(text: str, variables: Collection[str]) -> Any:
    from formulaic import Formula
    from formulaic.parser.algos.tokenize import tokenize

    given = terms.aliased(text, dict.fromkeys(variables))
    check_expansion(text)
    with terms.formulaic_errors(text):
        for token in tokenize(given):  # which only splits the text
            if token.kind is token.Kind.PYTHON:
                _check_code(token.token, variables)
        formula = Formula(given)
        # Parsing rewrites code, so what will be run is checked as well.
        for factor in (factor for term in formula for factor in term.factors):
            if factor.eval_method is factor.EvalMethod.PYTHON:
                _check_code(factor.expr, variables)
    return formula


def _check_code(code: str, variables: Collection[str]) -> None:
    from formulaic.utils.code import sanitize_variable_names

    quoted: dict[str, str] = {}
    tree = ast.parse(sanitize_variable_names(code, {}, quoted), mode="eval").body
    names = {*variables, *(alias for alias, name in quoted.items() if name in variables)}
    if (fault := _fault(tree, names)) is not None:
        raise ModelError(
            f"The term {code} uses {ast.unparse(fault)}, which a saved fit may not hold, because "
            "loading runs no code. Compute it as a column of the data, and fit again."
        )


def _fault(node: ast.expr, names: Collection[str]) -> ast.expr | None:
    """The first part of an expression that is not allowed."""
    parts: list[ast.expr]
    match node:
        case ast.Constant(value=None | int() | float() | str()):
            return None
        case ast.Name() | ast.Attribute():
            name = ast.unparse(node)
            known = name.removeprefix(terms.ALIAS) in names and isinstance(node, ast.Name)
            contrast = name in _CALLS and (name in _CONTRASTS or name.startswith("contr."))
            return None if known or contrast or name in _VALUES else node
        case ast.List() | ast.Tuple():
            parts = node.elts
        case ast.Dict() if all(isinstance(key, ast.Constant) for key in node.keys):
            parts = node.values
        case ast.UnaryOp():
            parts = [node.operand]
        case ast.Compare():
            parts = [node.left, *node.comparators]
        case ast.BinOp() if _is_arithmetic(node):
            parts = [node.left, node.right]
        case ast.Call() if _has_plain_arguments(node):
            parts = [*node.args, *(keyword.value for keyword in node.keywords)]
            if _called(node) not in _CALLS:
                if not (isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS):
                    return node.func
                parts.append(node.func.value)
        case _:
            return node
    return next((fault for part in parts if (fault := _fault(part, names)) is not None), None)


def _called(call: ast.Call) -> str:
    return ast.unparse(call.func).removeprefix(terms.ALIAS)


def _is_arithmetic(node: ast.BinOp) -> bool:
    """Whether it is on numbers, and cannot build an enormous list, text or integer."""
    for side in (node.left, node.right):
        if isinstance(side, ast.List | ast.Tuple) or isinstance(getattr(side, "value", 0), str):
            return False
    if not isinstance(node.op, ast.Pow):
        return isinstance(node.op, _OPERATORS)
    constant = not any(isinstance(part, ast.Name) for part in ast.walk(node))
    small = all(isinstance(side, ast.Constant | ast.UnaryOp) for side in (node.left, node.right))
    return not constant or (small and len(ast.unparse(node.right)) <= 4)


def _has_plain_arguments(call: ast.Call) -> bool:
    if any(not own.arg or own.arg.startswith("_") or own.arg == "out" for own in call.keywords):
        return False
    # Formulaic pastes the text of a stateful call between quotes, in code of its own.
    if _called(call) in _STATEFUL and {'"', "\\"} & set(ast.unparse(call)):
        return False
    sizes = [*call.args[1:2], *(own.value for own in call.keywords if own.arg in ("df", "degree"))]
    return _called(call) not in _SIZES or all(len(ast.unparse(size)) <= 4 for size in sizes)


@dataclass(frozen=True, eq=False)
class Restored:
    """Stands in for formulaic's model spec, from nothing but the text and what was learnt."""

    text: str
    variables: tuple[str, ...]
    names: tuple[str, ...]
    transform_state: dict[str, Any]
    encoder_state: dict[str, Any]

    def get_model_matrix(self, frame: Any, context: Mapping[str, Any]) -> Any:
        from formulaic import ModelSpec

        matrix = ModelSpec(
            _safe_formula(self.text, self.variables),
            na_action="ignore",
            output="numpy",
            transform_state=deepcopy(self.transform_state),
            encoder_state=deepcopy(self.encoder_state),
        ).get_model_matrix(frame, context=context)
        used = matrix.model_spec
        names = [name.replace(terms.ALIAS, "") for name in used.column_names]
        first = int(self.names[:1] == (terms.INTERCEPT,))
        # A transform whose state is not found would quietly learn it again from these rows.
        relearnt = _plain(used.transform_state) != _plain(self.transform_state)
        if relearnt or names[first:] != list(self.names[first:]):
            raise ModelError(
                f"The terms {self.text} do not come out as they did when the fit was saved. "
                "Compute them as columns of the data, and fit again."
            )
        return matrix


def state_of(model_spec: Any) -> dict[str, Any]:
    """What a right-hand side learnt from the data, as plain values."""
    return {
        "transforms": _plain(model_spec.transform_state),
        "categories": {
            factor: _plain(list(state["categories"]))
            for factor, (_, state) in model_spec.encoder_state.items()
            if "categories" in state
        },
    }


def restore(
    text: str, variables: Collection[str], names: tuple[str, ...], state: Mapping[str, Any]
) -> Restored:
    """The inverse of `state_of`."""
    from formulaic.parser.types import Factor

    encoders = {
        factor: (Factor.Kind.CATEGORICAL, {"categories": list(levels)})
        for factor, levels in state["categories"].items()
    }
    return Restored(text, tuple(variables), names, _rich(state["transforms"]), encoders)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()} if value.ndim else value.item()
    if isinstance(value, Mapping):
        if value and all(isinstance(key, int) for key in value):
            return {"by_degree": [_plain(value[at]) for at in range(len(value))]}
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(own) for own in value]
    return value.item() if isinstance(value, np.generic) else value


def _rich(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if list(value) == ["array"]:
        return np.array(value["array"], float)
    if list(value) == ["by_degree"]:
        return dict(enumerate(value["by_degree"]))
    return {key: _rich(own) for key, own in value.items()}
