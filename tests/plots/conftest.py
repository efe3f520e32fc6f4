import warnings

import pytest
from matplotlib import pyplot

import lcapy as lc


def quiet_fit(formula, data, **keywords):
    frame = lc.datasets.load(data) if isinstance(data, str) else data
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)
        return lc.fit(formula, frame, **{"starts": 4, "progress": False, **keywords})


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="package")
def cheating():
    return quiet_fit("LIEEXAM..COPYEXAM ~ 1 | C(2); C ~ GPA", "cheating")


@pytest.fixture(scope="package")
def survey():
    return quiet_fit("PURPOSE..COOPERAT ~ 1 | C(2)", "gss82")


@pytest.fixture(scope="package")
def mixed():
    formula = "smoke..steal ~ 1 | C(2); wellbeing ~ 1; visits ~ 1, family=poisson; C ~ support"
    return quiet_fit(formula, "risk", group="sex", invariant="none")


@pytest.fixture(scope="package")
def waves():
    formula = "a1..e1 ~ 1 | T1(3); a2..e2 ~ 1 | T2(3); T2 ~ T1 + x"
    return quiet_fit(formula, "waves", invariant="waves")


@pytest.fixture(scope="package")
def diabetes():
    return quiet_fit("glucose + insulin + sspg ~ 1 | C(4)", "diabetes", starts=32)
