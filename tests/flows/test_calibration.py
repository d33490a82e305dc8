"""The flow, against a real Prefect server and Dask cluster."""

import json

import numpy as np
import pandas as pd
import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, LogFilter

from sre_core import InputError
from sre_core.errors import RunError
from sre_core.store.folder import locked
from sre_flows import calibrate, monitor
from support import assert_same_results, browser_page, sre, until


def test_the_cluster_does_not_change_the_results(bench, run):
    bench.settings(budget=80, rounds=2)
    summary = run()
    assert summary["simulations"]["ok"] == len(bench.calls()) == 80
    assert pd.read_csv(bench.out / "posterior.csv").shape == (4000, 2)
    observed = pd.read_csv(bench.folder / "observed.csv")
    design = np.c_[np.ones(10), (observed.time - 5.5) / 5]
    covariance = np.linalg.inv(np.eye(2) + 4 * design.T @ design)
    for name, mean, sd in zip(
        ["level", "slope"], 4 * covariance @ design.T @ observed.x, np.sqrt(np.diag(covariance)), strict=True
    ):
        assert summary["parameters"][name]["mean"] == pytest.approx(mean, abs=sd)
        assert summary["parameters"][name]["sd"] == pytest.approx(sd, rel=0.5)
    for workers in (1, 2):
        calibrate(bench.study, out=bench.folder / str(workers), workers=workers)
        assert_same_results(bench, bench.out, bench.folder / str(workers))


def test_the_ui_gets_a_named_run_with_its_stages_and_artifacts(tmp_path, bench, server, scheduler):
    study = bench.study.rename(bench.folder / "measles.toml")
    calibrate(study, out=bench.out, scheduler=scheduler, rounds=2)
    named = FlowRunFilter(name={"any_": ["measles"]})
    stages = {
        "simulate: round 1",
        "fit: round 1",
        "gram blocks",
        "propose: round 2",
        "simulate: round 2",
        "sample",
        "check",
        "report",
    }
    with get_client(sync_client=True) as client:
        until(
            lambda: (
                stages
                <= {
                    task.name
                    for task in client.read_task_runs(flow_run_filter=named)
                    if task.state and task.state.is_completed()
                }
            ),
            30,
        )
        (flow_run,) = client.read_flow_runs(flow_run_filter=named)
        until(lambda: client.read_logs(LogFilter(flow_run_id={"any_": [flow_run.id]})), 30)
        artifacts = client.read_artifacts(flow_run_filter=named)
    assert [a.data for a in artifacts if a.type == "progress"] == [100, 100]
    assert {a.key for a in artifacts} == {None, "measles-posterior", "measles-verdict", "measles-plots"}


def test_stored_runs_serve_a_larger_budget_another_method_and_other_observations(bench, run):
    run()
    first = (bench.out / "posterior.csv").read_bytes()
    assert sre("infer", bench.out, bench.folder / "observed.csv", "--out", bench.folder / "same.csv")[0] == 0
    assert (bench.folder / "same.csv").read_bytes() == first
    for points in (10, 12):  # The second needs a new fit, on times that the first observation lacked.
        assert (
            sre("infer", bench.out, bench.observe(-1, points, "other.csv"), "--out", bench.folder / "draws.csv")[0] == 0
        )
        assert pd.read_csv(bench.folder / "draws.csv").level.mean() == pytest.approx(-1, abs=0.4)
    (bench.folder / "long.csv").write_text("time,x\n0,1\n30,2\n")
    code, _, errors = sre("infer", bench.out, bench.folder / "long.csv", "--out", bench.folder / "draws.csv")
    assert code == 2
    assert "covers the times 0 to 11" in errors

    assert run(method="k2")["method"] == "k2"
    assert len(bench.calls()) == 40
    assert [path.read_bytes() for path in bench.out.glob("archive/*/posterior.csv")] == [first]
    run(budget=60)
    assert len(bench.calls()) == 60
    run(bench.folder / "direct", budget=60)
    assert (bench.out / "posterior.csv").read_bytes() == (bench.folder / "direct/posterior.csv").read_bytes()
    assert "60 of 60 runs done" in sre("status", bench.out)[1]
    assert "the same as the stored run." in sre("replay", bench.out, 7)[1]


def test_rounds_serve_one_observation_but_their_runs_serve_another(bench, run):
    bench.settings(budget=120, rounds=2)
    run()
    code, _, errors = sre("infer", bench.out, bench.observe(-1.2), "--out", bench.folder / "draws.csv")
    assert code == 2
    assert "several rounds" in errors
    assert run()["parameters"]["level"]["mean"] == pytest.approx(-1.2, abs=0.35)
    assert len(bench.calls()) == 120


def test_failures_are_stored_and_timeouts_can_be_retried(bench, run):
    bench.model("""
        if params["level"] < -1.2: raise ValueError("too low")
        if params["slope"] < -1.2: x[3] = np.inf
        if params["level"] > 1.3 and not (FOLDER / "quick").exists(): time.sleep(60)
    """)
    bench.settings(budget=50, simulator="timeout = 1")
    run()
    table = bench.stored()
    expected = np.select(
        [table.level < -1.2, table.level > 1.3, table.slope < -1.2], ["error", "timeout", "nonfinite"], "ok"
    )
    assert table.status.tolist() == expected.tolist()
    assert len(set(expected)) == 4
    assert "ValueError: too low" in sre("status", bench.out)[1]
    assert sre("replay", bench.out, table["index"][table.status == "error"].iloc[0])[0] == 1
    (bench.folder / "quick").touch()
    assert "timeout" not in run(retry_failed=True)["simulations"]["by_status"]
    assert not bench.repeated()


def test_a_simulator_that_always_fails_stops_the_study(bench, run):
    bench.model("raise OSError('no licence')")
    with pytest.raises(RunError, match=r"(?s)runs all failed.*no licence"):
        run()
    assert 10 <= len(bench.stored()) <= 12
    bench.model()
    assert run()["simulations"] | {"by_status": 0} == {"ok": 40, "failed": 0, "predictive": 0, "by_status": 0}


def test_a_wrong_shape_stops_at_the_first_result_which_is_kept(bench, run, scheduler):
    bench.model(result="x")
    code, _, errors = sre("run", bench.study, "--out", bench.out, "--scheduler", scheduler)
    assert code == 2
    assert "returned the shape (12, 1), but 10 times" in errors
    assert len(bench.calls()) <= 2
    (kept,) = bench.stored().level
    bench.settings(simulator="times = { stop = 11 }")
    assert run()["simulations"]["ok"] == 40
    assert kept not in bench.repeated()


def test_runs_that_end_early_need_a_policy(bench, run):
    bench.model("if params['level'] < -1: t, x = t[:5], x[:5]")
    with pytest.raises(InputError, match="ended_early"):
        run()
    bench.settings(extra='ended_early = "hold"')
    assert run()["simulations"]["ok"] == 40
    assert not bench.repeated() - set(bench.stored().level[:3])


def test_a_damaged_file_is_named_and_only_its_runs_are_made_again(bench, run):
    run(rounds=2)
    before = (bench.out / "posterior.csv").read_bytes()
    victim = bench.out / "simulations/round-002-00000.parquet"
    victim.write_bytes(victim.read_bytes()[:100])
    assert victim.name in sre("status", bench.out)[1]
    assert [w["code"] for w in run(rounds=2)["warnings"] if victim.name in w["message"]] == ["damaged"]
    assert len(bench.calls()) == 60
    assert (bench.out / "posterior.csv").read_bytes() == before


def test_monitoring_updates_tops_up_and_keeps_a_history(bench, server, scheduler):
    bench.settings(budget=60, rounds=2)

    def update():
        return monitor(bench.study, bench.out, top_up=15, scheduler=scheduler, return_state=True).name

    assert [update(), update()] == ["Completed", "Unchanged"]
    assert len(bench.calls()) == 60
    bench.observe(-1, points=12)
    with locked(bench.out):
        assert update() == "Skipped"
    assert [update(), update()] == ["Completed", "Unchanged"]
    assert bench.stored().purpose.value_counts().to_dict() == {"fit": 60, "top-up": 15}
    history = pd.read_csv(bench.out / "history.csv")
    assert history.points.tolist() == [10, 12]
    assert history.level_mean.tolist() == pytest.approx([0.5, -1], abs=0.45)


def test_runs_made_elsewhere_round_by_round(bench, run):
    bench.settings(budget=80, rounds=2)
    bench.edit('[simulator]\npython = "model.py:simulate"', "")
    design, runs = bench.folder / "design.csv", bench.folder / "runs.csv"
    for after in ([], ["--after", bench.out]):
        assert sre("design", bench.study, "--out", design, *after)[0] == 0
        long = pd.read_csv(design).merge(pd.DataFrame({"Time": range(12)}), how="cross")
        long["x"] = (
            long.level
            + long.slope * (long.Time - 5.5) / 5
            + np.random.default_rng(len(after)).normal(0, 0.5, len(long))
        )
        long.loc[long["index"] == 3, "x"] = np.nan
        long.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(runs, index=False, float_format="%.6g")
        assert "Imported 40 runs" in sre("import", bench.study, runs, "--out", bench.out)[1]
    assert "Imported 0 runs" in sre("import", bench.study, runs, "--out", bench.out)[1]
    summary = run()
    assert summary["simulations"]["by_status"] == {"ok": 79, "nonfinite": 1}
    assert not summary["serves_any_observation"]
    assert summary["parameters"]["level"]["mean"] == pytest.approx(0.5, abs=0.3)


def test_importing_a_grid_with_bounds_and_repeats(bench, run):
    bench.edit('[simulator]\npython = "model.py:simulate"', "")
    bench.edit('level = { dist = "normal", mean = 0, sd = 1 }', 'level = { dist = "uniform", low = -1, high = 1 }')
    points = pd.MultiIndex.from_product(
        [np.linspace(-1, 1, 9), np.linspace(-0.2, 0.2, 3), range(3)], names=["level", "slope", "copy"]
    )
    long = points.to_frame(index=False).reset_index().merge(pd.DataFrame({"time": range(10)}), how="cross")
    long["x"] = long.level + np.random.default_rng(0).normal(0, 0.5, len(long))
    runs = bench.folder / "runs.parquet"
    for broken, message in [
        (long.drop(columns="slope"), "no column 'slope'"),
        (long.assign(level=2), "outside the prior"),
        (long.assign(level=None), "value is missing"),
        (long.assign(time=0), "time twice"),
    ]:
        broken.to_parquet(runs)
        code, _, errors = sre("import", bench.study, runs, "--out", bench.out)
        assert code == 2
        assert message in errors
    long.to_parquet(runs)
    assert "prior of slope poorly" in sre("import", bench.study, runs, "--out", bench.out)[1]
    summary = run()
    assert "prior_coverage" in [warning["code"] for warning in summary["warnings"]]
    assert summary["parameters"]["level"]["mean"] == pytest.approx(0.5, abs=0.3)


def test_the_report_in_a_browser_keeps_names_as_text(bench, run):
    names = ["<script>document.title='owned'</script>", r"$\frac{a$", "=1+1"]
    channel = "<img src=x onerror=alert(1)>$_$"
    bench.edit(
        "[observed]",
        "".join(f'{json.dumps(n)} = {{ dist = "uniform", low = 0, high = 1 }}\n' for n in names) + "[observed]",
    )
    bench.model(result=f"{{'time': t, {channel!r}: x}}")
    pd.DataFrame({"time": range(10), channel: [0.0] * 5 + [40.0] * 5}).to_csv(
        bench.folder / "observed.csv", index=False
    )
    summary = run(predictive=20)
    assert summary["simulations"]["predictive"] == (bench.stored().purpose == "predictive").sum() == 20
    assert list(pd.read_csv(bench.out / "posterior.csv"))[2:] == [*names[:2], "'=1+1"]
    with browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((bench.out / "report.html").as_uri())
        assert page.locator("section").evaluate_all("all => all.map(s => s.id)") == [
            "verdict",
            "posterior",
            "fit",
            "checks",
            "failures",
            "cost",
            "reproduce",
        ]
        assert "Do not trust" in (verdict := page.inner_text("#verdict"))
        assert channel in verdict
        assert page.locator("#posterior td:first-child").all_inner_texts()[2:] == names
        assert "20 fresh runs" in page.inner_text("#fit")
        assert page.locator("script").count() == 0
        assert page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth > 500)") == [True] * 4
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
