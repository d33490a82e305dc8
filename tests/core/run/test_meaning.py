"""Data whose times could be matched with the output's in more than one way, and right answers that look odd."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sre_core import InputError, Study, run_study
from support import codes, sre

pytestmark = pytest.mark.usefixtures("abridged")

RATE = {"rate": stats.uniform(1, 99)}
TOTALS = np.random.default_rng(0).poisson(70, 10)
WEEKS = np.arange(7, 71, 7)


def daily(params, rng):
    return {"day": np.arange(71), "cases": rng.poisson(params["rate"], 71)}


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"day": WEEKS}, {}),
        ({"day": np.r_[WEEKS[:4], WEEKS[4:] - 1]}, {}),
        ({"date": pd.date_range("2021-01-08", periods=10, freq="7D")}, {"origin": "2021-01-01"}),
    ],
)
def test_weekly_values_stop_a_daily_simulator_until_they_are_explained(tmp_path, columns, keys):
    observed = {"file": pd.DataFrame(columns | {"cases": TOTALS}), **keys}
    with pytest.raises(InputError, match=r'every 7 of the.*\[measurement.cases\], set over = "sum"'):
        run_study(Study(daily, RATE, observed, budget=60), tmp_path, 1)
    assert len(pd.read_parquet(tmp_path / "simulations")) <= 3
    result = run_study(Study(daily, RATE, observed, measurement={"cases": {"over": "sum"}}, budget=60), tmp_path, 1)
    assert result.draws.rate.mean() == pytest.approx(TOTALS.mean() / 7, abs=0.7)


def test_the_runs_in_flight_are_kept_when_it_stops(bench, run):
    bench.model("time.sleep(1.5 * (params['level'] > 0))")
    (bench.folder / "observed.csv").write_text("time,x\n0,1\n3,2\n6,1\n9,2\n")
    with pytest.raises(InputError, match='over = "sum"'):
        run()
    assert sorted(bench.stored().level > 0) == [False, True]


def test_rows_with_no_time_are_not_matched_with_the_first_of_many_steps(tmp_path):
    frame = pd.DataFrame({"cases": TOTALS})
    with pytest.raises(InputError, match=r"10 rows and no time column.*71 steps.*time = \[\]"):
        run_study(Study(daily, RATE, frame, budget=40), tmp_path, 1)
    result = run_study(Study(daily, RATE, {"file": frame, "time": []}, budget=40), tmp_path, 1)
    assert result.draws.rate.mean() == pytest.approx(TOTALS.mean(), abs=3)


def test_hours_are_not_squeezed_into_the_first_days(tmp_path):
    frame = pd.DataFrame({"cases": np.resize(TOTALS, 48)}, pd.date_range("2021-01-01", periods=48, freq="h"))
    with pytest.raises(InputError, match='unit = "hour"'):
        run_study(Study(daily, RATE, frame, budget=20), tmp_path, 1)
    assert "interpolated" not in codes(
        run_study(Study(daily, RATE, {"file": frame, "unit": "hour"}, budget=20), tmp_path, 1).summary
    )


def test_data_that_lose_their_first_rows_do_not_move_against_the_runs(tmp_path):
    def study(frame, **keys):
        return Study(
            lambda params, rng: {"t": range(10), "x": params["rate"] * np.arange(10) + rng.normal(size=10)},
            RATE,
            {"file": frame, **keys},
            budget=40,
        )

    frame = pd.DataFrame({"x": 30 * np.arange(10)}, pd.date_range("2021-03-01", periods=10))
    run_study(study(frame), tmp_path, 1)
    with pytest.raises(InputError, match="set origin = 2021-03-01 to keep that"):
        run_study(study(frame[3:]), tmp_path, 1)
    for same in (study(frame.shift(365, "D")), study(frame[3:], origin="2021-03-01")):
        assert run_study(same, tmp_path, 1).draws.rate.mean() == pytest.approx(30, abs=1)


def test_irregular_samples_are_readings():
    frame = pd.DataFrame({"day": [2, 5, 9, 16, 22, 31, 44, 49, 60, 70], "cases": TOTALS})
    assert run_study(Study(daily, RATE, frame, budget=60)).warnings == []


def test_check_and_infer_ask_too(bench, run):
    run()
    (thin := bench.folder / "thin.csv").write_text("time,x\n0,1\n3,2\n6,1\n9,2\n")
    code, _, errors = sre("infer", bench.out, thin, "--out", bench.folder / "draws.csv")
    assert (code, 'over = "sum"' in errors) == (2, True)
    bench.edit("observed.csv", "thin.csv")
    code, _, errors = sre("check", bench.study)
    assert (code, 'over = "sum"' in errors) == (2, True)


def threshold(params, rng):
    if params["r0"] < 1:
        return np.zeros(20)
    return rng.poisson(20 * (params["r0"] - 1), 20)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_output_that_is_mostly_zero_has_noise(seed):
    frame = pd.DataFrame({"x": threshold({"r0": 1.3}, np.random.default_rng(0))})
    assert "no_noise" not in codes(
        run_study(Study(threshold, {"r0": stats.uniform(-2, 3.6)}, frame, budget=60, seed=seed)).summary
    )


def noisy(mean):
    return lambda params, rng: mean(**params) + 0.2 * rng.standard_normal(20)


def test_two_sharp_modes_are_neither_cut_off_nor_the_prior():
    model = noisy(lambda a: a**2)
    result = run_study(
        Study(
            model, {"a": stats.norm(0, 2)}, pd.DataFrame({"x": model({"a": 2}, np.random.default_rng(5))}), budget=120
        )
    )
    assert (result.draws.a.abs().mean(), (result.draws.a > 0).mean()) == pytest.approx((2, 0.5), abs=0.1)
    assert result.warnings == []


@pytest.mark.slow
def test_a_curved_ridge_is_not_cut_off():
    model, prior = noisy(lambda a, b: a * b), dict.fromkeys("ab", stats.uniform(0.5, 3))
    result = run_study(
        Study(model, prior, pd.DataFrame({"x": model({"a": 1, "b": 3}, np.random.default_rng(5))}), budget=200)
    )
    # Along ab = 3 the density of a is 1/a, from 3/3.5 to 3.5.
    assert (result.draws.a.mean(), result.draws.a.std()) == pytest.approx((1.88, 0.75), abs=0.1)
    assert result.warnings == []
