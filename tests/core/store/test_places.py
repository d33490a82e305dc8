from pathlib import Path

import pytest

from sre_core import InputError
from sre_core.files.places import locate
from support import sre


@pytest.mark.parametrize(
    "typed", ["s3://b/p/q", " S3://b/p/q/\n", "s3://b//p/./q", Path("s3://b/p/q"), locate("s3://b") / "p" / "q"]
)
def test_every_spelling_of_a_url_is_one_place(typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s3:/b/p/q").mkdir(parents=True)  # What earlier versions made of the URL.
    assert str(locate(typed)) == "s3://b/p/q"


def test_a_colon_or_a_hash_is_a_part_of_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (locate("run:2"), locate("s3://b/run#2").key) == (tmp_path / "run:2", "run#2")


def test_white_space_round_a_name_is_dropped_unless_a_folder_has_it(tmp_path, monkeypatch):
    (home := tmp_path / "a\tb").mkdir()
    monkeypatch.chdir(home)
    assert locate(" out\n") == locate(Path("out\r\n")) == locate(locate("out")) == home / "out"
    (home / "out\n").mkdir()
    assert locate("out\n") == locate(locate("out\n")) == home / "out\n"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("runs\nflu", "line break"),
        ("runs\0", "control character"),
        (" \n", "blank"),
        ("gs://id:hush@b/p", "gs:// is not supported"),
        ("s3://id:hush@b/p", "no credentials"),
        ("s3://id:hush/hush@b/p", "no credentials"),
        ("s3://b/p?secret=hush", "no credentials"),
        ("s3://[id:hush@b/p", "must be s3://bucket/prefix"),
        ("s3://", "must be s3://bucket/prefix"),
        ("s3://b/p/../q", "must be s3://bucket/prefix"),
        ("s3://b/p\nq", "control character"),
    ],
)
def test_a_bad_place_is_refused_and_no_secret_is_repeated(typed, message, bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    before = set(bench.folder.iterdir())
    code, out, err = sre("run", bench.study, "--out", typed)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert "hush" not in err
    assert set(bench.folder.iterdir()) == before
    with pytest.raises(InputError, match=message):
        locate(typed)
