"""Numbers and arrays as strict JSON, which has no infinity and no NaN."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np
from scipy import sparse

from lcapy.arrays import Array
from lcapy.errors import ModelError
from lcapy.inference.covariance import Local

Json = dict[str, Any]
_SPECIAL = "$number"


def plain(value: Any) -> Any:
    """Nested lists and dicts of scalars, with each number that is not finite as an object."""
    if isinstance(value, np.ndarray | np.generic):
        finite = value.dtype.kind in "biuf" and np.isfinite(value).all()
        return value.tolist() if finite else plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [plain(own) for own in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {_SPECIAL: repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ModelError(
        f"A saved fit holds only numbers and text, and this one has {value!r} among its levels or "
        "missing codes. Recode it in the data, and fit again."
    )


def canonical(value: Any) -> str:
    """`plain(value)` as `json` writes it with sorted keys and no spaces.

    Numbers are slow to write, so a symmetric matrix's are written once for both halves.
    """
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        members = (f"{json.dumps(key)}:{canonical(value[key])}" for key in sorted(value))
        return "{" + ",".join(members) + "}"
    if _is_symmetric(value):
        texts = np.empty(value.shape, object)
        for at, row in enumerate(value):
            texts[at, at:] = texts[at:, at] = [*map(repr, row[at:].tolist())]
        return "[" + ",".join(f"[{','.join(row.tolist())}]" for row in texts) + "]"
    try:
        return _dumps(value)
    except (TypeError, ValueError):  # only now is it worth looking at every element
        return _dumps(plain(value))


def _dumps(value: Any) -> str:
    return json.dumps(value, allow_nan=False, sort_keys=True, separators=(",", ":"))


def _is_symmetric(value: Any) -> bool:
    """Whether it is a matrix of finite floats that has the bits of its transpose."""
    if not (isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype == float):
        return False
    bits = value.view(np.int64)
    return np.array_equal(bits, bits.T) and bool(np.isfinite(value).all())


def special_number(found: Json) -> Any:
    """The hook by which `json.loads` undoes `plain`."""
    return float(found[_SPECIAL]) if found.get(_SPECIAL) in ("inf", "-inf", "nan") else found


def tuples(value: Any) -> Any:
    return tuple(map(tuples, value)) if isinstance(value, list) else value


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(what)


def floats(values: Any, *shape: int) -> Array:
    return np.array(values, float).reshape(shape or -1)


def positions(values: Any, size: int) -> Array:
    found = np.array(values, int)
    require(((found >= 0) & (found < size)).all(), "a position lies outside the parameters")
    return found


def write_sparse(matrix: Any) -> Json:
    """Entries in their stored order, so that sums over them round as they did."""
    own = sparse.coo_array(matrix)
    return {"width": own.shape[1], "rows": own.row, "columns": own.col, "values": own.data}


def read_sparse(found: Json, height: int) -> sparse.csr_array:
    require(0 <= found["width"] <= height, "there are more directions than parameters")
    places = positions(found["rows"], height), positions(found["columns"], found["width"])
    return sparse.csr_array((floats(found["values"]), places), shape=(height, found["width"]))


def write_local(local: Local) -> Json:
    return {"values": local.values, "positions": local.positions, "slopes": local.slopes}


def read_local(found: Json, count: int, size: int) -> Local:
    where = positions(found["positions"], size)
    return Local(floats(found["values"], count), floats(found["slopes"], count, len(where)), where)
