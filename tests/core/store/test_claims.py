"""One writer, in a bucket and on a disk that has no locks, or has them for each node alone."""

import errno
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from sre_core import InputError
from sre_core.errors import RunError
from sre_core.files import atomic, claims, s3
from sre_core.store.lock import Busy, FolderSlot, ObjectSlot, locked
from support import until

ELSEWHERE = "token,7,another machine,1,process 1 on node-9"


@pytest.fixture(params=["bucket", "bucket that matches bare versions", "disk", "disk with local locks"])
def held(request, tmp_path, monkeypatch):
    """A folder, and the slot of its claim."""
    monkeypatch.setattr(claims, "RENEWAL_SECONDS", 0.1)
    if "bare" in request.param:  # As Ceph does.
        real = s3.request

        def picky(operation, bucket, **parameters):
            if '"' in parameters.get("IfMatch", ""):
                raise s3.Conflict
            return real(operation, bucket, **parameters)

        monkeypatch.setattr(s3, "request", picky)
    if "bucket" in request.param:
        return (folder := request.getfixturevalue("remote")), ObjectSlot(folder / ".claim")

    def flock(*_):
        if request.param == "disk":
            raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    return tmp_path, FolderSlot(tmp_path / ".claims")


def seize(slot, text=ELSEWHERE):
    until(lambda: slot.swap(slot.read()[1], text) or slot.read()[0] == text)


def test_a_living_writer_keeps_others_out_until_it_ends(held):
    folder, slot = held
    with locked(folder):
        until(lambda: int(slot.read()[0].split(",")[1]) > 3)  # It is renewed although nothing is written.
        with pytest.raises(Busy, match=f"being written by process {os.getpid()} on"), locked(folder):
            pytest.fail("got the claim twice")
        atomic.write_bytes(folder / "file", b"mine")
    assert slot.read()[0] == ""


def test_writers_that_wait_take_turns(held):
    folder, _ = held

    def add_one(_):
        with locked(folder, wait=True):
            before = (folder / "count").read_bytes() if (folder / "count").exists() else b""
            atomic.write_bytes(folder / "count", before + b"1")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(8)))
    assert (folder / "count").read_bytes() == b"1" * 8


def test_a_silent_claim_expires_and_goes_to_one_of_those_who_want_it(held, monkeypatch, caplog):
    folder, slot = held
    seize(slot)
    monkeypatch.setattr(claims, "EXPIRY_SECONDS", 2.0)
    settled = threading.Barrier(4, timeout=120)

    def try_for_it(_):
        with suppress(Busy), locked(folder):
            settled.wait()
            return True
        settled.wait()
        return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(try_for_it, range(4))) == 1
    assert "process 1 on node-9, which has gone silent" in caplog.text


def test_there_is_no_wait_for_a_dead_process_of_this_machine(held, monkeypatch):
    folder, slot = held
    (dead := subprocess.Popen(["true"])).wait()
    monkeypatch.setattr(claims.Claim, "_watch", lambda *_: pytest.fail("waited"))
    seize(slot, f"token,7,{claims._machine()},{dead.pid},process")
    with locked(folder):
        assert slot.read()[0].endswith(claims.this_process())
    seize(slot, f"token,7,another machine,{dead.pid},process")
    with pytest.raises(pytest.fail.Exception, match="waited"), locked(folder):
        pass


def test_a_writer_that_has_lost_its_claim_changes_nothing(held):
    folder, slot = held
    with locked(folder):
        atomic.write_bytes(file := folder / "file", b"before")
        seize(slot)
        for change in (
            lambda: atomic.write_bytes(file, b"after"),
            lambda: atomic.delete(file),
            lambda: atomic.move(file, folder / "moved"),
        ):
            with pytest.raises(RunError, match="lost its claim"):
                change()
    assert (file.read_bytes(), (folder / "moved").exists(), slot.read()[0]) == (b"before", False, ELSEWHERE)


@pytest.mark.parametrize("written_before", [False, True])
def test_a_write_that_arrives_after_a_takeover_undoes_nothing(remote, monkeypatch, written_before):
    file, request = remote / "file", s3.request

    def late(operation, bucket, **parameters):
        if parameters.get("Body") == b"stale":
            seize(ObjectSlot(remote / ".claim"))
            request("put_object", bucket, Key=file.key, Body=b"the successor's")
        return request(operation, bucket, **parameters)

    monkeypatch.setattr(s3, "request", late)
    with locked(remote):
        if written_before:
            atomic.write_bytes(file, b"first")
        with pytest.raises(RunError, match="lost its claim"):
            atomic.write_bytes(file, b"stale")
    assert file.read_bytes() == b"the successor's"


def test_a_write_whose_answer_is_lost_is_no_conflict(remote, monkeypatch):
    request = s3.request

    def twice(operation, bucket, **parameters):
        """As when the library sends a request again that had in fact succeeded."""
        if parameters.get("Body") and parameters["Body"] not in sent:
            sent.add(parameters["Body"])
            request(operation, bucket, **parameters)
        return request(operation, bucket, **parameters)

    sent = set()
    monkeypatch.setattr(s3, "request", twice)
    with locked(remote):
        for data in (b"one", b"two"):
            atomic.write_bytes(remote / "file", data)
    assert (remote / "file").read_bytes() == b"two"


def test_a_store_that_ignores_conditions_is_refused(remote, monkeypatch):
    def careless(operation, bucket, IfMatch=None, IfNoneMatch=None, **parameters):
        return request(operation, bucket, **parameters)

    request = s3.request
    monkeypatch.setattr(s3, "request", careless)
    with pytest.raises(InputError, match="ignores conditional writes"), locked(remote):
        pytest.fail("was not refused")
