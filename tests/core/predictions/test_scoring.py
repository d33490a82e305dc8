import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sre_core import Study
from sre_core.predictions.frames import LEVELS
from sre_core.predictions.hindsight import scored
from sre_core.predictions.scoring import coverage, crps


def test_crps_is_that_of_a_gaussian():
    y = np.array([0.0, 1.5])
    known = y * (2 * stats.norm.cdf(y) - 1) + 2 * stats.norm.pdf(y) - 1 / np.sqrt(np.pi)
    assert crps(np.random.default_rng(0).normal(size=(50_000, 1)), y) == pytest.approx(known, abs=0.01)


@pytest.mark.parametrize(("sd", "least", "most"), [(1, 0, 0.02), (2, 0, 0), (0.5, 0.95, 1)])
def test_narrow_intervals_are_told_from_right_ones_even_if_a_case_has_ten_equal_steps(sd, least, most):
    truths = np.random.default_rng(0).normal(size=(400, 60, 1)).repeat(10, axis=2)
    records = [coverage(-1.645 * sd + 0 * truth, 1.645 * sd + 0 * truth, truth) for truth in truths]
    assert least <= np.mean([record.too_narrow for record in records]) <= most
    assert np.mean([record.coverage_90 for record in records]) == pytest.approx(
        2 * stats.norm.cdf(1.645 * sd) - 1, abs=0.01
    )


def test_an_old_forecast_is_scored_by_date_and_not_on_bounds():
    data = pd.DataFrame({"date": ["2024-01-02", "2024-01-03", "2024-01-04"], "x": ["7", "12", "<5"]})
    observation = Study(None, {"a": stats.norm()}, data).observation
    rows = [("baseline", "x", 100.0 + day, f"2024-01-0{day}", q, 10 * q) for day in (3, 4, 5) for q in LEVELS]
    old = pd.DataFrame(rows, columns=["scenario", "channel", "time", "date", "quantile", "value"])
    (row,) = scored({"then": old}, observation).itertuples()
    # By the definition with intervals: (|y − median| / 2 + Σ α/2 · interval score) / (K + 1/2).
    alphas = 2 * np.array(LEVELS[:11])
    weighted = (7 / 2 + (alphas / 2 * (10 * (1 - alphas) + 2 / alphas * (12 - 10 * (1 - alphas / 2)))).sum()) / 11.5
    assert (row.made, row.date, row.covered) == ("then", "2024-01-03", False)
    assert (row.interval_score, row.weighted_interval_score) == pytest.approx((9 + 20 * 2.5, weighted))
