"""Small studies as modellers' tools really write them. Each folder is one; an error's advice is followed to the end."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sre_core import InputError, Study, run_study
from support import sre

pytestmark = pytest.mark.usefixtures("abridged")


@pytest.fixture
def case(tmp_path):
    def copied(name):
        folder, _, file = name.partition("/")
        path = shutil.copytree(Path(__file__).parent / folder, tmp_path / folder, dirs_exist_ok=True)
        path /= f"{file or 'study'}.toml"
        path.write_text(path.read_text().replace("python3", sys.executable))
        return path

    return copied


def observe(path, keys):
    path.write_text(path.read_text().replace("[observed]", f"[observed]\n{keys}"))
    return Study.load(path).observation


@pytest.mark.parametrize(
    ("name", "keys", "times", "values"),
    [
        ("format-row", "", range(6), [21, 24, 33, 28, 25, 22]),
        ("headerless-date", "", [0, 1, 2, 4, 5, 6], range(20, 26)),
        ("hour-24", "", range(5), np.arange(20.5, 25)),
        ("packed-timestamp", "", np.arange(6) / 2, np.arange(10.5, 16)),
        ("second-table", "", range(24), np.arange(10, 34) / 10),
        ("second-table/advised", "", range(24), np.arange(10, 34) / 10),
        ("zone-column", "", range(6), range(10, 16)),
        ("zone-column/autumn", "", range(6), range(10, 16)),
        ("zone-column/autumn", 'time = ["datetime", "tz_cd"]', range(6), range(10, 16)),
    ],
)
def test_it_is_read_as_it_was_meant(case, name, keys, times, values):
    found = observe(path := case(name), keys)
    assert (found.times.tolist(), found.values.ravel().tolist()) == (list(times), list(values))
    code, output, _ = sre("check", path)
    assert (code, "second table" in output, "absent" in output) == (0, "second" in name, name == "headerless-date")


def test_a_gauges_number_is_no_channel(case):
    (path := case("format-row")).write_text(re.sub("channels = .*", "", path.read_text()))
    assert Study.load(path).observation.channels == ("7_00060_00003",)


@pytest.mark.parametrize(
    ("name", "advice", "times", "mean"),
    [
        ("dose-rows", "where = { MDV = 0 }", [2, 30, 47], (14.2 + 16.8 + 18.1) / 3),
        ("missing-code", "missing = [-999]", [0, 1, 2, 5, 6, 7], 20),
    ],
)
def test_it_is_refused_with_advice_that_works(case, name, advice, times, mean):
    code, _, errors = sre("check", path := case(name))
    assert (code, advice in errors) == (2, True)
    found = observe(path, advice)
    assert (found.times.tolist(), found.values.mean()) == (times, pytest.approx(mean))
    assert sre("check", path)[0] == 0


def test_repeated_measurements_can_all_be_used(case):
    with pytest.raises(InputError, match=r"repeated measurements.*channel of its own.*`from`") as refusal:
        _ = Study.load(path := case("replicate-rows")).observation
    assert "`where`" not in str(refusal.value)
    rows = pd.read_csv(file := path.parent / "obs.tsv", sep="\t")
    rows["observableId"] += rows.groupby("time").cumcount().map({0: "", 1: "2", 2: "3"})
    rows.to_csv(file, sep="\t", index=False)
    path.write_text(path.read_text() + '[measurement.A2]\nfrom = "A"\n[measurement.A3]\nfrom = "A"\n')
    assert np.isfinite(Study.load(path).observation.values).sum() == 7
    assert sre("check", path)[0] == 0


def assert_posterior(draws, mean, sd):
    assert draws.mean().item() == pytest.approx(mean, abs=0.3 * sd)
    assert draws.std().item() == pytest.approx(sd, rel=0.15)


def test_dated_output_stays_on_its_dates(case):
    later, path = case("dated-rerun/later"), case("dated-rerun")
    first = run_study(path, out := path.parent / "runs")
    assert_posterior(first.draws, 99.9, 0.63)
    assert sre("infer", out, path.parent / "later.csv", "--out", out / "later.csv")[0] == 0
    assert_posterior(pd.read_csv(out / "later.csv"), 100.3, 1.1)
    assert_posterior(run_study(later, out).draws, 100.3, 1.1)
    for keys in ("origin = 2021-02-20", 'unit = "week"'):
        observe(path, keys)
        assert_posterior((result := run_study(path, out)).draws, 99.9, 0.63)
    assert len(result.runs) == len(first.runs)

    # The same values, a week later than they had been taken to be.
    data = pd.read_csv(file := path.parent / "later.csv", parse_dates=["date"])
    run_study(later, out)
    data.assign(date=data.date + pd.Timedelta(days=7)).to_csv(file, index=False)
    assert_posterior(run_study(later, out).draws, 100.3 * np.exp(0.35), 1.1 * np.exp(0.35))


@pytest.mark.parametrize(
    "output",
    [
        "np.where(head < 2, -1e30, head)",
        "np.where(head < 2, -99, head)",
        "np.where(head < 2, 9999, head)",
        "head + (head[-1] < 2) * (-1.0) ** days * np.exp(2 * days * (params['drawdown'] - 5.9))",
        "head * (1e8 if int(1e4 * params['drawdown']) % 12 == 0 else 1)",
    ],
)
def test_absurd_runs_do_not_blunt_the_fit(case, output):
    model = (path := case("dry-cell")).parent / "model.py"
    model.write_text(model.read_text().replace("np.where(head < 2, -1e30, head)", output))
    result = run_study(path)
    assert_posterior(result.draws, 4.006, 0.028)
    assert result.summary["absurd_runs"] > 0


def test_fortrans_numbers_are_numbers(case):
    assert sre("check", case("fortran-numbers/double"))[0] == 0
    result = run_study(Study.load(case("fortran-numbers"), seed=1))
    assert (set(result.runs.status), result.warnings) == ({"ok"}, [])
    assert_posterior(result.draws, 0.601, 0.004)
