import numpy as np
import pandas as pd
import pytest

from prefect_runs import Page
from sre_core import models
from sre_core.benchmark import builtin
from sre_core.benchmark.metrics import mean_distance, wasserstein
from sre_core.estimators.fitting import fit_runs
from sre_flows import benchmark
from support import sre


def test_the_distances_have_their_known_values():
    points = np.random.default_rng(0).normal(size=(200, 2))
    points -= points.mean(axis=0)
    assert [distance(points, points + np.array([3, 4])) for distance in (wasserstein, mean_distance)] == pytest.approx(
        [5, 5]
    )
    assert wasserstein(points, 2 * points) == pytest.approx(np.linalg.norm(points, axis=1).mean())
    assert mean_distance(points, 2 * points) == pytest.approx(0)


@pytest.mark.slow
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
    pd.testing.assert_frame_equal(results.query("budget == 30").reset_index(drop=True), first, check_exact=True)
    # One row again, by hand, on the first runs of the larger budget.
    model, runs = models.get("ou"), builtin.runs("ou", 80, 0).first(30)
    observed = builtin.default_observation(model)
    draws = fit_runs(builtin.problem(model, observed), runs).posterior(observed, draws=1000).draws.to_numpy()
    exact, row = model.exact_posterior(observed), results.query("method == 'signature' and budget == 30").iloc[0]
    assert row.mean_distance == pytest.approx(np.hypot(*(draws.mean(axis=0) - exact.mean(axis=0))))
    assert row.wasserstein == pytest.approx(wasserstein(draws, exact))
    assert results.query("method == 'signature' and budget == 80").wasserstein.item() < 0.3
    assert (tmp_path / "error.png").read_bytes().startswith(b"\x89PNG")
    page = Page.of_folder(tmp_path)[-1]
    shown = {row["method"]: float(row["80 runs"]) for row in page.rows("errors")}
    assert shown == pytest.approx(dict(results.query("budget == 80")[["method", "wasserstein"]].to_numpy()), abs=1e-3)
    assert "data:image/png" in page.artifact("chart").data
    assert str(tmp_path / "results.parquet") in page.run.state.message
    assert "2 stored fits reused" in page.bars()[0][1]
    code, _, errors = sre(*command, "--abc-runs", 1000)
    assert code == 2
    assert "another observation, reference" in errors


@pytest.mark.slow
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
