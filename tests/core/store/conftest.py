"""A real S3 server on loopback, behind a line that can be cut."""

import os
import socket
import threading
import uuid
from contextlib import suppress

import boto3
import httpx
import pytest

from sre_core.files.places import locate
from support import PATH, Family, free_port, program, until

KEY, SECRET = "key-of-the-tests", "secret-of-the-tests"


class Line:
    """Relays TCP to a port. While it is cut, every connection is dropped."""

    def __init__(self, port):
        self.listener, self.port, self.up, self.ends = socket.create_server(("127.0.0.1", 0)), port, True, []
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.up = False
        for end in self.ends:
            _drop(end)

    def mend(self):
        self.up = True

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection(("127.0.0.1", self.port))
                self.ends += ends
                for source, target in (ends, ends[::-1]):
                    threading.Thread(target=self._relay, args=[source, target], daemon=True).start()

    def _relay(self, source, target):
        with suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and self.up:
                target.sendall(data)
        _drop(target)


def _drop(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """Its port."""
    home, port = tmp_path_factory.mktemp("minio"), free_port()
    off = dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
    env = {"PATH": PATH, "HOME": str(home), "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, **off}
    command = [program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}", home / "data"]

    def is_ready():
        assert server.process.poll() is None, server.log.read_text()
        with suppress(httpx.HTTPError):
            return httpx.get(f"http://127.0.0.1:{port}/minio/health/cluster", trust_env=False).is_success

    with Family(command, home / "log", env) as server:
        until(is_ready)
        yield port


@pytest.fixture
def line(minio, monkeypatch, tmp_path):
    """Points this process, and those it starts, at the server and at nothing of the user's."""
    line = Line(minio)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": line.url,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": tmp_path / "aws-config",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "aws-credentials",
        "BOTO_CONFIG": tmp_path / "boto",
        "XDG_STATE_HOME": tmp_path / "state",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    yield line
    for end in (line.listener, *line.ends):
        _drop(end)
        end.close()


@pytest.fixture(scope="session")
def bucket(minio):
    session = boto3.Session(KEY, SECRET, region_name="us-east-1")
    session.client("s3", endpoint_url=f"http://127.0.0.1:{minio}").create_bucket(Bucket="studies")
    return "studies"


@pytest.fixture
def remote(line, bucket):
    """An empty folder in the store, with a name that needs quoting."""
    return locate(f"s3://{bucket}/{uuid.uuid4().hex}/my flu+é [1]")
