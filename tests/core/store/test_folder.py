import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sre_core import InputError
from sre_core.errors import RunError
from sre_core.series.labelled import Series
from sre_core.store.folder import RunFolder, writing
from sre_core.store.simulations import Record, Simulations
from sre_core.study.session import Session
from sre_core.study.study import Study


def record(index, number=1, status="ok"):
    series = Series(np.arange(12.0), ("x", "y"), np.arange(24.0).reshape(12, 2) + index) if status == "ok" else None
    return Record(index, number, 5, status, "fit", 0.1, "", (0.1 * index, 0.2), series)


def start(bench, status="ok"):
    with writing(study := Study.load(bench.study), bench.out) as folder:
        Session(study, folder).add_plan(40, "fit")
        folder.simulations.put([record(0, status=status)])


def test_rows_are_replaced_in_place_and_files_stay_few(tmp_path):
    store = Simulations(tmp_path, ["a", "b"])
    for first in range(0, 1500, 100):
        store.put(record(i, status="timeout" if i == 3 else "ok") for i in range(first, first + 100))
    Simulations(tmp_path, ["a", "b"]).put([record(3), record(1500, 2, "error")])
    table = pd.read_parquet(tmp_path)
    assert table["index"].tolist() == list(range(1501))
    assert table.status.value_counts().to_dict() == {"ok": 1500, "error": 1}
    assert len(list(tmp_path.iterdir())) == 3
    np.testing.assert_array_equal(Simulations(tmp_path, ["a", "b"]).records[3].series.values, record(3).series.values)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    (store := Simulations(tmp_path, ["a", "b"])).put([record(0)])
    (tmp_path / ".round-001-00000.parquet.draft").symlink_to("/dev/full")
    with pytest.raises(RunError, match=r"round-001-00000\.parquet: No space left"):
        store.put([record(1)])
    assert pd.read_parquet(tmp_path)["index"].tolist() == [0]


def test_a_second_writer_is_refused(bench):
    study = Study.load(bench.study)
    with (
        writing(study, bench.out),
        pytest.raises(InputError, match="being written by process"),
        writing(study, bench.out),
    ):
        pytest.fail("got the lock twice")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda bench: bench.model("# edited"), r"files changed \(model\.py\)"),
        (
            lambda bench: bench.edit('slope = { dist = "normal", mean = 0', 'slope = { dist = "normal", mean = 1'),
            "prior of slope changed",
        ),
        (lambda bench: bench.settings(extra="seed = 1"), "seed changed from 0 to 1"),
    ],
)
def test_changes_are_refused_until_accepted(bench, change, message):
    start(bench)
    change(bench)
    study = Study.load(bench.study)
    with pytest.raises(InputError, match=f"{message}.*--accept-changes"), writing(study, bench.out):
        pytest.fail("was not refused")
    for accept in (True, False):
        with writing(study, bench.out, accept) as folder:
            assert list(folder.simulations.records) == [0]
            np.testing.assert_allclose(study.prior.from_normal(folder.plans[0].z), folder.plans[0].theta)


def test_before_any_success_a_change_starts_afresh_and_keeps_the_failures(bench):
    start(bench, status="error")
    bench.model("# fixed")
    with writing(Study.load(bench.study), bench.out) as folder:
        assert not folder.simulations.records
    assert pd.read_parquet(next(bench.out.glob("archive/*/simulations"))).status.tolist() == ["error"]


def test_only_runs_without_output_are_retried_and_timeouts_get_longer(bench):
    bench.settings(simulator="timeout = 5")
    start(bench)
    session = Session(Study.load(bench.study), RunFolder(bench.out))
    session.folder.simulations.put([replace(record(1, status="timeout"), seconds=5.0), record(2, status="error")])
    assert session.jobs(session.folder.plans[0])[0].index == 3
    assert [(job.index, job.timeout) for job in session.jobs(session.folder.plans[0], True)[:3]] == [
        (1, 10),
        (2, 5),
        (3, 5),
    ]
    assert np.isnan(session.runs().series).all(axis=(1, 2)).tolist() == [False, True]  # The timeout is left out.


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda out: (out / "manifest.json").write_text("{"), "manifest.json is damaged"),
        (lambda out: (out / "plans/round-00001.json").unlink(), "round-00001.json is missing"),
        (
            lambda out: (out / "manifest.json").write_text(json.dumps({"format": 99, "study": 0, "identity": 0})),
            "newer version",
        ),
    ],
)
def test_damage_is_named(bench, damage, message):
    start(bench)
    damage(bench.out)
    with pytest.raises(InputError, match=message):
        RunFolder(bench.out)
