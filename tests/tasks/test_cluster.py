import os
import shutil
import subprocess
from contextlib import ExitStack
from itertools import starmap

import numpy as np
import pytest

from sre_core.errors import RunError
from sre_core.kernels.blocks import landmark_gram
from sre_core.kernels.signature import SignatureKernel
from sre_core.study.schema import ClusterSection
from sre_tasks import cluster as cluster_module
from sre_tasks.cluster import Cluster
from support import PATH, ROOT, Family, dask_cluster, dask_worker, free_port, until


def test_gram_blocks_on_dask_equal_a_loop(scheduler):
    paths, kernel = np.random.default_rng(0).normal(size=(50, 6, 2)), SignatureKernel("integral", [(1, 1)])
    with Cluster(ClusterSection(scheduler=scheduler)) as cluster:
        np.testing.assert_array_equal(
            landmark_gram(kernel, paths, 30, cluster.map, 8), landmark_gram(kernel, paths, 30, starmap, 8)
        )


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 1)
    address = f"tcp://127.0.0.1:{free_port()}"
    with (
        pytest.raises(RunError, match=f"No Dask scheduler answered at {address}"),
        Cluster(ClusterSection(scheduler=address)) as cluster,
    ):
        cluster.slots()


def test_a_mismatched_package_is_named(tmp_path):
    (tmp_path / "signature_sre-9.9.dist-info").mkdir()
    (tmp_path / "signature_sre-9.9.dist-info/METADATA").write_text("Name: signature-sre\nVersion: 9.9\n")
    with (
        dask_cluster(tmp_path, workers=0) as address,
        dask_worker(address, tmp_path / "worker.log", env={**os.environ, "PYTHONPATH": str(tmp_path)}),
        pytest.raises(RunError, match=r"needs signature-sre .* but has 9\.9"),
        Cluster(ClusterSection(scheduler=address)) as cluster,
    ):
        cluster.slots()


def test_workers_that_cannot_see_the_study_come_and_go(bench, tmp_path):
    hide = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', bench.folder]
    if not shutil.which("unshare") or subprocess.run([*hide, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    bench.model("assert not (FOLDER / 'study.toml').exists(); import helper; time.sleep(helper.PAUSE)")
    (bench.folder / "helper.py").write_text("PAUSE = 0.1")
    bench.settings(budget=60)
    with dask_cluster(tmp_path, workers=0) as address, ExitStack() as stack:
        flow = stack.enter_context(
            Family(
                ["sre", "run", bench.study, "--out", bench.out, "--scheduler", address, "--no-prefect"],
                tmp_path / "log",
            )
        )
        first = stack.enter_context(dask_worker(address, tmp_path / "first.log", hide))
        until(lambda: any(bench.out.glob("simulations/*.parquet")) and len(bench.stored()) >= 10)
        first.process.kill()
        until(lambda: not first.members(), 20)
        second = stack.enter_context(dask_worker(address, tmp_path / "second.log", hide))
        flow.finish()
        until(lambda: not second.named("simulators.child"), 30)
    assert bench.summary()["simulations"]["by_status"] == {"ok": 60}
    assert not bench.calls()


SBATCH = """#!/bin/bash
# Queues for two seconds. The first job then reaches its wall time after a few runs.
first=$(mkdir "$JOBS/started" 2>/dev/null && echo yes)
cp "$1" "$JOBS/$$.sh"
setsid bash -c "sleep 2; exec bash $JOBS/$$.sh" </dev/null >"$JOBS/$$.log" 2>&1 &
job=$!
wall_time() { until ls "$RUNS"/simulations/*.parquet; do sleep 0.1; done; kill -- -$job; }
[ -n "$first" ] && wall_time </dev/null >/dev/null 2>&1 &
echo "Submitted batch job $job"
"""


def test_the_slurm_example_with_a_stand_in_sbatch(tmp_path):
    for name in ("slurm", "boarding_school"):
        shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    study = tmp_path / "slurm/study.toml"
    loopback = 'scheduler_options = { host = "127.0.0.1", dashboard_address = "127.0.0.1:0" }\n'
    loopback += 'worker_extra_args = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]\n'
    study.write_text(study.read_text().replace("maximum = 8", "maximum = 2") + loopback)
    for name, text in {"sbatch": SBATCH, "scancel": '#!/bin/bash\nkill -- "-$1"\ntrue'}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    env = {**os.environ, "PATH": f"{tmp_path}:{PATH}", "JOBS": str(tmp_path), "RUNS": str(study.parent / "runs")}
    env["DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT"] = "1s"  # Dask's wait before it replaces a job.
    with Family(
        ["bash", "job.sh", "--budget", 60, "--rounds", 1, "--no-prefect"], tmp_path / "log", env, study.parent
    ) as family:
        assert "60 runs ok, 0 failed" in family.finish()
        until(lambda: not family.members(), 60)
    assert len(list(tmp_path.glob("[0-9]*.sh"))) >= 2
