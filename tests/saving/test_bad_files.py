import hashlib
import json
import os

import numpy as np
import pytest

import lcapy as lc
from lcapy.saving import files, values
from tests.saving.models import fitted, new_rows


@pytest.fixture
def path(tmp_path):
    fitted("stateful").save(tmp_path / "fit.json")
    return tmp_path / "fit.json"


def rewrite(path, old, new):
    """Edit the file and mend its checksum, so that only the checks of its content can object."""
    text = path.read_text()
    assert old in text
    found = json.loads(text.replace(old, json.dumps(new)[1:-1]))
    path.write_text(json.dumps({**found, "sha256": files.checksum(found["fit"])}))


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file(path, kept):
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(lc.DataError, match="cut short"):
        lc.load(path)


@pytest.mark.parametrize("content", [b"a,b\n1,2", b"[1]", b"{}", b"\x80\x04\xff", b"[" * 10**5])
def test_a_foreign_file(path, content):
    path.write_bytes(content)
    with pytest.raises(lc.DataError, match="not a fit"):
        lc.load(path)


def test_a_newer_file(path):
    path.write_text(json.dumps({"format": files.FORMAT, "version": files.VERSION + 1}))
    with pytest.raises(lc.DataError, match="Upgrade"):
        lc.load(path)


def test_an_older_file_is_migrated(path, monkeypatch):
    def migrate(content):
        return {**content, "labels": {**content["labels"], "notes": ["migrated"]}}

    monkeypatch.setitem(files.MIGRATIONS, files.VERSION, migrate)
    monkeypatch.setattr(files, "VERSION", files.VERSION + 1)
    assert lc.load(path).notes == ("migrated",)


def test_a_changed_number_is_noticed_and_a_changed_layout_is_harmless(path):
    found = json.loads(path.read_text())
    path.write_text(json.dumps(found, indent=2, sort_keys=True))
    assert lc.load(path).maxima.equals(fitted("stateful").maxima)
    found["fit"]["parameters"][-1] += 0.01
    path.write_text(json.dumps(found))
    with pytest.raises(lc.DataError, match="changed since"):
        lc.load(path)
    path.write_text(json.dumps({**found, "sha256": files.checksum(found["fit"])}))
    with pytest.raises(lc.DataError, match="do not follow"):
        lc.load(path)


def test_a_changed_digit_is_noticed_in_the_layout_that_was_saved(path):
    text = path.read_text()
    at = text.index(".", text.index('"matrix":[[', text.index('"covariance":'))) + 1
    path.write_text(f"{text[:at]}{(int(text[at]) + 1) % 10}{text[at + 1 :]}")
    with pytest.raises(lc.DataError, match="changed since"):
        lc.load(path)


def test_the_digest_is_the_documented_one(path):
    found = json.loads(path.read_text())
    text = json.dumps(found["fit"], sort_keys=True, separators=(",", ":"))
    assert found["sha256"] == hashlib.sha256(text.encode()).hexdigest()
    assert text in path.read_text()


@pytest.mark.parametrize("corner", [0.0, -0.0, 1e-7, np.inf, np.nan])
def test_a_matrix_is_written_as_json_would(corner):
    for other in (corner, 0.0):
        content = {"é": np.array([[1 / 3, corner], [other, 1e22]]), "a": np.zeros((0, 0))}
        expected = json.dumps(values.plain(content), sort_keys=True, separators=(",", ":"))
        assert values.canonical(content) == expected


def test_a_missing_or_mistyped_section(path):
    found = json.loads(path.read_text())
    for key in found["fit"]:
        for value in (None, [], {}, "text"):
            content = {**found["fit"], key: value}
            path.write_text(
                json.dumps({**found, "fit": content, "sha256": files.checksum(content)})
            )
            with pytest.raises(lc.DataError, match="damaged"):
                lc.load(path)


@pytest.mark.parametrize(
    "term",
    [
        "I(open('MARK', 'w').close())",
        "I(__import__('os').mkdir('MARK'))",
        "center(age.to_csv('MARK'))",
        "{np.savetxt('MARK', age)}",
        "I((lambda: age)())",
        "I([x for x in age])",
        "I(age.__class__)",
        "I(f'{age}')",
        "center(age, _state={})",
        """center(Q('a"ge'))""",
        "I(age + 9**9**9)",
    ],
)
def test_loading_runs_no_code(path, term):
    mark = path.with_name("mark")
    rewrite(path, "center(age)", term.replace("MARK", mark.as_posix()))
    with pytest.raises(lc.DataError, match="runs no code"):
        lc.load(path)
    assert not mark.exists()


def test_a_transform_is_never_learnt_again_from_new_rows(path):
    found = json.loads(path.read_text())
    for terms in found["fit"]["variables"]["predictors"]:
        if terms["learnt"]:
            terms["learnt"]["transforms"].pop("center(age)", None)
    path.write_text(json.dumps({**found, "sha256": files.checksum(found["fit"])}))
    with pytest.raises(lc.ModelError, match="do not come out"):
        lc.load(path).predict(new_rows("stateful"))


def test_what_could_not_be_loaded_is_not_saved(path):
    before = path.read_bytes()
    fit = lc.fit("wellbeing ~ I(age.add(1))", lc.datasets.load("risk"))
    with pytest.raises(lc.ModelError, match=r"age\.add.*as a column"):
        fit.save(path)
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(lc.LcapyError, match="No space"):
        fitted("binary").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_bad_paths(tmp_path):
    for bad in (tmp_path, tmp_path / "absent" / "fit.json", None, 3):
        for action in (fitted("binary").save, lc.load):
            with pytest.raises(lc.LcapyError, match=r"Cannot|path must"):
                action(bad)
