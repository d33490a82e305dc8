import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import starmap

import dask.config
import httpx
import numpy as np
import pytest
from distributed import Client, LocalCluster, Security

from sre_core.errors import RunError
from sre_core.kernels.blocks import landmark_gram
from sre_core.kernels.signature import SignatureKernel
from sre_core.study.schema import ClusterSection
from sre_tasks import by_class, watch
from sre_tasks import cluster as cluster_module
from sre_tasks.attrition import Attrition
from sre_tasks.cluster import Cluster
from support import Family, dask_cluster, dask_worker, free_port, until


def test_gram_blocks_on_dask_equal_a_loop(scheduler):
    paths, kernel = np.random.default_rng(0).normal(size=(50, 6, 2)), SignatureKernel("integral", [(1, 1)])
    with Cluster(ClusterSection(scheduler=scheduler)) as cluster:
        np.testing.assert_array_equal(
            landmark_gram(kernel, paths, 30, cluster.map, 8), landmark_gram(kernel, paths, 30, starmap, 8)
        )


@pytest.mark.parametrize("keys", [{}, {"class": "distributed.LocalCluster", "arguments": {"n_workers": 0}}])
def test_a_local_cluster_admits_no_stranger(keys):
    with Cluster(ClusterSection(workers=1, **keys)) as cluster:
        assert list(cluster.map(abs, [(-1,)])) == [1]
        about = cluster.client.scheduler_info()
        assert about["workers"]
        for address, server in {about["address"]: about, **about["workers"]}.items():
            assert address.startswith("tls://127.0.0.1:")
            for page in ("health", "metrics", "info/main/workers.html"):
                url = f"http://127.0.0.1:{server['services']['dashboard']}/{page}"
                assert httpx.get(url, trust_env=False).status_code == 404
        for address, security in (
            (about["address"].replace("tls", "tcp"), None),
            (about["address"], Security.temporary()),
        ):
            with pytest.raises((OSError, TimeoutError)):
                Client(address, security=security, timeout=1, set_as_default=False)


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


@pytest.mark.slow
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


def test_a_scheduler_with_no_workers_says_what_it_is_waiting_for(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(watch, "_FIRST_NOTICE", 0.5)
    local = {"n_workers": 0, "processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with (
        LocalCluster(**local, dashboard_address="127.0.0.1:0", local_directory=tmp_path) as empty,
        Cluster(ClusterSection(scheduler=empty.scheduler_address)) as cluster,
        ThreadPoolExecutor() as pool,
    ):
        slots = pool.submit(cluster.slots)
        try:
            until(lambda: caplog.text.count(f"start one with `dask worker {empty.scheduler_address}`") >= 2, 60)
        finally:
            empty.scale(1)
        assert slots.result() >= 1


def test_a_cluster_of_any_class_replaces_a_lost_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(by_class, "_ASK_AGAIN_SECONDS", 0)
    arguments = {"n_workers": 0, "processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    arguments |= {"dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    settings = ClusterSection.model_validate(
        {"class": "distributed.LocalCluster", "workers": 1, "arguments": arguments}
    )
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "0s"}), Cluster(settings) as cluster:
        (first,) = cluster.client.cluster.workers.values()
        cluster.client.sync(first.close)
        until(lambda: set(cluster.client.nthreads()) - {first.address}, 60)
        assert list(cluster.map(abs, [(-1,)])) == [1]


def test_losses_are_counted_in_generations():
    losses = Attrition()
    for alive in (["old", *"abcdef"], ["old"], ["old", "g"], ["old"], ["old", "h"], ["old"]):
        losses.see(alive)
    assert (losses.generations, losses.hopeless) == (3, False)
    losses.see(["i"])
    assert losses.hopeless
    losses.forgive()
    losses.see([])
    assert (losses.generations, losses.hopeless) == (1, False)
