"""What cannot fit in memory is refused before it is paid for."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from sre_core import InputError, Prior, fit, room
from support import sre


def test_a_budget_that_cannot_fit_is_refused_before_any_run(bench, monkeypatch):
    monkeypatch.setattr(room, "allowed", lambda: 4e9)
    code, _, errors = sre("run", bench.study, "--out", bench.out, "--budget", 100_000)
    assert (code, errors.count("\n")) == (2, 1)
    assert "100,000 runs of 10 values need at least 6.5 GB of memory. This process may use 4.0 GB" in errors
    assert not bench.calls()


def test_output_that_cannot_fit_stops_the_study_at_its_first_run(bench, run, monkeypatch):
    monkeypatch.setattr(room, "allowed", lambda: 1e9)
    bench.model("t = np.arange(200_000.0); x = np.resize(x, len(t))")
    with pytest.raises(InputError, match="500 runs of 200,000 values need"):
        run(budget=500)
    assert 1 <= len(bench.stored()) <= len(bench.calls()) <= 6


def test_fit_refuses_what_it_cannot_copy(monkeypatch):
    monkeypatch.setattr(room, "allowed", lambda: 2e9)
    with pytest.raises(InputError, match=r"200 runs of 250,000 values need at least 2\.1 GB"):
        fit(Prior({"a": stats.norm()}), np.zeros(200), np.broadcast_to(0.0, (200, 5000, 50)))


def test_ulimit_counts():
    code = "import resource as r; r.setrlimit(r.RLIMIT_AS, (10**9,) * 2); from sre_core.room import *; print(allowed())"
    assert int(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout) == 10**9


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "1000"}),
        ("7:memory:/job\n6:cpu:/job", {"memory/job/memory.limit_in_bytes": "1000"}),
    ],
)
def test_a_jobs_limit_counts(tmp_path, monkeypatch, line, files):
    for name, text in {"own": line, **files}.items():
        Path(tmp_path, name).parent.mkdir(parents=True, exist_ok=True)
        Path(tmp_path, name).write_text(f"{text}\n")
    monkeypatch.setattr(room, "_GROUPS", tmp_path)
    monkeypatch.setattr(room, "_OWN_GROUPS", tmp_path / "own")
    assert room.allowed() == 1000


@pytest.mark.slow
def test_a_fit_needs_a_small_multiple_of_its_series():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=200)
    series = rng.normal(theta[:, None, None], size=(200, 3000, 50))
    tracemalloc.start()
    try:
        fit(Prior({"a": stats.norm()}), theta, series)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4.5 * series.nbytes
