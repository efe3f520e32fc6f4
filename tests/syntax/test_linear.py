import pytest

from lcapy.errors import FormulaError
from lcapy.syntax.linear import parse_linear
from tests.syntax.texts import assert_refused_at_mark, damaged, survivors

SQUARE, GROUP = "drvisits~I(age ** 2)[2]", "y~1[2,sex=f]"
NAMES = [SQUARE, GROUP, "y=2~x[1]", "P(A=1)[3]", "cov(a,b)[2]", "A[1]", "y~a", "y~a:b", "2~x"]
CASES = {
    "drvisits ~ I(age**2)[2] = -1": [({SQUARE: 1}, 1)],
    "A[1]=y=2~x[1]=y~1[2, sex=f]": [
        ({"A[1]": 1, "y=2~x[1]": -1}, 0),
        ({"y=2~x[1]": 1, GROUP: -1}, 0),
    ],
    "P(A=1)[3] == 1/4": [({"P(A=1)[3]": 1}, -0.25)],
    "-(y~a:b - 3*y~a)/2 + 1e-3": [({"y~a:b": -0.5, "y~a": 1.5}, 0.001)],
    "cov(a, b)[2]*-2 + A[1] - A[1] + 2*2~x": [({"cov(a,b)[2]": -2, "2~x": 2}, 0)],
}


@pytest.mark.parametrize("text", CASES)
def test_expressions(text):
    assert parse_linear(text, NAMES) == CASES[text]


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("A[1] = §cov(a,c)[2]", r"Did you mean 'cov\(a,b\)\[2\]'"),
        ("§y~a[2]", "no parameter"),
        ("A[1] §* y~a", "not linear"),
        ("1 §/ y~a", "not linear"),
        ("y~a§^2", "not linear"),
        ("§exp(y~a)", "not linear"),
        ("y~a §/ 0", "zero"),
        ("y~a §> 0", "Inequalities"),
        ("§2 A[1]", r"Write '\*'"),
        ("A[1] = §", "Expected"),
        ("(A[1]§", "Expected"),
        ("§1e999 * A[1]", "too large"),
    ],
)
def test_errors(marked, message):
    assert_refused_at_mark(lambda text: parse_linear(text, NAMES), marked, message)


def test_names_that_differ_only_in_spaces():
    names = ["y~a b", "y~ab"]
    assert parse_linear("y~a b - y~ab", names) == [({"y~a b": 1, "y~ab": -1}, 0)]
    with pytest.raises(FormulaError, match="could mean"):
        parse_linear("y ~ ab", names)


def test_any_text_gives_a_result_or_a_position():
    texts = damaged(list(CASES), 2000, seed=3)
    assert len(survivors(lambda text: parse_linear(text, NAMES), texts)) > 50
