import re

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix

from lcapy.errors import FormulaError
from lcapy.syntax.formula import parse
from lcapy.syntax.polca import translate
from tests.syntax.texts import damaged, survivors

COLUMNS = ["a", "b", "g", "x", "x.2"]
FORMULA = "f <- cbind(a, b) ~ (x + x.2)^2 + I(x.2^2) + as.factor(g) + sqrt(x) + x^2"


def test_published_calls(polca):
    for name, case in polca.cases.items():
        formula, nclass = re.match(r"poLCA\((.*), nclass=(\d+)", case["call"]).groups()
        graph = translate(formula, int(nclass), list(polca.data(name)))
        assert graph.equations[0].responses == tuple(case["probs"])
        assert graph.latents[0].predictors == case.get("coef_terms", [None])[-1]
        assert parse(str(graph)) == graph


def test_predictors_mean_what_they_do_in_r():
    x, z, g = np.array([[1.0, 4, 9], [2, 3, 5], [1, 2, 2]])
    predictors = translate(FORMULA, 2, COLUMNS).latents[0].predictors
    matrix = model_matrix(predictors, pd.DataFrame({"x": x, "x.2": z, "g": g}))
    expected = [x**0, x, z, z**2, g == 2, np.sqrt(x), x * z]
    np.testing.assert_allclose(matrix.to_numpy(float).T, expected)


def test_nesting_adds_no_main_effect():
    graph = translate("cbind(a, b) ~ x %in% factor(g)", 2, COLUMNS)
    matrix = model_matrix(graph.latents[0].predictors, pd.DataFrame({"x": [3, 5], "g": [1, 2]}))
    np.testing.assert_array_equal(matrix, [[1, 3, 0], [1, 0, 5]])


def test_a_predictor_named_like_the_latent_variable():
    graph = translate("cbind(a, b) ~ C", 2, ["a", "b", "C"])
    assert str(graph) == "a + b ~ 1 | C_(2), family=categorical; C_ ~ C"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + b ~ 1", "cbind"),
        ("cbind(a, bb) ~ 1", "Did you mean 'b'"),
        ("cbind(a, a) ~ 1", "twice"),
        ("cbind(a, b) ~ .", "not supported"),
        ("cbind(a, b) ~ cut(x, 3)", r"cut\(\)"),
        ("cbind(a, b) ~ log(x, 2)", "second argument"),
        ("cbind(a, b) ~ I(x > 1 & g > 1)", "'&'"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(FormulaError, match=message):
        translate(formula, 2, COLUMNS)


def test_any_text_gives_a_graph_or_a_position():
    assert survivors(lambda text: translate(text, 2, COLUMNS), damaged([FORMULA], 1000, seed=4))
