"""A level that occurs only in rows that lack another predictor of its equation."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lcapy as lc
from tests.inference.samples import survey


@pytest.mark.parametrize(("column", "term"), [("region", "region"), ("n", "C(n)")])
def test_such_rows_inform_the_other_equations(column, term, tmp_path):
    whole = survey()
    lacking = whole[column] == whole[column].min()
    data = whole.assign(x=whole.x.mask(lacking))
    fit = lc.fit(f"score ~ {term} + x; y1 ~ 1", data)
    ols = smf.ols(f"score ~ {term} + x", data.dropna()).fit()
    assert_allclose(fit.llf, ols.llf + smf.logit("y1 ~ 1", data).fit(disp=0).llf)
    assert_allclose(fit.params.iloc[:3], ols.params)
    fit.save(tmp_path / "fit.json")
    for own in (fit, lc.load(tmp_path / "fit.json")):
        means = own.predict(data, kind="mean", response="score")
        assert_allclose(means, ols.fittedvalues.reindex(data.index))
        assert np.array_equal(own.simulate(data=data).score.isna(), lacking)
        for refused in (own.predict, own.simulate):
            with pytest.raises(lc.DataError, match="do not include"):
                refused(data=whole)
