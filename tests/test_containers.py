"""docker-compose.yml as Compose reads it, and its services run together as local processes. No engine is needed."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import tomllib
from contextlib import ExitStack, contextmanager
from graphlib import TopologicalSorter
from pathlib import Path

import httpx
import pandas as pd
import psutil
import pytest

from sre_core.benchmark.grid import PAPER_METHODS
from support import PATH, ROOT, Family, free_port, program, until

PASSWORDS = {"SRE_PASSWORD": "open", "SRE_DATABASE_PASSWORD": "sesame"}
DOCKERFILE = (ROOT / "deployments/Dockerfile").read_text()


def compose(**settings):
    command = [program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)


def read_services(**settings):
    done = compose(**PASSWORDS, **settings)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module")
def services():
    return read_services()


def awaited(services, name):
    return {name}.union(*(awaited(services, other) for other in services[name].get("depends_on", {})))


def test_one_service_builds_the_image_and_all_that_use_it_wait(services):
    (builder,) = [name for name, service in services.items() if "build" in service]
    users = {name for name, service in services.items() if service["image"] == services[builder]["image"]}
    assert users == set(services) - {"postgres"}
    for name in users - {builder}:
        assert builder in awaited(services, name)
        assert services[name]["pull_policy"] == "never"


def test_only_the_ui_is_published_and_only_on_loopback(services):
    ports = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert ports == [("server", "127.0.0.1")]


def test_a_service_awaits_those_that_it_calls_and_shares_a_network_with_them(services):
    calls = {
        (name, host)
        for name, service in services.items()
        for host in re.findall(r"(?://|@)([a-z-]+):\d+", json.dumps([service["command"], service.get("environment")]))
    }
    assert {host for _, host in calls} == {"postgres", "server", "scheduler"}
    for name, host in calls:
        assert host in awaited(services, name)
        assert services[name]["networks"].keys() & services[host]["networks"].keys()


@pytest.mark.parametrize("missing", PASSWORDS)
def test_there_is_no_default_password(missing):
    done = compose(**{name: value for name, value in PASSWORDS.items() if name != missing})
    assert done.returncode
    assert f"Set {missing} in .env" in done.stderr


def test_the_stores_settings_reach_the_prefect_worker_alone():
    given = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_ENDPOINT_URL": "http://127.0.0.1:9000"}
    for name, service in read_services(**given).items():
        passed = {k: v for k, v in service.get("environment", {}).items() if k.startswith("AWS_") and v is not None}
        assert passed == (given if name == "worker" else {})


def test_the_image_is_built_from_what_docker_is_sent_and_has_the_deployments_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    copied = {source for line in re.findall(r"(?m)^COPY (.*) \S+$", DOCKERFILE) for source in line.split()}
    assert copied == set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert copied > {project["project"]["readme"], *project["tool"]["setuptools"]["package-dir"].values()}
    assert all((ROOT / source).exists() for source in copied)
    extras = set(re.findall(r"--extra (\S+)", DOCKERFILE))
    assert {"neural", "s3"} <= extras <= set(project["project"]["optional-dependencies"])


@contextmanager
def postgres(environment, port, log):
    """What the official image does with its variables. Postgres refuses to run as root."""
    tools = Path(subprocess.check_output([program("pg_config"), "--bindir"], text=True).strip())
    owner = "nobody" if os.geteuid() == 0 else None
    name, password = environment["POSTGRES_USER"], environment["POSTGRES_PASSWORD"]
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        (Path(folder) / "password").write_text(password)
        if owner:
            shutil.chown(folder, owner)
        how = {"user": owner, "cwd": folder, "stdout": output, "stderr": output}
        start = [tools / "initdb", "data", "--username", name, "--pwfile", "password", "--auth", "scram-sha-256"]
        subprocess.run(start, check=True, **how)
        single = [tools / "postgres", "--single", "-D", "data", "postgres"]
        subprocess.run(single, input=f"CREATE DATABASE {name}", text=True, check=True, **how)
        with subprocess.Popen(
            [tools / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""], **how
        ) as server:
            try:
                yield
            finally:
                server.terminate()


class Stack(ExitStack):
    """The services on loopback, each with the image's variables and its own home, behind a proxy that is down."""

    def __init__(self, services, folder, studies):
        super().__init__()
        self.services, self.folder, self.running = services, folder, []
        self.places = {"/studies": studies, "/opt/sre": ROOT, "0.0.0.0": "127.0.0.1"}
        self.places |= {f"{name}:": "127.0.0.1:" for name in services}
        self.places |= {port: free_port() for port in ("4200", "5432", "8080", "8786", "8787")}
        proxy = self.enter_context(socket.socket())
        proxy.bind(("127.0.0.1", 0))
        self.proxy = f"http://127.0.0.1:{proxy.getsockname()[1]}"

    def local(self, name, home):
        """A service's definition with this machine's paths, hosts and ports."""
        places = self.places | {"/tmp": home, "8790": free_port()}  # Each Dask worker has a container to itself.
        image = dict(pair.split("=") for line in re.findall(r"(?m)^ENV (.*)", DOCKERFILE) for pair in line.split())
        given = {key: value for key, value in self.services[name].get("environment", {}).items() if value is not None}
        text = json.dumps(self.services[name] | {"environment": image | given})
        service = json.loads(re.sub("|".join(map(re.escape, places)), lambda found: str(places[found[0]]), text))
        service["environment"] |= {"PATH": PATH, "http_proxy": self.proxy, "TMPDIR": str(home)}
        if name == "dask-worker":
            service["command"] += ["--host", "127.0.0.1"]  # Otherwise it listens on every interface.
        return service

    def start(self, name, replica):
        """Returns when the service is healthy or, if it has no health check, has succeeded."""
        (home := self.folder / f"{name}-{replica}").mkdir()
        service, log = self.local(name, home), home / "log"
        environment = service["environment"]
        if name == "postgres":
            self.enter_context(postgres(environment, str(self.places["5432"]), log))
        else:
            self.running.append(family := self.enter_context(Family(service["command"], log, environment, home)))
            if "healthcheck" not in service:
                family.finish()
                return

        def healthy():
            assert name == "postgres" or family.process.poll() is None, log.read_text()
            return not subprocess.run(
                service["healthcheck"]["test"][1:], env=environment, capture_output=True
            ).returncode

        until(healthy)

    def up(self):
        order = TopologicalSorter({name: service.get("depends_on", {}) for name, service in self.services.items()})
        for name in order.static_order():
            for replica in range(self.services[name].get("deploy", {}).get("replicas", 1)):
                self.start(name, replica)

    def run(self, deployment, *parameters):
        """As `docker compose exec worker prefect deployment run` would."""
        worker = self.local("worker", home := self.folder / "worker-0")
        command = ["prefect", "deployment", "run", deployment, "--watch", *(f"--param={one}" for one in parameters)]
        with Family(command, home / "run.log", worker["environment"], home) as family:
            assert family.process.wait(600) == 0, family.log.read_text() + (home / "log").read_text()

    def listening(self):
        sockets = [one for family in self.running for member in family.members() for one in member.net_connections()]
        return {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN}


@pytest.mark.slow
def test_the_services_run_a_calibration_and_a_benchmark_together(services, bench, tmp_path):
    with Stack(services, tmp_path, bench.folder) as stack:
        stack.up()
        assert stack.listening() == {"127.0.0.1"}
        with httpx.Client(base_url=f"http://127.0.0.1:{stack.places['4200']}", trust_env=False) as server:
            assert "<html" in server.get("/", follow_redirects=True).text
            assert server.post("/api/deployments/count").status_code == 401
            assert server.post("/api/deployments/count", auth=("admin", PASSWORDS["SRE_PASSWORD"])).json() == 4

        bench.model('print(os.environ["HOME"], file=open(FOLDER / "homes", "a"), flush=True)')
        stack.run("calibrate/on-demand", "study=study.toml", "out=out")
        stack.run("benchmark/on-demand", 'models=["ou"]', "budgets=[50]", "seeds=1")

    homes = {Path(home).name for home in (bench.folder / "homes").read_text().splitlines()}
    assert homes == {"dask-worker-0", "dask-worker-1"}
    assert bench.summary()["simulations"]["ok"] == 40
    means, sds = bench.exact()
    assert (abs(pd.read_csv(bench.out / "posterior.csv").mean() - means) < sds).all()
    assert set(pd.read_parquet(bench.folder / "benchmark/results.parquet").method) == set(PAPER_METHODS)
    assert not list(tmp_path.rglob("prefect.db"))
