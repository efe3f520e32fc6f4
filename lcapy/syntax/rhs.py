"""What can be told from a right-hand side without evaluating it."""

from __future__ import annotations

import keyword
import re

from lcapy.syntax.scanner import BACKTICKED, NUMBER, PLAIN_NAME, STRING, quote, scan, unquote

_MODULES = frozenset({"np", "numpy", "contr"})
_TOKEN = re.compile(
    rf"Q\(\s*(?P<looked_up>{STRING})\s*\)|(?P<backticked>{BACKTICKED})|{STRING}|{NUMBER}\w*|%in%"
    rf"|(?<=[]`)'\"])\.\w[\w.]*"  # an attribute of a result
    rf"|(?P<name>{PLAIN_NAME})(?=\s*(?P<role>\(|=(?!=))?)|(?P<open>[(\[{{])|(?P<close>[])}}])"
)


def split_terms(text: str) -> list[str]:
    """The parts of a right-hand side between its top-level plus signs.

    Examples
    --------
    >>> split_terms("age + I(age + 1) + a:b - 1")
    ['age', 'I(age + 1)', 'a:b - 1']
    """
    return [term.text for term in scan(text).split("+") if term]


def names_in(text: str) -> list[str]:
    """The variables that a right-hand side mentions, once each and in order.

    Functions, attributes, keywords and what belongs to `np` or `contr` are left out. A dotted
    name counts whole, unless it is a method call: `x.clip(0)` mentions `x`.

    Examples
    --------
    >>> names_in("np.log(pay.usd) + C(region, levels=['a']):`my age` + Q('x 1')")
    ['pay.usd', 'region', 'my age', 'x 1']
    """
    names, depth = [], 0
    for token in _TOKEN.finditer(text):
        depth += bool(token["open"]) - bool(token["close"])
        if quoted := token["looked_up"] or token["backticked"]:
            names.append(unquote(quoted))
        elif (name := token["name"]) and token["role"] != "=":
            # Outside calls a word is looked up as it stands, so `class` is a column there.
            in_python = depth > 0 or token["role"]
            if in_python and (keyword.iskeyword(name) or name.partition(".")[0] in _MODULES):
                continue
            names.append(name.rpartition(".")[0] if token["role"] else name)
    return list(dict.fromkeys(filter(None, names)))


def python_name(name: str) -> str:
    """A column name as it must be spelt inside a call, where a dot would mean an attribute."""
    return f"`{name}`" if "." in name else quote(name)
