"""A changed prior keeps its runs, with no flag."""

import numpy as np
import pytest

from sre_core import InputError, Study
from sre_core.run.experiment import Experiment
from sre_core.run.opening.folder import opened
from sre_core.store.folder import RunFolder
from support import codes, contents, sre


def uniform(bench, low, high, **settings):
    bench.settings(**settings)
    bench.edit(
        'level = { dist = "normal", mean = 0, sd = 1 }', f'level = {{ dist = "uniform", low = {low}, high = {high} }}'
    )


def assert_near(summary, means, sds):
    for found, mean, sd in zip(summary["parameters"].values(), means, sds, strict=True):
        assert found["mean"] == pytest.approx(mean, abs=0.7 * sd)
        assert found["sd"] == pytest.approx(sd, rel=0.35)


@pytest.mark.parametrize("rounds", [pytest.param(1, marks=pytest.mark.slow), 3])
@pytest.mark.slow
def test_widened_threefold_with_half_as_many_runs_again(bench, run, rounds):
    bench.observe(level=1.4)
    uniform(bench, -1, 1, budget=150, rounds=rounds)
    run()
    before = contents(bench.out, "*/round-*")

    uniform(bench, -3, 3, budget=150, rounds=rounds)
    if rounds == 1:
        assert {"truncated", "prior_coverage"} & set(codes(run()))  # With no new runs, it says that it cannot know.
    summary = run(budget=225)
    assert_near(summary, *bench.exact(level_precision=0))
    assert not {"truncated", "prior_coverage", "prior_edge"} & set(codes(summary))
    assert (len(bench.calls()), len(bench.repeated())) == (225 + 1, 1)
    assert contents(bench.out, "*/round-*").items() > before.items()
    assert (bench.stored().query(f"round == {rounds + 1}").level.abs() > 1).all()


@pytest.mark.slow
def test_narrowed_it_reuses_no_index(bench, run):
    bench.observe(level=0.1)
    uniform(bench, 0, 1, budget=101)
    run()
    first = contents(bench.out, "*/round-*")
    assert bench.stored().level.iloc[-1] > 0.2  # Or no index could be reused.
    uniform(bench, 0, 0.2, budget=150)
    code, output, _ = sre("run", bench.study, "--out", bench.out, "--accept-changes", "--no-prefect")
    table = bench.stored()
    assert (code, len(bench.calls()), table["index"].tolist()) == (0, 150, list(range(150)))
    assert f"{(table.level > 0.2).sum()} of the runs lie outside the current prior" in output
    assert contents(bench.out, "*/round-*").items() > first.items()
    runs = Experiment(study := Study.load(bench.study), RunFolder(bench.out)).runs()
    np.testing.assert_allclose(study.prior.from_normal(runs.z), table.query("level < 0.2")[["level", "slope"]])

    uniform(bench, 5, 6, budget=150)
    with pytest.raises(InputError, match=r"Only 0 valid runs lie in this prior.*at least 170"):
        run()
    uniform(bench, 0, 1, budget=150)  # And back again, to all of them.
    assert run()["runs_outside_prior"] == 0
    assert len(bench.calls()) == 150


def test_reshaped_it_needs_no_run(bench, run):
    bench.observe(level=1)
    first = run(budget=160, rounds=2)
    bench.edit('level = { dist = "normal", mean = 0, sd = 1 }', 'level = { dist = "normal", mean = 0, sd = 0.25 }')
    summary = run(budget=160, rounds=2)
    assert_near(summary, *bench.exact(level_precision=16))
    assert len(bench.calls()) == 160
    assert summary["result"] != first["result"]


PRIOR = """
from scipy import stats
prior = {{"level": stats.uniform(-1, {width}), "slope": lambda level: stats.norm(level / 10)}}
"""


@pytest.mark.slow
def test_an_edited_python_prior_is_refused_by_infer_and_followed_by_run(bench, run):
    text = bench.study.read_text()
    bench.edit(text[text.index("level =") : text.index("[observed]")], 'python = "model.py:prior"\nsize = 3\n')
    model = (bench.folder / "model.py").read_text()
    (bench.folder / "model.py").write_text(model + PRIOR.format(width=2))
    run()
    infer = "infer", bench.out, bench.folder / "observed.csv", "--out", bench.folder / "draws.csv"
    assert sre(*infer)[0] == 0
    (bench.folder / "model.py").write_text(model + PRIOR.format(width=6))
    code, _, errors = sre(*infer)
    assert code == 2
    assert "fitted with another prior of level" in errors
    run(budget=70)
    assert (bench.stored().query("round == 2").level > 1).mean() > 0.9
    assert sre(*infer)[0] == 0
    for edited in (model.replace("0.5 *", "0.6 *"), model.replace("0.5 *", "len(prior) / 4 *")):
        (bench.folder / "model.py").write_text(edited + PRIOR.format(width=7))
        with pytest.raises(InputError, match=r"files changed \(model\.py\)"):
            run()
    with opened(Study.load(bench.study), bench.out, accept_changes=True):
        (bench.folder / "model.py").write_text(edited + PRIOR.format(width=8))
    with pytest.raises(InputError, match="files changed"):  # Now the simulator itself reads the prior.
        run()
