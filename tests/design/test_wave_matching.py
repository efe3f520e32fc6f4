"""`invariant=` ties each parameter to the one that means the same at the next wave."""

import numpy as np
import pytest

import lcapy as lc

TWO = "a1..e1 ~ 1 | T1(2); a2..e2 ~ 1 | T2(2); T2 ~ T1"
THREE = "a1..e1 ~ 1 | T1(2); a2..e2 ~ 1 | T2(2); a3..e3 ~ 1 | T3(2)"


@pytest.fixture(scope="module")
def waves():
    data = lc.datasets.load("waves")
    return data.assign(z=np.random.default_rng(7).normal(size=len(data)), x3=data.x)


@pytest.mark.parametrize(
    ("first", "same", "shuffled"),
    [
        ("T1 + x", "T2 + x", "x + T2"),
        ("T1 + x", "T2 + x3", "x3 + T2"),
        ("T1 + x + z", "T2 + x + z", "T2 + z + x"),
        ("T1 * x + z", "T2 * x + z", "z + x * T2"),
        ("T1 + x * z", "T2 + x * z", "z * x + T2"),
    ],
)
def test_the_order_of_a_transitions_terms_does_not_matter(waves, first, same, shuffled):
    one, other = (
        lc.fit(f"{THREE}; T2 ~ {first}; T3 ~ {last}", waves, invariant="waves + transitions")
        for last in (same, shuffled)
    )
    assert other.llf == pytest.approx(one.llf, abs=1e-7)
    assert other.params["T3~T2=2[2]"] == pytest.approx(other.params["T2~T1=2[2]"])
    assert other.params["T2~x[2]"] == pytest.approx(one.params["T2~x[2]"], abs=1e-5)


def test_direct_effects_and_associations_match_in_any_order(waves):
    more = "d1 ~ x + z | T1; d2 ~ z + x | T2; a1 ~~ b1; b1 ~~ c1; b2 ~~ c2; a2 ~~ b2"
    b = lc.fit(f"{TWO}; {more}", waves, invariant="waves").params
    for name in ("d@~x[1]", "d@~z[2]", "assoc(a@,b@)[1]", "assoc(b@,c@)[1]"):
        assert b[name.replace("@", "1")] == pytest.approx(b[name.replace("@", "2")])


@pytest.mark.parametrize(
    ("more", "changes"),
    [
        ("; a1 ~~ b1; a2 ~~ c2", {}),
        ("; a1 ~~ b1; b1 ~~ c1; a2 ~~ b2; a2 ~~ c2", {}),
        ("; a1 ~ x | T1; a1 ~~ b1; b2 ~ x | T2; a2 ~~ b2", {}),
        ("", {"b1": 1, "d2": 1}),
    ],
)
def test_waves_that_differ_are_refused(waves, more, changes):
    with pytest.raises(lc.ModelError, match="T1 and T2 to match"):
        lc.fit(TWO + more, waves.assign(**changes), invariant="waves")
