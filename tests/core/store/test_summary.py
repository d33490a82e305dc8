"""A summary is checked when it is read, and loses nothing when it is written again."""

import json
import tarfile

import pytest

from sre_core.files import formats
from sre_core.store.results import read_summary, write_summary
from support import ROOT


@pytest.fixture(scope="module", params=[1, 2], ids="format-{}".format)
def summaries(request):
    """All that a release wrote, archived ones too."""
    with tarfile.open(ROOT / f"tests/formats/format-{request.param}.tar.xz") as archive:
        return [json.load(archive.extractfile(one)) for one in archive if one.name.endswith("summary.json")]


def read(folder, stored):
    (folder / "summary.json").write_text(json.dumps(stored))
    return read_summary(folder)


def test_a_released_summary_is_written_again_with_every_key_and_value(summaries, tmp_path):
    assert len(summaries) > 10
    for stored in summaries:
        stored["checks"]["unknown"] = {"to this version": [1]}
        write_summary(tmp_path, first := read(tmp_path, stored))
        again = json.loads((tmp_path / "summary.json").read_text())
        if first.comparison:
            assert again["comparison"].pop("rivals").keys() >= {row.study for row in first.comparison.table}
        assert again == stored | {"format": formats.current()}
        assert read_summary(tmp_path).without("format") == first.without("format")


@pytest.mark.parametrize("damage", [{"checks": {}}, {"parameters": {"a": {"mean": "high"}}}, {"warnings": None}])
def test_a_damaged_summary_counts_as_none(summaries, tmp_path, damage):
    assert read(tmp_path, summaries[0] | damage) is None
