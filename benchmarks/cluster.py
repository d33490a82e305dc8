"""The flow's use of a cluster: python benchmarks/cluster.py {blocks,scale}

Run each on an otherwise idle machine.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from sre_core import models, simulate
from sre_core.benchmark.metrics import wasserstein
from sre_core.kernels.blocks import landmark_gram
from sre_core.kernels.signature import SignatureKernel
from sre_core.run.reusing.reuse import infer
from sre_core.study.schema import ClusterSection
from sre_tasks.cluster import Cluster

STUDY = """
[simulator]
python = "{simulator}"
[prior]
theta1 = {{ dist = "uniform", low = 0, high = 1 }}
theta2 = {{ dist = "uniform", low = -2, high = 2 }}
[observed]
file = "observed-0.csv"
"""
OU = models.get("ou")
OBSERVED = simulate(OU.simulate, OU.prior, OU.prior.sample(10, 1), 1)


def run(folder: Path, simulator: str, budget: int, workers: int) -> tuple[Path, float, float]:
    """`sre run` in one round: its folder, wall seconds, and the peak of its processes' summed resident GB."""
    for k, series in enumerate(OBSERVED):
        pd.DataFrame({"time": OU.times, "x": series[:, 0]}).to_csv(folder / f"observed-{k}.csv", index=False)
    (study := folder / "study.toml").write_text(STUDY.format(simulator=simulator))
    options = ["--out", out := folder / str(budget), "--budget", budget, "--rounds", 1, "--workers", workers]
    start, peak = time.perf_counter(), 0
    flow = psutil.Popen(
        [sys.executable, "-m", "sre_flows", "run", study, *map(str, options)], stdout=subprocess.DEVNULL
    )
    while flow.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(process.memory_info().rss for process in [flow, *flow.children(recursive=True)]))
        time.sleep(0.5)
    if flow.wait():
        sys.exit("sre run failed")
    return out, time.perf_counter() - start, peak / 1e9


def blocks(folder: Path) -> None:
    """A symmetric Gram matrix of 2,048 series of 51 × 2, on one worker and on two, in turns."""
    paths = np.random.default_rng(0).normal(size=(2048, 51, 2)).cumsum(axis=1) / 10
    kernel = SignatureKernel("increment", [(1, 1)], 1)

    def seconds(cluster: Cluster) -> float:
        start = time.perf_counter()
        landmark_gram(kernel, paths, len(paths), cluster.map)
        return time.perf_counter() - start

    with Cluster(ClusterSection(workers=1)) as one, Cluster(ClusterSection(workers=2)) as two:
        slow, fast = np.min([[seconds(one), seconds(two)] for _ in range(4)], axis=0)
    print(f"One worker {slow:.1f} s, two {fast:.1f} s: {slow / fast:.2f}x")


def scale(folder: Path) -> None:
    """OU at two budgets, with the mean distance to the exact posteriors of ten observations."""
    exact = [OU.exact_posterior(series, 4000) for series in OBSERVED]
    for budget in (2_000, 20_000):
        out, seconds, peak = run(folder, "sre_core.models.ou:simulate", budget, 2)
        draws = [infer(out, folder / f"observed-{k}.csv")[0].draws.to_numpy() for k in range(len(exact))]
        distance = np.mean(list(map(wasserstein, draws, exact)))
        files = len(list(out.glob("simulations/*.parquet")))
        print(f"{budget} runs: {seconds:.0f} s, {peak:.1f} GB, {files} Parquet files, distance {distance:.3f}")


def main() -> None:
    trials = {trial.__name__: trial for trial in (blocks, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials)
    with tempfile.TemporaryDirectory() as folder:
        trials[parser.parse_args().trial](Path(folder))


if __name__ == "__main__":
    main()
