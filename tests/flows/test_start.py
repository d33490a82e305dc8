"""`sre run` waits for no server, and starts none that it does not need."""

from contextlib import contextmanager

import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings

from prefect_runs import Page
from sre_core.store.lock import locked
from sre_flows import calibrate, monitor
from sre_flows import server as server_module
from support import sre, until


@pytest.fixture
def unconfigured(monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    with temporary_settings(restore_defaults=[PREFECT_API_URL]):
        yield


def test_a_study_that_ends_before_its_server_is_up_is_told_in_full(bench, server, unconfigured, monkeypatch):
    @contextmanager
    def late():
        until((bench.out / "summary.json").exists, 120)
        yield server

    monkeypatch.setattr(server_module, "own_server", late)
    bench.model("t = np.arange(-0.5, 12); x = np.resize(x, len(t))")
    bench.settings(budget=40, rounds=2)
    code, output, errors = sre("run", bench.study, "--out", bench.out)
    assert code == 0, errors
    assert output.startswith("Reading the study\n")
    with temporary_settings({PREFECT_API_URL: f"{server.url}/api"}):
        (page,) = Page.of_folder(bench.out)
        assert page.run.state.is_completed()
        assert page.run.parameters["out"] == str(bench.out)
        assert "0 stored runs are reused" in page.log()
        assert page.log().count("output was interpolated, which") == 2  # At the first run, and with the result.
        assert [percent for percent, _ in page.bars()] == [100, 100]
        stages = ["simulate: round 1", "fit: round 1", "simulate: round 2", "sample", "check", "report"]
        until(lambda: page.tasks().items() >= dict.fromkeys(stages, "Completed").items(), 60)


def test_no_server_starts_for_nothing(bench, unconfigured, abridged, monkeypatch):
    monkeypatch.setattr(server_module, "own_server", lambda: pytest.fail("a server was started"))
    bench.settings(budget=20)
    command = "run", bench.study, "--out", bench.out
    assert sre(*command, "--no-prefect")[0] == 0
    code, output, _ = sre(*command)
    assert (code, "20 runs ok" in output, "Fitting" in output) == (0, True, False)
    assert calibrate(bench.study, bench.out) == bench.summary()
    (bench.out / "history.csv").touch()
    assert monitor(bench.study, bench.out, return_state=True).name == "Unchanged"
    with locked(bench.out):
        assert sre(*command, "--budget", 30)[0] == sre("benchmark", "--out", bench.out)[0] == 2
        assert monitor(bench.study, bench.out, return_state=True).name == "Skipped"
    assert len(bench.calls()) == 20
