import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix

from lcapy.errors import DataError
from lcapy.families import make_family
from lcapy.syntax.formula import parse
from lcapy.syntax.linear import parse_linear
from lcapy.syntax.stata import Start, evaluate, translate
from tests.syntax.texts import assert_refused_at_mark, damaged, survivors

COLUMNS = ["y", "y1", "y2", "y3", "y4", "x", "x1", "x2", "z", "g", "t", "d", "w", "income"]
FREE = "equal=none"
MODELS = {
    ". gsem (y1-y3 /// items\n> y4<-), logit ///\n> lclass(C 3) nolog\n. estat lcprob": (
        "y1 + y2 + y3 + y4 ~ 1 | C(3), family=logit"
    ),
    ". gsem (y1 y2 <- , logit) /// (y3 <- , ologit) /// (y4 <- , poisson), lcl(C 3)\n. estat gof": (
        "y1 + y2 ~ 1 | C(3), family=logit; y3 ~ 1, family=ologit; y4 ~ 1, family=poisson"
    ),
    "gsem (y? <- , logit)\n (C <- x1 inc), lcl(C 3)": (
        "y1 + y2 + y3 + y4 ~ 1 | C(3), family=logit; C ~ x1 + income"
    ),
    "gsem (x1 y2 -> y1) (y2 <- x1 x2), lclass(C 3)": (
        "y1 ~ x1 + y2 | C(3), family=gaussian; y2 ~ x1 + x2, family=gaussian; C ~ 1"
    ),
    "gsem (y1 y2 <- _cons), lclass(C 2) lcinvariant(none) covstr(e._OEn, un)": (
        f"y1 + y2 ~ 1 | C(2), family=gaussian, {FREE}, covariance=unstructured"
    ),
    "gsem (y1 <- x) (y2 <- ), lclass(C 2) lcinv(coef) covstructure(e.y1 e.y2, unstructured)": (
        "y1 ~ x | C(2), family=gaussian, equal=slopes; y2 ~ 1, family=gaussian, equal=slopes;"
        f"y1 ~~ y2, {FREE}; C ~ 1"
    ),
    "gsem (y1 <- ) (y2 <- , nbreg), lclass(C 2) lcinvariant(scale)": (
        f"y1 ~ 1 | C(2), family=gaussian, {FREE}; y2 ~ 1, family=nbreg, equal=variances"
    ),
    "gsem (y <- x) (2: y <- z), poisson exposure(t) lclass(C 3)": (
        "y ~ x | C(3)[1, 3], family=poisson, exposure=t;"
        "y ~ x + z | C[2], family=poisson, exposure=t"
    ),
    "gsem (A: y1 <- ) (B: y2 <- ), logit lclass(A 2) lclass(B 3, base(2))": (
        "y1 ~ 1 | A(2), family=logit; y2 ~ 1 | B(3), family=logit; B ~ A"
    ),
    "gsem y <- x, family(binomial t) link(probit)": "y ~ x, family=binomial, trials=t, link=probit",
    "gsem (y2 <- x, family(gaussian, ldepvar(y1)))": "y1 ~ x, family=intreg, upper=y2",
    "gsem (t <- x, family(weibull, fail(d) ltruncated(z) aft))": (
        "t ~ x, family=weibull, event=d, entry=z, metric=aft"
    ),
    "gsem (ib2.y <- x), mlogit": "y ~ x, family=mlogit, base=2",
    "fmm 2, lcprob(z): regress y c.x##c.x i.g": (
        f"y ~ x + I(x ** 2) + C(g) | Class(2), family=gaussian, {FREE}; Class ~ z"
    ),
    "fmm 2: ivregress y x (y2 = z)": (
        f"y ~ y2 + x | Class(2), family=gaussian, {FREE}; y2 ~ x + z, family=gaussian, {FREE};"
        f"y ~~ y2, {FREE}; Class ~ 1"
    ),
    "fmm: (pointmass y, lcprob(z)) (poisson y x)": (
        f"y ~ 0 | Class(2)[1], family=pointmass;y ~ x | Class[2], family=poisson, {FREE}; Class ~ z"
    ),
    "stset t, failure(d)\nfmm: (pointmass d) (streg x, dist(weib))": (
        "t ~ 0 | Class(2)[1], family=pointmass, event=d;"
        f"t ~ x | Class[2], family=weibull, event=d, {FREE}"
    ),
    "stset t, f(d==1) enter(time z); streg x, time d(exp)": (
        "t ~ x, family=exponential, metric=aft, event=d, entry=z"
    ),
    "stset t; streg x, d(weibull) tr": "t ~ x, family=weibull, metric=aft",
    "stset t; streg x, tratio time d(exp)": "t ~ x, family=exponential, metric=aft",
    "tobit y x, ll(0) ul(z)": "y ~ x, family=tobit, lcensor=0, rcensor=z",
    "truncreg y x, ul(-1)": "y ~ x, family=truncreg, rtrunc=-1",
    "intreg y1 y2 x": "y1 ~ x, family=intreg, upper=y2",
    "tpoisson y x": "y ~ x, family=tpoisson, ltrunc=0",
    "nbreg y x, d(c) off(t)": "y ~ x, family=nbreg, offset=t, dispersion=constant",
    "betareg y x, link(cloglog)": "y ~ x, family=betareg, link=cloglog",
    "glm y x, f(gamma) l(log)": "y ~ x, family=gamma",
    "qui reg y ibn.g x, nocons": "y ~ 0 + C(g) + x, family=gaussian",
}
CONSTRAINED = {
    "gsem (y1 <- x1@cns1 y2) (y2 <- x1 x2), lclass(C 3)": [
        "y1~x1[2] = y1~x1[1]",
        "y1~x1[3] = y1~x1[1]",
    ],
    "gsem (1: y <- _cons@-15 c.x#c.x@a) (2: y <- x@(2*a+1)), lclass(C 2)": [
        "y~1[1] = -15",
        "y~x[2] = 2 * y~I(x ** 2)[1] + 1",
    ],
    "gsem (x -> y1@b y2@b), var(e.y1@1) cov(e.y2*e.y1@.5)": [
        "y2~x = y1~x",
        "var(y1) = 1",
        "cov(y1,y2) = 0.5",
    ],
    "gsem (y <- ) (2.C <- x), lclass(C 3)": ["C~x[3] = 0"],
    "fmm: (regress y, lcprob(x)) (regress y) (regress y)": ["(Class~x[3] - Class~x[2]) = 0"],
}
SURVEY = (
    "svyset g [pw=w], strata(z) ; svy, subpop(d if x<8): gsem (y <-, logit), lclass(C 2) "
    "startvalues(randomid, draws(5) seed(101))"
)


@pytest.mark.parametrize("command", MODELS)
def test_models(command):
    said = translate(command, COLUMNS)
    assert said.graph == parse(MODELS[command])
    assert said.constraints == ()
    for equation in said.graph.equations:  # the families take the options as they are spelt
        options = dict(equation.options)
        for general in ("equal", "covariance", "offset", "exposure", "base"):
            options.pop(general, None)
        make_family(options.pop("family"), options, levels=2)


@pytest.mark.parametrize("command", CONSTRAINED)
def test_constraints(command):
    assert list(translate(command, COLUMNS).constraints) == CONSTRAINED[command]


def test_membership_constraints_are_stated_against_class_1():
    said = translate("gsem (y <- ) (1.C <- x@2), lclass(C 2, base(2))", COLUMNS)
    assert said.base_classes == (2,)
    assert parse_linear(said.constraints[0], ["C~x[2]"]) == [({"C~x[2]": -1}, -2)]


def test_published_commands(stata):
    for name, case in stata.cases.items():
        command = case["command"]
        listed = command.partition("(")[2].partition("<-")[0].split()
        columns = list(stata.data(name)) if case["data"] else listed
        graph = translate(command, columns).graph
        assert parse(str(graph)) == graph
        count = graph.latents[0].classes
        assert name == "fish_zip" or f"_k{count}" in name


def test_factor_variables_give_statas_columns():
    g, x = np.array([1, 2, 3, 3]), np.array([2.0, 3, 5, 7])
    said = translate("regress y ib2.g x g#c.x c.x#c.x 3.g#c.x#c.x", COLUMNS)
    matrix = model_matrix(said.graph.equations[0].predictors, pd.DataFrame({"g": g, "x": x}))
    assert {said.stata_term(name): list(matrix[name]) for name in matrix} == {
        "_cons": [1, 1, 1, 1],
        "1.g": [1, 0, 0, 0],
        "3.g": [0, 0, 1, 1],
        "x": [2, 3, 5, 7],
        "c.x#c.x": [4, 9, 25, 49],
        "1.g#c.x": [2, 0, 0, 0],
        "3.g#c.x": [0, 0, 5, 7],
        "3.g#c.x#c.x": [0, 0, 25, 49],
    }


def test_a_different_coding_is_noted():
    assert "nested contrasts" in translate("logit y g#d", COLUMNS).notes[0]
    assert translate("logit y g##d", COLUMNS).notes == ()


def test_settings():
    said = translate(SURVEY, COLUMNS)
    assert (said.cluster, said.weights, said.strata, said.survey) == ("g", "w", "z", True)
    assert said.start == Start("randomid", draws=5, seed=101)
    data = {"d": [1, 0, np.nan, 2], "x": [1, 1, 1, np.nan]}
    assert evaluate(said.subpop, data).tolist() == [True, False, False, False]
    said = translate("gsem (y <- ) [fw=w], vce(cl g) listwise group(d) iterate(5)", COLUMNS)
    assert (said.freq, said.vce, said.cluster, said.group) == ("w", "robust", "g", "d")
    assert said.listwise and "iterate(5) has no effect" in said.notes[0]
    assert translate("svyset g [pw=w]; logit y", COLUMNS).weights is None
    assert translate("fmm: (pointmass y, lcprob(z)) (poisson y)", COLUMNS).base_classes == (2,)


def test_a_column_named_like_the_latent_variable():
    graph = translate("gsem (A-D <- , logit) (C <- x), lclass(C 2)", [*"ABCDx"]).graph
    assert str(graph) == "A + B + C + D ~ 1 | C_(2), family=logit; C_ ~ x"


CONDITIONS = {
    "if x > 1": "0111",
    "if x < . & x ~= 2": "1010",
    "if !missing(x, g) | x == 2": "1110",
    "if x * 0 == 0": "1110",
    "if 1 / (x - 1) == .": "1001",
    "if x - 1": "0111",
    "if -x^2 == -4": "0100",
    "if inrange(x, 2, .)": "0110",
    "if inrange(x, ., 2)": "1100",
    "if inlist(x, 1, .)": "1001",
    'if inlist(g, "a, b", "")': "1100",
    "if x == 1 | x == 2 & x == 3": "1000",
    "in 2/l if x != 3": "0101",
    "in -2/-1": "0011",
}


@pytest.mark.parametrize("qualifier", CONDITIONS)
def test_conditions_follow_statas_rules(qualifier):
    data = pd.DataFrame({"x": pd.array([1, 2, 3, None], "Int64"), "g": ["a, b", None, "c", "c"]})
    kept = evaluate(translate(f"regress y {qualifier}", COLUMNS).where, data)
    assert "".join(map(str, kept.astype(int))) == CONDITIONS[qualifier]


def test_labels_are_not_compared_with_numbers():
    with pytest.raises(DataError, match="on g mixes"):
        evaluate(translate("regress y if g == 1", COLUMNS).where, {"g": pd.Categorical(["a"])})


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("gsem (§F -> y1 y2)", "continuous latent"),
        ("gsem (y <- x §M1[g])", "Random effects"),
        ("gsem (y <- ), §lclas3(C 2)", "'lclass'"),
        ("gsem (y <- ), §constraints(1)", "'constraints' is not supported"),
        ("gsem (y <- §L.x)", "operator L"),
        ("gsem (y <- §i.g@1)", "whole factor"),
        ("gsem (§3: y <- ), lclass(C 2)", "1 to 2"),
        ("gsem (y <- ), logit §probit", "twice"),
        ("gsem (y <- ), family(bernoulli) link(§log)", "log link"),
        ("gsem (y1 y2 <- ), logit cov(§e.y1*e.y2)", "not a Gaussian"),
        ("gsem (§y <- ), lclass(A 2) lclass(B 2)", "joint class"),
        ("gsem (A: y1) (B: y2) (A <- x) (§B <- x), lclass(A 2) lclass(B 2)", "more than one"),
        ("gsem (§y4-y1 <- )", "data's order"),
        ("regress y §i.g, noconstant", "only together"),
        ("regress y §$controls", "Macros"),
        ("regress y [§aw=w]", "'aw'"),
        ("regress y if x §= 1", "'=='"),
        ("regress y, vce(§jackknife)", "jackknife"),
        ("truncreg y, §ll", "needs an argument"),
        ("ivregress §2sls y (x = z)", "maximum likelihood"),
        ("§glm y, family(gamma)", "reciprocal"),
        ("fmm 2: §streg x, dist(weibull)", "stset"),
        ("fmm 2: §pointmass y", "another kind"),
        ("fmm: (regress y1) §(regress y2)", "same"),
        ("svyset g, §fpc(z); svy: logit y", "fpc"),
        ("§generate q = 1", "'generate'"),
        ("logit y; §probit y", "one model"),
    ],
)
def test_refusals_name_the_cause(marked, message):
    assert_refused_at_mark(lambda text: translate(text, COLUMNS), marked, message)


def test_any_text_gives_a_translation_or_a_position():
    samples = [*MODELS, *CONSTRAINED, SURVEY, *(f"logit y {text} [pw=w]" for text in CONDITIONS)]
    results = survivors(lambda text: translate(text, COLUMNS), damaged(samples, 4000, seed=5))
    assert len(results) > 100
    for said in results:
        assert parse(str(said.graph)) == said.graph
