"""Real, healthy data give no warning. Any warning is an error in these tests."""

import pandas as pd
import pytest

import lcapy as lc
from lcapy.design import suspects
from lcapy.design.columns import Reader

HEALTHY = {
    "cheating": "LIEEXAM..COPYEXAM ~ 1 | C(2)",
    "conference": "weekly..location ~ 1 | C(3)",
    "carcinoma": "A..G ~ 1 | C(3)",
    "gss82": "PURPOSE..COOPERAT ~ 1 | C(3)",
    "diabetes": "glucose + insulin + sspg ~ 1 | C(3), equal=none, covariance=unstructured",
    "doctor_visits": "drvisits ~ age + chronic | C(2), family=poisson",
}


@pytest.mark.parametrize("name", HEALTHY)
def test_bundled_models(name):
    fit = lc.fit(HEALTHY[name], lc.datasets.load(name), progress=False)
    assert fit.converged and not any(finding.warns for finding in fit.diagnostics)
    assert all(str(table()) for table in (fit.summary, fit.lcprob, fit.lcmean, fit.lcgof))


def test_no_column_of_statas_examples_looks_miscoded(stata):
    for file in ("gsem_lca2", "gsem_mixture", "mus03sub", "fish", "stamp"):
        reader = Reader(pd.read_csv(stata.folder / f"{file}.csv"))
        columns = {name: reader(name, "a predictor") for name in reader.frame}
        assert suspects.examine(reader, {}, columns, None) + reader.findings == []
