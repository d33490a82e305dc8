import os
import tempfile
from collections import defaultdict

import pytest
from hypothesis import settings

# Before anything imports Prefect, so that no test sees or touches the user's own profile and database.
_home = tempfile.TemporaryDirectory(prefix="sre-tests-")
for name in [name for name in os.environ if name.startswith(("PREFECT_", "DASK_"))]:
    del os.environ[name]
os.environ |= {"PREFECT_HOME": _home.name, "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL", "COLUMNS": "200"}
# Tests run side by side, and a library's idle threads would spin on the other one's core.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Watching itself, an idle Dask cluster takes a tenth of a core for as long as the tests run.
os.environ |= {
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "10s",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "10s",
}

import sre_tasks  # noqa: E402, F401
from sre_core import Study, run_study  # noqa: E402
from support import Bench, dask_cluster  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    """A Prefect server, configured for this process and those it starts."""
    from prefect.settings import temporary_settings

    from sre_flows.server import _drain, own_server

    with (
        own_server() as own,
        temporary_settings(own.settings()),
        pytest.MonkeyPatch.context() as patch,
    ):
        for setting, value in own.settings().items():
            patch.setenv(setting.name, value)
        yield own
        _drain()


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """The address of a `dask scheduler` with two workers."""
    with dask_cluster(tmp_path_factory.mktemp("dask"), workers=2) as address:
        yield address


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "my study")


@pytest.fixture
def abridged(monkeypatch):
    """Most tests never look at the report, or at what the fits to half of the runs show."""
    monkeypatch.setattr("sre_core.run.concluding.assessing.halves", lambda *_: [])
    monkeypatch.setattr("sre_core.report.page.figures", lambda *_: defaultdict(str))


@pytest.fixture
def run(bench, abridged):
    """Calibrates the bench's study with no server and no cluster, and gives its summary."""

    def run(out=bench.out, retry_failed=False, accept_changes=False, **overrides):
        study = Study.load(bench.study, **overrides)
        return run_study(study, out, 2, retry_failed=retry_failed, accept_changes=accept_changes).summary

    return run
