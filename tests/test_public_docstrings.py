"""Every name that a user meets explains itself, and whatever is called shows an example."""

import functools
import inspect

import pytest

import lcapy as lc
from lcapy.results.verdict import HypothesisTest


def with_descendants(kind):
    yield kind
    for child in kind.__subclasses__():
        yield from with_descendants(child)


def public_names():
    names = {name: getattr(lc, name) for name in lc.__all__}
    names |= {
        f"datasets.{name}": member
        for name, member in inspect.getmembers(lc.datasets, inspect.isfunction)
        if member.__module__ == lc.datasets.__name__ and not name.startswith("_")
    }
    names |= {kind.__name__: kind for kind in [*with_descendants(lc.Table), HypothesisTest]}
    for owner, kind in list(names.items()):
        if inspect.isclass(kind):
            for name, member in vars(kind).items():
                explained = callable(member) or isinstance(
                    member, property | functools.cached_property
                )
                if explained and not name.startswith("_"):
                    names[f"{owner}.{name}"] = member
    # A private base class is not met by name, but its methods are.
    return {name: member for name, member in names.items() if name[0] != "_" or "." in name}


NAMES = public_names()


@pytest.mark.parametrize("name", sorted(NAMES))
def test_a_public_name_is_documented(name):
    member = NAMES[name]
    assert (member.__doc__ or "").strip()
    if callable(member):
        assert ">>>" in member.__doc__
