import numpy as np
import pandas as pd
import pytest

from sre_flows import benchmark
from support import sre


def test_the_command_compares_methods_and_resumes(tmp_path, server, scheduler):
    command = [
        "benchmark",
        "--out",
        tmp_path,
        "--models",
        "ou",
        "--methods",
        "signature,k2-2",
        "--seeds",
        1,
        "--scheduler",
        scheduler,
    ]
    code, output, errors = sre(*command, "--budgets", "30")
    assert code == 0, errors
    assert "k2-2" in output
    first = pd.read_parquet(tmp_path / "results.parquet")
    assert sre(*command, "--budgets", "30,80")[0] == 0
    results = pd.read_parquet(tmp_path / "results.parquet")
    assert list(results) == ["model", "method", "budget", "seed", "wasserstein", "mean_distance", "seconds"]
    assert len(results) == 4
    assert set(first.seconds) < set(results.seconds)
    assert (results.mean_distance < results.wasserstein + 0.1).all()
    assert results.query("method == 'signature' and budget == 80").wasserstein.item() < 0.3
    assert (tmp_path / "error.png").read_bytes().startswith(b"\x89PNG")
    code, _, errors = sre(*command, "--abc-runs", 1000)
    assert code == 2
    assert "another observation, reference" in errors


def test_a_users_study_against_smc_abc_shares_its_simulations(bench, server, scheduler):
    bench.settings(extra='summary = "model.py:summary"')
    with (bench.folder / "model.py").open("a") as file:
        file.write("def summary(x): return np.polyfit(np.arange(10), x[:, 0], 1)")
    results = benchmark(
        bench.out,
        methods=["signature", "bespoke-resnet"],
        budgets=[30, 60],
        seeds=1,
        study=bench.study,
        abc_runs=2000,
        scheduler=scheduler,
    )
    assert len(bench.calls()) == 2000 + 60
    assert np.isfinite(results.wasserstein).sum() == 4
    assert results.query("method == 'signature'").wasserstein.max() < 0.7  # The prior lies about 1.1 away.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--models", "sir"], "Unknown model"),
        (["--methods", "k3"], "Unknown method"),
        (["--budgets", "5"], "from 20"),
        (["--budgets", "a"], "whole numbers"),
    ],
)
def test_bad_filters_are_refused(tmp_path, options, message):
    code, _, errors = sre("benchmark", "--out", tmp_path, *options)
    assert code == 2
    assert message in errors
