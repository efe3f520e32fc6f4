"""The types, names and terms that researchers' frames come with."""

import numpy as np
import pandas as pd
import pytest

import lcapy as lc
from tests.awkward.cases import (
    BASE_LLF,
    GAPS_LLF,
    ITEMS,
    MODEL,
    SLOPE_LLF,
    codes,
    load,
    printed,
    warned,
)


def as_words(data):
    return data.map({1: "no", 2: "yes"}.get)


def in_polars(data, dtype, *arguments):
    polars = pytest.importorskip("polars")
    kind = getattr(polars, dtype)
    return polars.from_pandas(data).cast(kind(*arguments) if arguments else kind)


NUMBER_TYPES = ["Int8", "UInt64", "Float32", "float16", "Sparse[float]", "object", "category"]
NUMBER_TYPES += ["string", "int64[pyarrow]", "double[pyarrow]"]
FORMS = {
    **{dtype: lambda d, dtype=dtype: d.astype(dtype) for dtype in NUMBER_TYPES},
    **{t: lambda d, t=t: (d - 1).astype(t) for t in ("float", "boolean", "bool[pyarrow]")},
    **{
        f"words as {dtype}": lambda d, dtype=dtype: as_words(d).astype(dtype)
        for dtype in ("object", "string", "string[pyarrow]", "category")
    },
    "blank text": lambda d: as_words(d).fillna("  "),
    "padded numbers": lambda d: d.map(lambda v: "" if np.isnan(v) else f" {v:.0f}"),
    "pd.NA": lambda d: d.astype(object).where(d.notna(), pd.NA),
    "unused columns": lambda d: d.assign(a=np.nan, b=pd.Timestamp(0), c=[[1]] * len(d)),
    "polars integers": lambda d: in_polars(d, "Int8"),
    "polars wide integers": lambda d: in_polars(d, "Int128"),
    "polars booleans": lambda d: in_polars(d - 1, "Boolean"),
    "polars text": lambda d: in_polars(as_words(d), "String"),
    "polars categories": lambda d: in_polars(as_words(d), "Categorical"),
    "polars enum": lambda d: in_polars(as_words(d), "Enum", ["no", "unused", "yes"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_type_gives_the_same_fit(form):
    if "pyarrow" in form:
        pytest.importorskip("pyarrow")
    data = FORMS[form](load("nan"))
    fit = lc.fit(MODEL, data)
    assert (fit.llf, fit.nobs, fit.n_params, codes(fit)) == (GAPS_LLF, 500, 13, [])
    np.testing.assert_allclose(fit.predict(data), fit.predict())


def test_the_users_labels_are_kept():
    fit = lc.fit(MODEL, as_words(load("base")))
    assert set(fit.lcmean().frame.index.get_level_values("level")) == {"yes"}
    assert "no, yes (success)" in str(fit.summary())


@pytest.mark.parametrize(
    "index",
    [
        [0] * 500,
        pd.MultiIndex.from_product([range(250), [1, 2]]),
        pd.date_range("2020", periods=500),
    ],
)
def test_any_index_is_kept(index):
    data = load("covmiss").assign(g=load("covstr")["gp"]).set_axis(index)
    fit, _ = warned("rows_dropped", f"{MODEL}; C ~ center(x) + C(g)", data)
    plain, _ = warned("rows_dropped", f"{MODEL}; C ~ x + g", data.reset_index(drop=True))
    assert fit.predict().index.equals(data.index)
    np.testing.assert_allclose(fit.predict(), plain.predict(), atol=1e-7)


def test_odd_item_names():
    names = ["my item", "q.1", "año", "a+b", 5, "C"]
    formula = " + ".join(f"`{name}`" for name in names) + " ~ 1 | C(2)"
    fit = lc.fit(formula, load("p99").set_axis(names, axis=1), na_values=dict.fromkeys(names, 99))
    assert fit.llf == GAPS_LLF
    assert list(fit.lcmean().frame.loc[1].index.get_level_values(0)) == list(map(str, names))


@pytest.mark.parametrize("name", ["C", "I", "log", "e", "np", "class", "my x", "a.b", "é+1", "7"])
def test_odd_predictor_names(name):
    data = load("cov").assign(g=load("covstr")["gp"], p=np.arange(1, 501))
    expected = lc.fit("y1..y6 ~ 1 | K(2); K ~ x + I(x**2) + exp(x) + C(g) + log(p)", data)
    terms = f"`{name}` + I(`{name}`**2) + exp(`{name}`) + C(g) + log(p)"
    data = data.rename(columns={"x": name})
    fit = lc.fit(f"y1..y6 ~ 1 | K(2); K ~ {terms}", data)
    np.testing.assert_allclose(fit.params, expected.params, atol=1e-6)
    np.testing.assert_allclose(fit.predict(data[:9]), expected.predict()[:9], atol=1e-6)


def test_a_predictor_named_like_the_intercept_is_refused():
    with pytest.raises(lc.ModelError, match="named '1'"):
        lc.fit(f"{MODEL}; C ~ `1`", load("cov").rename(columns={"x": 1}))


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "bs(x, df=4)", "poly(x, 2)", "C(x > 0)"])
def test_stateful_terms_hold_with_counts_and_on_new_rows(term):
    data = load("cov").assign(n=np.arange(500) % 3)
    formula = f"{MODEL}; C ~ {term}"
    fit, expanded = lc.fit(formula, data, freq="n"), data.loc[data.index.repeat(data["n"])]
    np.testing.assert_allclose(fit.params, lc.fit(formula, expanded).params, atol=1e-6)
    pd.testing.assert_frame_equal(fit.predict(data[1:3]), fit.predict(expanded).iloc[:2])


def test_conditions_can_be_counted_as_the_refusal_advises():
    data = load("cov").assign(risks=lambda own: (own["x"] > 0).astype(int) + (own["x"] > 1))
    counted = lc.fit(f"{MODEL}; C ~ I(1 * (x > 0) + (x > 1))", data)
    np.testing.assert_allclose(counted.params, lc.fit(f"{MODEL}; C ~ risks", data).params)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("I(x - x.mean())", "depends on the other rows"),
        ("I(x > np.median(x))", "depends on the other rows"),
        ("lag(x)", "depends on the other rows"),
        ("log(x)", r"log\(x\) is infinite or undefined"),
        ("I((x > 0) + (x > 1))", "adds two conditions"),
        ("log(1 + (x.between(0, 1) + ~(x > 2) * (x > 0)))", "adds two conditions"),
        ("I(x^2)", r"Write \*\* instead"),
        ("I(x.astype('int')^2)", r"Write \*\* instead"),
        ("foo(x)", "'foo' is not defined"),
    ],
)
def test_a_term_without_a_value_for_each_row_is_refused(term, words):
    with pytest.raises(lc.LcapyError, match=words):
        lc.fit(f"{MODEL}; C ~ {term}", load("cov"))


def test_a_predictor_with_one_label_is_pointed_out():
    fit, text = warned("collinear", f"{MODEL}; C ~ x + site", load("cov").assign(site="a"))
    assert "site" in text and fit.llf == SLOPE_LLF


def test_case_and_spaces_are_merged_in_one_warning():
    data = as_words(load("base"))
    data.iloc[::5] = data.iloc[::5].map(lambda word: f"{word.title()} ")
    fit, text = warned("labels_merged", MODEL, data)
    assert fit.llf == BASE_LLF
    assert "'Yes ' and 'yes' as 'yes'" in text and all(repr(item) in text for item in ITEMS)


@pytest.mark.parametrize(
    "spelling", ["très\u00a0bien", "très  bien", "très\nbien", "tre\u0300s bien", "très bien\u200b"]
)
def test_invisible_differences_make_no_new_level(spelling):
    data = load("base").map({1: "mal", 2: "très bien"}.get)
    data.loc[0, "y2"] = spelling
    assert warned("labels_merged", MODEL, data)[0].llf == BASE_LLF


def test_blank_lines_are_noted_without_a_warning():
    fit = lc.fit(f"{MODEL}; C ~ x", load("cov").reindex(range(503)))
    assert (fit.llf, fit.nobs, codes(fit)) == (SLOPE_LLF, 500, ["rows_dropped"])


def test_case_is_kept_where_it_means_something():
    genotypes = load("gap").map({1: "AA", 2: "Aa", 4: "aa"}.get)
    declared = load("gap").map({1: "a", 2: "A", 4: "b"}.get).astype("category")
    for data in (genotypes, declared):
        assert lc.fit(MODEL, data).llf == printed(-1926.384)


@pytest.mark.parametrize("word", ["nan", "N/A", "-99"])
def test_a_missing_code_among_labels_is_pointed_out(word):
    data = as_words(load("nan")).fillna(word)
    assert f"na_values=[{word!r}]" in warned("suspicious_code", MODEL, data)[1]
    assert lc.fit(MODEL, data, na_values=[word.upper()]).llf == GAPS_LLF


def test_a_missing_code_in_a_categorical_or_a_predictor_is_pointed_out():
    assert "-99" in warned("suspicious_code", MODEL, load("m99").astype("category"))[1]
    data = load("covmiss").fillna({"x": 999}).dropna()
    assert "999 in 'x'" in warned("suspicious_code", f"{MODEL}; C ~ x", data)[1]


def test_a_row_of_question_texts_is_pointed_out():
    questions = pd.DataFrame([[f"Question {item}" for item in ITEMS]], columns=ITEMS)
    data = pd.concat([questions, as_words(load("base"))])
    assert "Row 1 " in warned("suspicious_code", MODEL, data)[1]


def test_a_row_number_among_the_items_is_pointed_out():
    data = load("base").assign(case=range(500))
    assert "'case' numbers the rows" in warned("suspicious_code", "y1..case ~ 1 | C(2)", data)[1]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["1,5", "2,5"] * 250, "1,5"),
        (["n/a", *"12" * 249, "1"], "n/a"),
        (["dk", "?", "refused", *"12" * 248, "1"], "refused"),
        (["kg", *range(499)], "kg"),
        ([f"{50 + at % 40} kg" for at in range(500)], "50 kg"),
        ([f"{at}%" for at in range(500)], "0%"),
        ([f"2020-01-{1 + at % 28:02}" for at in range(500)], "2020-01-01"),
        (pd.date_range("2020", periods=500), "2020-01-01"),
        (pd.date_range("2020", periods=500).date, "2020, 1, 1"),
        ([np.inf, *range(499)], "inf"),
        ([8.98e307, *range(499)], "8.98e"),
        ([[1]] * 500, "list"),
    ],
)
@pytest.mark.parametrize("use", ["C ~ z", "z ~ 1"])
def test_an_unreadable_value_is_shown(values, shown, use):
    with pytest.raises(lc.DataError, match=f"'z'.*{shown}"):
        lc.fit(f"{MODEL}; {use}", load("base").assign(z=values))


def test_a_frame_from_plain_read_stata(stata):
    formula = "drvisits ~ age + I(age**2) + private + educ, family=poisson"
    fit = lc.fit(formula, pd.read_stata(stata.folder / "gsem_mixture.dta"))
    expected = lc.fit(formula, stata.data("drvisits_slides_k2"))
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-8)


def test_a_labelled_item_keeps_one_as_its_success(tmp_path):
    data, path = load("base") - 1, tmp_path / "items.dta"
    data.to_stata(path, value_labels={item: {0: "well", 1: "ill"} for item in ITEMS})
    for frame in (lc.read(path), pd.read_stata(path)):
        np.testing.assert_allclose(lc.fit(MODEL, frame).params, lc.fit(MODEL, data).params)
