"""What each release stored, as `write.py` had that release write it, must serve every later one."""

import json
import re
import runpy
import shutil
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import special, stats

from sre_core import Estimator, InputError, Prior, Result, Study, run_study
from sre_core.benchmark.grid import Results
from sre_core.benchmark.request import Request
from sre_core.estimators import settings
from sre_core.estimators.methods import METHODS
from sre_core.files import codec, formats
from sre_core.run import loop
from sre_core.run.experiment import Experiment
from sre_core.run.opening.folder import opened
from sre_core.run.progress.observer import Observer
from sre_core.run.simulating.executor import LocalExecutor
from sre_core.run.stages import Stages
from sre_core.simulators.runner import Runner
from sre_core.store import simulations
from sre_core.store.folder import RunFolder
from support import contents, other_constants, sre

HERE = Path(__file__).parent
VERSIONS = range(1, 1 + len(list(HERE.glob("format-*.tar.xz"))))
KINDS = ("signature", "signature-paper", "k2", "gru-resnet", "bespoke-resnet")
FOLDERS = (*KINDS, "rounds", "panel", "python-prior", "monitored", "imported", "narrowed")
ESTIMATORS = [f"folders/{name}" for name in FOLDERS] + [f"estimators/{name}" for name in KINDS]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    @cache
    def of(version):
        with tarfile.open(HERE / f"format-{version}.tar.xz") as archive:
            archive.extractall(top := tmp_path_factory.mktemp("release"), filter="data")
        return top

    return of


@pytest.fixture(params=VERSIONS, ids="format-{}".format)
def release(request, unpacked):
    return unpacked(request.param)


@pytest.fixture
def copy(release, tmp_path):
    return lambda name: shutil.copytree(release / "folders" / name, tmp_path / name)


def load(release, name):
    folder, dependent = release / name, name.startswith("estimators") or "python-prior" in name
    prior = Prior(runpy.run_path(release / "prior.py")["prior"]) if dependent else None
    summary = runpy.run_path(release / "model.py")["summary"]
    return Estimator.load(folder / "out" if name.startswith("folders") else folder, prior, summary)


def assert_as_released(release, name):
    estimator, expected = load(release, name), json.loads((release / name / "expected.json").read_text())
    found = estimator.log_ratio(expected["observed"], expected["theta"])
    np.testing.assert_allclose(found, expected["log_ratio"], rtol=1e-5, atol=1e-5, err_msg=name)
    assert estimator.supports(np.random.default_rng(0).normal(0, 1.5, (200, 2))).tolist() == expected["supports"]


def runs(out):
    return pd.read_parquet(out / "simulations").sort_values("index", ignore_index=True)


@pytest.mark.filterwarnings("ignore:.*does not record its prior")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_log_ratio_is_the_same(release, name):
    assert_as_released(release, name)


def estimators(release):
    """All that it holds. Later releases have more than those that every one has."""
    return [str(path.parent.relative_to(release)) for path in sorted(release.glob("*/*/expected.json"))]


@pytest.mark.filterwarnings("ignore:.*does not record its prior")
def test_the_log_ratio_owes_nothing_to_todays_constants(release):
    with other_constants() as changed:
        assert {"POINTS", "_DEGREES", "_SIZES", "_REGION"} < changed
        for name in estimators(release):
            assert_as_released(release, name)


@pytest.mark.filterwarnings("ignore:.*does not record its prior")
def test_the_fixtures_give_every_head_some_weight(release):
    ratios = [load(release, name).ratio for name in estimators(release)]
    pools = [ratio for ratio in ratios if hasattr(ratio, "heads")]
    weighed = [(type(head), w.max()) for pool in pools for head, w in zip(pool.heads, pool.weights, strict=False)]
    assert {kind for kind, weight in weighed if weight > 0.01} == {kind for kind, _ in weighed}


# The paper's methods differ only in their estimators, so one format of their folders will do for a quick run.
@pytest.mark.parametrize(
    ("release", "name"),
    [
        pytest.param(version, name, marks=[pytest.mark.slow] * (version > 1 and name in KINDS[1:]))
        for version in VERSIONS
        for name in FOLDERS
    ],
    indirect=["release"],
)
def test_a_folder_opens_whole_resumes_and_extends(copy, name, abridged):
    folder = copy(name)
    out, before, old = folder / "out", contents(folder / "out"), runs(folder / "out")
    result = Result.load(out)
    pd.testing.assert_frame_equal(result.runs, old)
    pd.testing.assert_frame_equal(result.draws, pd.read_csv(out / "posterior.csv"))
    assert "Latest result" in sre("status", out)[1]
    assert contents(out) == before

    study = Study.load(folder / "study.toml")
    if name != "narrowed":
        with opened(study, out) as experiment, LocalExecutor(1) as executor:
            loop.spend_budget(Stages(experiment, executor, Observer()))
            assert experiment.result_key() == result.summary["result"]
        assert contents(out, "*/round-*").items() <= before.items()

    if name == "imported":
        (folder / "study.toml").write_text('[simulator]\npython = "model.py:simulate"' + study.path.read_text())
    budget = RunFolder(out).spent() + 10
    extended = run_study(Study.load(folder / "study.toml", budget=budget, predictive=0), out, workers=1)
    pd.testing.assert_frame_equal(extended.runs[: len(old)], old)
    assert extended.runs["index"].is_unique
    assert len(extended.runs) == len(runs(out)) == len(old) + 10
    assert {key: data for key, data in before.items() if key.startswith("plans")}.items() < contents(out).items()
    assert before["posterior.csv"] in contents(out, "archive/*/posterior.csv").values()


def test_a_resumed_folder_keeps_its_runs_and_gives_the_right_posterior(copy):
    folder = copy("rounds")
    before = Result.load(folder / "out")
    assert {"error", "timeout", "nonfinite"} < set(before.runs.status)
    after = run_study(folder / "study.toml", folder / "out")
    pd.testing.assert_frame_equal(after.runs, before.runs)
    assert not (folder / "out/archive").exists()
    # Held against the exact posterior, and not the stored one: format 1's method gave `level` an sd of 0.05.
    data, pull = pd.read_csv(folder / "observed.csv"), np.linspace(-0.8, 0.9, 1000)[:, None]
    x, waves = data.x.to_numpy() - data.x[0], np.sin(np.arange(12) + 3 * pull)
    logs = np.c_[stats.norm.logpdf(x[1:], pull * x[:-1], 0.3), stats.norm.logpdf(data.y, waves, 0.5)].sum(axis=1)
    exact = stats.rv_discrete(values=(pull[:, 0], special.softmax(logs)))
    assert (after.draws.level - data.x[0]).abs().mean() < 5e-3
    assert after.draws.pull.mean() == pytest.approx(
        exact.mean(), abs=exact.std()
    )  # Some 25 runs lose a third of a nat.
    assert after.draws.pull.std() == pytest.approx(exact.std(), rel=0.35)


def test_indices_that_format_1_reused_are_paired_with_their_own_parameters(unpacked, tmp_path):
    folder = shutil.copytree(unpacked(1) / "folders/narrowed", tmp_path / "narrowed")
    first, second = (json.loads(path.read_text())["indices"] for path in sorted(folder.glob("out/plans/*")))
    assert set(first) & set(second)
    study = Study.load(folder / "study.toml")
    found = Experiment(study, RunFolder(folder / "out")).runs()
    np.testing.assert_allclose(study.prior.from_normal(found.z), found.theta)
    assert len(found) == (runs(folder / "out").level < 0.72).sum()


@pytest.mark.parametrize("name", ["measured", "half-measured"])
def test_format_2s_measurements_and_answers_open_and_resume(unpacked, tmp_path, name, abridged):
    folder = shutil.copytree(unpacked(2) / "folders" / name, tmp_path / name)
    assert_as_released(unpacked(2), f"folders/{name}")
    before = Result.load(folder / "out")
    assert (before.forecast is not None, "comparison" in before.summary) == (name == "measured", name != "measured")
    with pytest.warns(UserWarning, match="without the order of its draws"):
        before.to_arviz()
    after = run_study(folder / "study.toml", folder / "out")
    pd.testing.assert_frame_equal(after.runs, before.runs)
    assert ((after.draws.mean() - before.draws.mean()).abs() < 0.5 * before.draws.std()).all()


@pytest.mark.parametrize(("name", "calls"), [("kept", 0), ("moved", 1), ("mixed", 2)])
def test_dated_runs_that_format_2_stored_as_numbers_come_out_right(
    unpacked, tmp_path, monkeypatch, name, calls, abridged
):
    folder, made, real = shutil.copytree(unpacked(2) / "calendars" / name, tmp_path / name), [], Runner.run
    monkeypatch.setattr(Runner, "run", lambda *arguments: made.append(1) or real(*arguments))
    assert (Result.load(folder / "out").draws.level.mean() == pytest.approx(0.5, abs=0.02)) == (name == "kept")
    for _ in range(2):
        assert run_study(folder / "study.toml", folder / "out").draws.level.mean() == pytest.approx(0.5, abs=0.02)
    assert len(made) == calls


def test_they_do_for_another_observation_too(unpacked, tmp_path):
    folder, later = unpacked(2) / "calendars/kept", unpacked(2) / "calendars/moved/observed.csv"
    summary = json.loads(
        (folder := shutil.copytree(folder, tmp_path / "kept")).joinpath("out/summary.json").read_text()
    )
    code, _, errors = sre("infer", folder / "out", later, "--out", tmp_path / "draws.csv")
    assert (code, "without their dates" in errors) == (2, True)  # The simulator is no longer where it was.
    summary["study"]["path"] = str(folder / "study.toml")
    (folder / "out/summary.json").write_text(json.dumps(summary))
    assert sre("infer", folder / "out", later, "--out", tmp_path / "draws.csv")[0] == 0
    assert pd.read_csv(tmp_path / "draws.csv").level.mean() == pytest.approx(0.5, abs=0.02)


def test_a_benchmark_resumes(release):
    folder = release / "benchmark"
    request = Request(
        folder / "out", None, ["k2"], [20], 1, None, folder / "study.toml", folder / "reference.csv", None, None, None
    )
    assert request.stored_reference("benchmark") is not None
    assert list(Results(folder / "out").rows) == request.cells()


def test_an_estimator_without_its_runs_says_how_to_fit_again(release):
    with pytest.raises(InputError, match="without its runs"):
        Estimator.load(release / "folders/signature/out").refit()


def test_a_prior_that_format_1_did_not_record_is_checked_or_else_doubted(unpacked):
    release = unpacked(1)
    other = Prior({"level": stats.uniform(0, 2), "pull": lambda level: stats.uniform(-level, 2 * level)})
    for name in ("signature", "python-prior"):
        with pytest.raises(InputError, match="fitted with another prior of level, pull"):
            Estimator.load(release / "folders" / name / "out", other)
    with pytest.warns(UserWarning, match="cannot be checked"):
        Estimator.load(release / "estimators/k2", other)


def test_the_released_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", (HERE / "python-page-1.md").read_text())), names)
    for draws in (names["draws"], names["sharper"]):
        assert draws.mean().tolist() == pytest.approx([0.5, 1], abs=0.1)


@pytest.mark.parametrize("file", ["manifest.json", "plans/round-00001.json", "summary.json", "estimator.json", "runs"])
def test_a_newer_format_is_refused_and_left_alone(copy, file):
    folder = copy("signature")
    if file == "runs":
        (path,) = folder.glob("out/simulations/*")
        pq.write_table(pa.table({"else": [1]}, metadata={"sre_format": str(formats.current() + 1)}), path)
    else:
        (folder / "out" / file).write_text(json.dumps({"format": formats.current() + 1}))
    before = contents(folder / "out", "**/[!.]*")
    with pytest.raises(InputError, match=r"newer version.*Upgrade"):
        Estimator.load(folder / "out") if file == "estimator.json" else run_study(folder / "study.toml", folder / "out")
    assert contents(folder / "out", "**/[!.]*") == before


def test_a_later_format_can_add_a_column(copy, monkeypatch):
    def add_host(table):
        return table.append_column("host", pa.array(["unknown"] * len(table)))

    out = copy("rounds") / "out"
    count = len(runs(out))
    monkeypatch.setattr(simulations, "COLUMNS", (*simulations.COLUMNS, "host"))
    with pytest.raises(InputError, match="it lacks 'host'"):
        RunFolder(out)
    monkeypatch.setattr(formats, "STEPS", [*formats.STEPS, {"runs": add_host}])
    stored = RunFolder(out).simulations
    assert (len(stored.records), stored.damaged) == (count, [])


def test_a_later_inference_key_outdates_a_result_only_where_it_is_set(copy):
    class Later(settings.InferenceSection):
        heads: int = 5

    folder = copy("signature")
    study, keys = Study.load(folder / "study.toml"), []
    for given in ({}, {"heads": 6}):
        study.spec = study.spec.model_copy(update={"inference": Later(**study.inference.model_dump() | given)})
        keys.append(Experiment(study, RunFolder(folder / "out")).result_key())
    assert keys[0] == Result.load(folder / "out").summary["result"] != keys[1]


def test_what_is_stored_changes_only_with_the_format():
    """If this fails, add a step to `formats.STEPS`, and then bring `fields.json` up to date."""
    assert set(METHODS) == set(settings.MethodName.__args__)
    found = {name: " ".join(codec.stored_fields(cls)) for name, cls in codec._CLASSES.items()}
    found |= {"format": formats.current(), "runs": " ".join(simulations.COLUMNS)}
    assert found == json.loads((HERE / "fields.json").read_text())


def test_a_stored_commands_single_braces_are_doubled():
    command = ["awk", "BEGIN { print {a}, {n}, {seed} }", "{{x}}", "{print $1}"]
    identity = {"simulator": {"call": command}, "fixed": {"n": 3}}
    stored = {"parameters": ["a"], "identity": identity, "study": {"settings": {"simulator": {"command": command}}}}
    found = formats.upgrade("manifest", stored, 2, Path())
    wanted = ["awk", "BEGIN {{ print {a}, {n}, {seed} }}", "{{x}}", "{{print $1}}"]
    assert found["identity"]["simulator"]["call"] == found["study"]["settings"]["simulator"]["command"] == wanted
