import random

import pytest

from lcapy import limits
from lcapy.errors import FormulaError, ModelError
from lcapy.graph import Association, Equation, Latent, ModelGraph, Span
from lcapy.syntax.formula import parse
from lcapy.syntax.rhs import names_in, split_terms
from tests.syntax.texts import assert_refused_at_mark, damaged, survivors

FORMULAS = [
    "weekly + command ~ 1 | C(3)",
    "drvisits ~ age + I(age**2) + C(region) | C(2), family=poisson",
    "y1..y20 ~ 1 | C(4); C ~ x1 + x2",
    "y1 + y2 ~ 1 | C(3); y3 ~ 1, family=ologit, levels=[low, 2, `very high`]",
    "y1 ~ x1 + y2 | C(3); y2 ~ x1 + x2, equal=slopes + I(x1 + 2) + `my x`",
    "g + i ~ 1 | C(3), equal=none, covariance=unstructured; g ~~ i, equal=all",
    "n ~ 0 | C(2)[1], family=pointmass, value=-1.5; n ~ persons | C[2], exposure=`a b`",
    "a1 + b1 ~ 1 | T1(3); a2 + b2 ~ 1 | T2(3); a2 ~ z; T2 ~ T1",
    "A + B + C + D ~ 1 | C(2); C ~ z | C",
    "B(2); A(3); a ~ 1 | A; b ~ 1 | B",
    "größe.cm + `a;b` ~ Q('#') | `my class`(2)",
]


@pytest.mark.parametrize("text", FORMULAS)
def test_a_tidy_formula_prints_as_written(text):
    assert str(parse(text)) == repr(parse(text)) == text


def test_fields():
    graph = parse(
        """
        y1..y3 + a.b ~ x +   # it's a comment
            z, levels=[1, "2", low], base=1, equal=`age` + I(a + b), trials=n, ltrunc=0
        y1 ~ 1 | C(3)[3, 2]
        C ~ u; C ~ v
        y1 ~~ y2 + y3; y2 ~~ y1, equal=none
        """
    )
    first, second = graph.equations
    assert first.responses == (Span("y1", "y3"), "a.b")
    assert (split_terms(first.predictors), first.latent) == (["x", "z"], "C")
    assert dict(first.options) == {
        "levels": (1.0, "2", "low"),
        "base": 1.0,
        "equal": ("age", "I(a + b)"),
        "trials": "n",
        "ltrunc": 0.0,
    }
    assert second == Equation(("y1",), "1", "C", (2, 3))
    assert graph.latents == (Latent("C", 3, "u + v"),)
    assert graph.associations == (
        Association("y1", "y2", (("equal", ("none",)),)),
        Association("y1", "y3"),
    )


def test_classes_stands_for_the_bar():
    text, graph = "a + b ~ 1; C ~ x", parse("a + b ~ 1 | C(3); C ~ x")
    assert parse(text, 3) == parse(parse(text), 3) == parse(text).with_classes(3) == graph
    assert parse(graph) is graph and parse(graph, 3) is graph
    assert parse("a ~ 1 | K", 2).latents == (Latent("K", 2),)
    with pytest.raises(FormulaError, match="classes=2"):
        parse(graph, 2)


@pytest.mark.parametrize("classes", [0, 2.5, True, "3", range(3), limits.CLASSES + 1])
def test_bad_class_counts(classes):
    with pytest.raises(ModelError, match="whole number"):
        parse("y ~ 1", classes)


def test_with_classes():
    two = parse("a ~ 1 | A(2); b ~ 1 | B(2)")
    assert str(two.with_classes(5, "B")) == "a ~ 1 | A(2); b ~ 1 | B(5)"
    assert parse("a + b ~ 1 | C(2); a ~ x | C[1]").with_classes(3).latents[0].classes == 3
    with pytest.raises(ModelError, match="Say which"):
        two.with_classes(3)
    for k in (1, 3):
        with pytest.raises(ModelError, match="class-specific equation for n"):
            parse(FORMULAS[6]).with_classes(k)


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("§", "no response"),
        ("a + b§", "Expected '~'"),
        ("a +§ ~ 1", "name of a response"),
        ("a + §a ~ 1", "twice"),
        ("y1§-y4 ~ 1", "y1..y9"),
        ("cbind§(a, b) ~ 1", "lc.polca"),
        ("§gsem (a b <- )", "lc.stata"),
        ("y ~§", "Write 1"),
        ("y ~ x§ z", "Join predictors"),
        ("y ~ x §+ | C(2)", "term is missing"),
        ("y ~ x family§=poisson", "comma"),
        ("y ~ I§(x", "never closed"),
        ("y ~ I(x§]", "Expected"),
        ("y ~ §`x", "never closed"),
        ("y ~ 1 | C(§0)", "whole number"),
        ("y ~ 1 | C(§201)", "1 to 200"),
        ("y ~ 1 | §C", "no number of classes"),
        ("y ~ 1 | C(2)[§3]", "no class 3"),
        ("y ~ 1 | C(2); z ~ 1 | C(§3)", "already has 2"),
        ("y ~ 1 | A(100); z ~ 1 | B(§100)", "joint classes"),
        ("y ~ 1 | C(2); §C ~ C", "rename"),
        ("y ~ 1 | A(2); z ~ 1 | B(2); §A ~ B; B ~ A", "predict itself"),
        ("y ~ 1, family=poisson §| C(2)", "before the options"),
        ("y ~ 1, §famly=poisson", "'family'"),
        ("y ~ 1, family=§poison", "'poisson'"),
        ("y ~ 1, §poisson", "family=poisson"),
        ("y ~ 1, link=log, §link=log", "twice"),
        ("y ~ 1, covariance=§unstructred", "'unstructured'"),
        ("y ~ 1, equal=§none + x", "cannot be joined"),
        ("y ~ 1, levels=[a, §a]", "twice"),
        ("y ~ 1, value=§x", "number"),
        ("a + b ~ 1; a ~~ §a", "both sides"),
        ("a + b ~ 1; a ~~ b, §link=log", "does not apply"),
        ("y ~ " + "(" * limits.FORMULA_NESTING + "§(", "nesting"),
    ],
)
def test_errors_point_at_the_fault(marked, message):
    assert_refused_at_mark(parse, marked, message)


def test_length_limit():
    with pytest.raises(FormulaError, match="limit"):
        parse("y ~ x" + " " * limits.FORMULA_LENGTH)


def test_any_text_gives_a_graph_that_round_trips_or_a_position():
    samples = FORMULAS + [text.replace("; ", "\n") for text in FORMULAS]
    graphs = survivors(parse, damaged(samples, 6000, seed=1))
    assert len(graphs) > 500
    for graph in graphs:
        assert parse(str(graph)) == graph


def test_any_name_round_trips():
    rng = random.Random(2)
    for _ in range(1000):
        a, b, c = ("".join(rng.choices("aé1. `'\"#+,(\n\\", k=rng.randint(1, 3))) for _ in "abc")
        options = (("levels", (a, 0.1)), ("equal", (b,)), ("offset", c))
        graph = ModelGraph((Equation((a, Span(b, c)), "1", c, None, options),), (Latent(c, 2),))
        assert parse(str(graph)) == graph


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 + a*b + a:c.d", ["a", "b", "c.d"]),
        ("np.log(x + 1e3) + C(g, contr.treatment(base='u'))", ["x", "g"]),
        ("I(x.clip(0).values * np.pi) + I(a == b) + `w z`.abs()", ["x", "a", "b", "w z"]),
        ("class + poly(x, degree=2, raw=True) + C + Q('a b')", ["class", "x", "C", "a b"]),
    ],
)
def test_names_in(text, names):
    assert names_in(text) == names
