import numpy as np
import pandas as pd
import pytest

from sre_core import Study
from sre_core.run.exchange.imports import read_runs
from support import sre

NORMAL = 'level = { dist = "normal", mean = 0, sd = 1 }'


def made_elsewhere(design):
    long = pd.read_csv(design).merge(pd.DataFrame({"time": range(12)}), how="cross")
    return long.assign(x=long.level + np.random.default_rng(0).normal(0, 0.5, len(long)))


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


def test_fixed_values_go_out_with_the_design_and_are_checked_on_the_way_back(bench):
    bench.edit('[simulator]\npython = "model.py:simulate"', "")
    bench.edit("[observed]", 'population = 763\nclosed = true\npolicy = "=A1"\n[observed]')
    design, runs = bench.folder / "design.csv", bench.folder / "runs.csv"
    sre("design", bench.study, "--out", design)
    assert design.read_text().splitlines()[1].endswith(",763,True,'=A1")
    long = made_elsewhere(design)
    for change in ({"population": 800}, {"closed": "FALSE"}, {"policy": "none"}):
        long.assign(**change).to_csv(runs, index=False)
        assert f"the study fixes {next(iter(change))} at" in sre("import", bench.study, runs, "--out", bench.out)[2]
    runs.write_text(long.to_csv(index=False).replace("True", "Tr\0ue", 1))
    assert "line 2: a NUL character" in sre("import", bench.study, runs, "--out", bench.out)[2]
    long.assign(closed="TRUE", population=long.population.where(long.time == 0)).to_csv(runs, index=False)
    assert "Imported 40 runs" in sre("import", bench.study, runs, "--out", bench.out)[1]
    assert list(bench.stored().channels[0]) == ["x"]


def test_runs_designed_under_an_earlier_prior_still_come_in(bench):
    bench.settings(budget=80, rounds=2)
    bench.edit('[simulator]\npython = "model.py:simulate"', "")
    design, runs = bench.folder / "design.csv", bench.folder / "runs.csv"
    for last in (False, True):
        sre("design", bench.study, "--out", design, "--after", bench.out)
        made_elsewhere(design).to_csv(runs, index=False)
        if last:
            bench.edit(NORMAL, 'level = { dist = "uniform", low = 0.5, high = 3 }')
        assert "Imported 40 runs" in sre("import", bench.study, runs, "--out", bench.out)[1]
    assert bench.stored()["index"].tolist() == list(range(80))
    assert bench.stored().query("round == 2").level.min() < 0.5
    sre("design", bench.study, "--out", design, "--after", bench.out, "--budget", 100)
    following = pd.read_csv(design)
    assert following["index"].min() == 80
    assert following.level.median() > 1.75  # Where the runs so far are not.


def test_a_behaviorspace_table_comes_in_as_saved(bench):
    bench.edit("[observed]", 'policy = "open"\n[observed]')
    rows = (f'"{run}","{run / 4}","0","""open""","{run}","{t}","{run * t}"\n' for t in range(10) for run in (1, 2))
    (table := bench.folder / "table.csv").write_text(
        '"BehaviorSpace results (NetLogo 6.4.0)"\n"m.nlogo"\n"sweep"\n"01/15/2024 10:00:00:000 +0100"\n'
        '"min-pxcor","max-pxcor","min-pycor","max-pycor"\n"-16","16","-16","16"\n'
        '"[run number]","level","slope","policy","day","[step]","x"\n' + "".join(rows)
    )
    records = read_runs(table, Study.load(bench.study))
    assert [(r.index, r.theta) for r in records] == [(1, (0.25, 0)), (2, (0.5, 0))]
    assert records[0].series.channels == ("x", "day")  # A setting of the model, whatever its name, is not the time.
    assert records[1].series.values[:, 0].tolist() == (2 * records[1].series.times).tolist() == list(range(0, 20, 2))


def test_an_import_has_the_options_that_its_errors_advise(bench):
    rows = (f"7;1.234;0;{t};{'?' if t == 11 else t}\n" for t in range(12))
    (table := bench.folder / "table.csv").write_text("run;level;slope;k;x\n" + "".join(rows))
    options = []
    for advised in (["--index", "run"], ["--time", "k"], ["--decimal", "."], ["--missing", "?"]):
        code, _, errors = sre("import", bench.study, table, "--out", bench.out, *options)
        assert (code, advised[0] in errors) == (2, True), errors
        options += advised
    assert "Imported 1 runs" in sre("import", bench.study, table, "--out", bench.out, *options)[1]
    assert bench.stored().level.tolist() == [1.234]
