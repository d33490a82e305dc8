import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sre_core import InputError
from sre_core.errors import RunError
from sre_core.run.experiment import Experiment
from sre_core.run.opening.folder import opened
from sre_core.run.planning.in_rounds import first_plan
from sre_core.run.simulating.dispatching import jobs
from sre_core.series.labelled import Series
from sre_core.store.folder import RunFolder
from sre_core.store.simulations import Record, Simulations
from sre_core.study.study import Study
from support import contents


def record(index, number=1, status="ok"):
    series = Series(np.arange(12.0), ("x", "y"), np.arange(24.0).reshape(12, 2) + index) if status == "ok" else None
    return Record(index, number, 5, status, "fit", 0.1, "", (0.1 * index, 0.2), series)


def planned(plan, index, status="ok"):
    return replace(record(index, status=status), theta=tuple(plan.theta[index]))


def start(bench, status="ok"):
    with opened(study := Study.load(bench.study), bench.out) as experiment:
        experiment.folder.add(plan := first_plan(study))
        experiment.folder.simulations.put([planned(plan, 0, status)])
    return plan


def test_rows_are_replaced_in_place_and_files_stay_few(tmp_path):
    store = Simulations(tmp_path, ["a", "b"])
    for first in range(0, 1500, 100):
        store.put(record(i, status="timeout" if i == 3 else "ok") for i in range(first, first + 100))
    Simulations(tmp_path, ["a", "b"]).put([record(3), record(1500, 2, "error")])
    table = pd.read_parquet(tmp_path)
    assert table["index"].tolist() == list(range(1501))
    assert table.status.value_counts().to_dict() == {"ok": 1500, "error": 1}
    assert len(list(tmp_path.iterdir())) == 3
    np.testing.assert_array_equal(Simulations(tmp_path, ["a", "b"]).records[3].series.values, record(3).series.values)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    (store := Simulations(tmp_path, ["a", "b"])).put([record(0)])
    (tmp_path / ".round-001-00000.parquet.draft").symlink_to("/dev/full")
    with pytest.raises(RunError, match=r"round-001-00000\.parquet: No space left"):
        store.put([record(1)])
    assert pd.read_parquet(tmp_path)["index"].tolist() == [0]


def test_a_second_writer_is_refused(bench):
    study = Study.load(bench.study)
    with (
        opened(study, bench.out),
        pytest.raises(InputError, match="being written by process"),
        opened(study, bench.out),
    ):
        pytest.fail("got the lock twice")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda bench: bench.model("# edited"), r"files changed \(model\.py\)"),
        (lambda bench: bench.edit("size = 763", "size = 800"), "fixed value size changed from 763 to 800"),
        (lambda bench: bench.edit("size = 763", "size = 763.0"), r"fixed value size changed from 763 to 763\.0"),
        (lambda bench: bench.edit("size = 763", ""), "fixed value size changed from 763 to none"),
        (lambda bench: bench.edit("rounds", "seed = 1\nrounds"), "seed changed from 0 to 1"),
    ],
)
def test_changes_are_refused_until_accepted(bench, change, message):
    bench.edit("[observed]", "size = 763\n[observed]")
    plan = start(bench)
    change(bench)
    study, before = Study.load(bench.study), contents(bench.out)
    with pytest.raises(InputError, match=f"{message}.*--accept-changes"), opened(study, bench.out):
        pytest.fail("was not refused")
    assert contents(bench.out) == before
    for accept in (True, False):
        with opened(study, bench.out, accept) as experiment:
            runs = experiment.runs()
        np.testing.assert_array_equal([runs.theta, runs.z], [plan.theta[:1], plan.z[:1]])
        np.testing.assert_array_equal(runs.series[0, :, 0], record(0).series.values[:10, 0])
        (accepted,) = RunFolder(bench.out).manifest["accepted"]
        assert re.search(message, accepted["change"])
    assert contents(bench.out, "*/round-*").items() < before.items()


def test_other_parameters_are_refused_even_if_accepted(bench):
    start(bench)
    bench.edit('slope = { dist = "normal", mean = 0, sd = 1 }', "slope = 0")
    with (
        pytest.raises(InputError, match="holds runs of the parameters"),
        opened(Study.load(bench.study), bench.out, True),
    ):
        pytest.fail("was not refused")


def test_before_any_success_a_change_starts_afresh_and_keeps_the_failures(bench):
    start(bench, status="error")
    bench.model("# fixed")
    with opened(Study.load(bench.study), bench.out) as experiment:
        assert not experiment.records
    assert pd.read_parquet(next(bench.out.glob("archive/*/simulations"))).status.tolist() == ["error"]


def test_only_runs_without_output_are_retried_and_timeouts_get_longer(bench):
    bench.settings(simulator="timeout = 5")
    plan = start(bench)
    experiment = Experiment(Study.load(bench.study), RunFolder(bench.out))
    experiment.folder.simulations.put([replace(planned(plan, 1, "timeout"), seconds=5.0), planned(plan, 2, "error")])
    (first,) = experiment.rounds
    assert [job.index for job in jobs(experiment, first)] == list(range(3, 40))
    limits = {job.index: job.timeout for job in jobs(experiment, first, True)}
    assert limits == {1: 10} | dict.fromkeys(range(2, 40), 5)
    assert np.isnan(experiment.runs().series).all(axis=(1, 2)).tolist() == [False, True]  # The timeout is left out.
    lowered = Experiment(Study.load(bench.study, budget=25), experiment.folder)
    assert [job.index for job in jobs(lowered, first)] == list(range(3, 25))


def test_a_plan_is_never_replaced_nor_an_index_reused(bench):
    plan = start(bench)
    for again in (replace(plan, indices=plan.indices + 40), replace(plan, round=2, indices=plan.indices + 39)):
        with pytest.raises(ValueError, match="would reuse"):
            RunFolder(bench.out).add(again)


def edit(name, **changes):
    return lambda out: (out / name).write_text(json.dumps(json.loads((out / name).read_text()) | changes))


def write(name, text):
    return lambda out: (out / name).write_text(text)


PLAN, RUNS = "plans/round-00001.json", "simulations/round-001-00000.parquet"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (write("manifest.json", "{"), "manifest.json is damaged"),
        (write("manifest.json", "{}"), "is not the manifest"),
        (write("manifest.json", '{"format": 1}'), r"manifest.json is damaged \(it lacks 'study'\)"),
        (edit("manifest.json", format="two"), "manifest.json is damaged"),
        (edit("manifest.json", schedule=None), "manifest.json is damaged"),
        (edit("manifest.json", identity={}), "manifest.json is damaged"),
        (lambda out: (out / PLAN).unlink(), "round-00001.json is missing"),
        *((write(PLAN, text), "round-00001.json is damaged") for text in ("{}", "[]", "null", "", '{"format": 2}')),
        (edit(PLAN, theta=[[0, 0]]), "round-00001.json is damaged"),
        (edit(PLAN, theta=[[0, 0]] * 40), "round-00001.json does not match the stored run 0"),
        (lambda out: shutil.copy(out / PLAN, out / "plans/round-00001 (1).json"), "stray copy"),
        (lambda out: pd.read_parquet(out / RUNS).drop(columns="seed").to_parquet(out / RUNS), "it lacks 'seed'"),
    ],
)
def test_damage_is_named_and_nothing_is_touched(bench, damage, message):
    start(bench)
    damage(bench.out)
    before = contents(bench.out)
    with pytest.raises(InputError, match=message), opened(Study.load(bench.study), bench.out):
        pytest.fail("was not refused")
    assert contents(bench.out) == before
