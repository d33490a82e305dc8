"""No finished run is lost while the store is cut off."""

import numpy as np
import pytest

from sre_core import Study
from sre_core.errors import RunError
from sre_core.files import atomic, objects, s3
from sre_core.run.opening.folder import opened
from sre_core.run.planning.in_rounds import first_plan
from sre_core.series.labelled import Series
from sre_core.store import outbox
from sre_core.store.folder import RunFolder
from sre_core.store.simulations import Record
from support import until


@pytest.fixture
def study(bench, remote, monkeypatch):
    """With its first round planned. A request fails at once while the line is cut."""
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    monkeypatch.setattr(objects, "_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(objects, "PATIENCE_SECONDS", (0.1, 0.1))
    monkeypatch.setattr("sre_core.files.claims.EXPIRY_SECONDS", 0.1)
    with opened(study := Study.load(bench.study), remote) as experiment:
        experiment.folder.add(first_plan(study))
    return study


def runs(study, indices, points=12, status="ok", seconds=0.1):
    theta, rng = first_plan(study).theta, np.random.default_rng(0)
    series = Series(np.arange(float(points)), ("x",), rng.random((points, 1))) if status == "ok" else None
    return [Record(i, 1, 5, status, "fit", seconds, "", tuple(theta[i]), series) for i in indices]


def stored(remote):
    return RunFolder(remote).simulations.records


def lose_the_store(study, remote, line, records):
    """Gives the error that the study stops with."""
    with pytest.raises(RunError, match=r"Cannot reach.*The same command") as stop, opened(study, remote) as experiment:
        line.cut()
        experiment.folder.simulations.put(records)
    line.mend()
    return str(stop.value)


def test_runs_go_on_through_an_outage_of_any_length(study, remote, line, caplog, tmp_path):
    with opened(study, remote) as experiment:
        line.cut()
        for record in runs(study, range(3)):
            experiment.folder.simulations.put([record])
            told = len(caplog.records)
            until(lambda told=told: len(caplog.records) > told)  # Each warning starts a new span of patience.
        line.mend()
        until(lambda: len(stored(remote)) == 3)
    assert "Cannot reach s3://studies" in caplog.text
    assert not list((tmp_path / "state" / "sre").iterdir())


@pytest.mark.parametrize("has_home", [True, False])
def test_a_study_that_gives_up_keeps_its_runs_for_the_next(study, remote, line, tmp_path, monkeypatch, has_home):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    if not has_home:
        monkeypatch.setenv("XDG_STATE_HOME", "/dev/null/state")
    message = lose_the_store(study, remote, line, runs(study, range(4), points=30_000))
    (kept,) = tmp_path.glob("state/sre/sre-unsent-*" if has_home else "sre-unsent-*")
    assert str(kept) in message
    assert not stored(remote)
    with opened(study, remote):
        assert sorted(stored(remote)) == [0, 1, 2, 3]
    assert not kept.exists()


def test_kept_runs_replace_only_those_with_no_output(study, remote, line):
    lose_the_store(study, remote, line, runs(study, range(3)))
    elsewhere = [*runs(study, [0], seconds=9.0), *runs(study, [1], status="lost", seconds=9.0)]
    RunFolder(remote).simulations.put(elsewhere)
    with opened(study, remote):
        assert {index: record.seconds for index, record in stored(remote).items()} == {0: 9.0, 1: 0.1, 2: 0.1}


def test_kept_runs_stay_out_of_a_folder_that_was_started_again(study, remote, line, monkeypatch):
    lose_the_store(study, remote, line, runs(study, range(3)))
    for file in remote.contents():
        atomic.delete(file)
    monkeypatch.setattr("sre_core.run.opening.folder.now", lambda: "2040-01-01T00:00:00Z")
    with opened(study, remote) as experiment:
        experiment.folder.add(first_plan(study))
    with opened(study, remote):
        assert not stored(remote)


def test_runs_are_uploaded_on_ctrl_c_if_the_store_answers(study, remote, monkeypatch):
    monkeypatch.setattr(outbox, "_PAUSE_SECONDS", 1e6)
    with pytest.raises(KeyboardInterrupt), opened(study, remote) as experiment:
        experiment.folder.simulations.put(runs(study, range(2)))
        raise KeyboardInterrupt
    assert len(stored(remote)) == 2


def test_saves_share_uploads_and_no_upload_is_large(study, remote, monkeypatch):
    request, sizes = s3.request, []

    def counted(operation, bucket, **parameters):
        if operation == "put_object" and parameters["Key"].endswith(".parquet"):
            sizes.append(len(parameters["Body"]))
        return request(operation, bucket, **parameters)

    monkeypatch.setattr(s3, "request", counted)
    monkeypatch.setattr(outbox, "_PAUSE_SECONDS", 1e6)
    with opened(study, remote) as experiment:
        for record in runs(study, range(40), points=5000):
            experiment.folder.simulations.put([record])
    assert len(sizes) == 4
    assert max(sizes) < 600_000
    assert len(stored(remote)) == 40
