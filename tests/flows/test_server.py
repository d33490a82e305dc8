"""Reaching a Prefect server, and doing without one that goes away."""

import base64
import os
import re
import socket
import threading
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from prefect_runs import Page
from sre_core.errors import RunError
from sre_flows.database import home_for
from support import GATE, PATH, Family, free_port, hold_at, sre, until, wait_at_gate


class Relay:
    """The network between a client and the server. While it is cut, nothing is answered, and nothing refused."""

    def __init__(self, server):
        self._target, self._listener = (
            ("127.0.0.1", int(server.rpartition(":")[2])),
            socket.create_server(("127.0.0.1", 0)),
        )
        self.url, self.open = f"http://127.0.0.1:{self._listener.getsockname()[1]}/api", threading.Event()
        self._sockets = [self._listener]
        self.open.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._pass, args=pair, daemon=True).start()

    def _pass(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self.open.wait():
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def close(self):
        for one in self._sockets:
            with suppress(OSError), one:
                one.shutdown(socket.SHUT_RDWR)
        self.open.set()


@pytest.mark.slow
def test_an_outage_neither_holds_up_runs_nor_loses_the_result_and_the_next_run_closes_it(bench, server, scheduler):
    bench.model(GATE)
    bench.settings(budget=60, rounds=2)
    hold_at(bench, 10)
    command = ["sre", "run", bench.study, "--out", bench.out, "--scheduler", scheduler]
    with (
        closing(Relay(server.url)) as relay,
        Family(command, bench.folder / "log", os.environ | {"PREFECT_API_URL": relay.url, "PATH": PATH}) as family,
    ):
        wait_at_gate(bench)
        (page,) = until(lambda: Page.of_folder(bench.out))  # The runs do not wait for it.
        until(lambda: "time left not" not in (page.bars() or [(0, "time left not")])[0][1])
        assert " left. 30 more runs follow" in page.bars()[0][1]
        relay.open.clear()  # Any call to the server now hangs, so the runs can finish only if none waits for it.
        hold_at(bench, 45)
        until(lambda: len(bench.calls()) >= 45)
        assert len(page.bars()) == 1
        relay.open.set()
        until(lambda: len(bars := page.bars()) == 2 and bars[0][0] == 100)
        assert "round 1: 30 of 30 runs" in page.log()
        relay.close()
        hold_at(bench, 10**6)
        output = family.finish()
    assert f"Report: {bench.out / 'report.html'}" in output
    assert "still down" in output
    assert not re.search("Traceback|ERROR", output)
    assert len(bench.calls()) == bench.summary()["simulations"]["ok"] == 60

    assert page.run.state.is_running()  # As after kill -9.
    assert sre(*command[1:])[0] == 0
    assert [one.run.state.type.value for one in Page.of_folder(bench.out)] == ["CRASHED", "COMPLETED"]
    assert page.tasks()["simulate: round 2"] == "Crashed"


def test_our_server_admits_only_its_owner(server):
    def status(**headers):
        return httpx.post(f"{server.url}/api/flows/filter", headers=headers, trust_env=False).status_code

    signed = f"Basic {base64.b64encode(server.password.encode()).decode()}"
    assert [status(), status(Authorization=signed), status(Authorization=signed, Origin=server.url)] == [401, 200, 200]
    assert {status(Authorization=signed, Origin=origin) for origin in ("http://127.0.0.1:1", "null")} == {403}
    events = f"{server.url.replace('http', 'ws')}/api/events/out"
    for options in ({}, {"subprotocols": ["prefect"], "origin": "http://127.0.0.1:1"}):
        with pytest.raises(InvalidStatus, match="403"):
            connect(events, **options)


def test_a_wrong_address_is_one_message(bench, server):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    nobody = f"http://me:secret@127.0.0.1:{free_port()}/api"
    for url, expected in {nobody: "does not answer", f"{server.url}/api/none": "Check PREFECT_API_URL"}.items():
        with temporary_settings({PREFECT_API_URL: url}):
            code, _, errors = sre("run", bench.study, "--out", bench.out)
        assert (code, errors.count("\n"), expected in errors, "secret" in errors) == (1, 1, True, False)


@pytest.mark.parametrize("kind", ["nfs4", "lustre", "fuse.sshfs", "ext4"])
def test_the_database_stays_off_network_file_systems(tmp_path, monkeypatch, kind):
    mounts = {"/": "xfs", str(tmp_path / "home"): kind, str(tmp_path / "hom"): "nfs"}
    found = [SimpleNamespace(mountpoint=point, fstype=fstype) for point, fstype in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: found)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    preferred, local = tmp_path / "home/.prefect", tmp_path / f"sre-prefect-{os.getuid()}"
    assert home_for(preferred) == (preferred if kind == "ext4" else local)
    assert home_for(Path(__file__) / "impossible") == local
    assert local.stat().st_mode & 0o077 == 0
    local.rmdir()
    local.symlink_to(tmp_path)
    with pytest.raises(RunError, match="not a folder of yours"):
        home_for(Path(__file__) / "impossible")
