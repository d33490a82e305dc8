"""`start`, `end` and `after`."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from sre_core import InputError, Study

DAYS = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=10), "x": np.arange(10.0)})
YEARS = pd.DataFrame({"year": np.arange(2000, 2010), "x": np.arange(10.0)})


def observed(frame, after=None, **keys):
    study = Study(
        prior={"a": {"dist": "normal", "mean": 0, "sd": 1}}, observed={"file": frame, **keys}, validation=after
    )
    stored = Study.from_json(study.to_json())
    assert (stored.spec.observed, stored.spec.validation) == (study.spec.observed, study.spec.validation)
    return study.observation


@pytest.mark.parametrize(
    ("frame", "keys"),
    [
        (DAYS, {"start": "2024-01-03", "end": date(2024, 1, 9), "after": "2024-01-06"}),
        (DAYS, {"start": 2, "end": 8, "after": 5.5}),
        (YEARS, {"origin": 2000, "start": 2002, "end": 2008, "after": 2005}),
        (YEARS[["x"]], {"start": 2, "end": 8, "after": 5}),
    ],
)
def test_each_bound_includes_its_row_and_moves_no_time(frame, keys):
    found = observed(frame, **keys)
    assert found.times.tolist() == found.values.ravel().tolist() == [2, 3, 4, 5]
    assert found.later.times.tolist() == found.later.values.ravel().tolist() == [6, 7, 8]
    assert found.uncut_times == tuple(range(10))


def test_a_date_is_its_whole_day_and_a_time_is_not():
    hours = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=72, freq="h"), "x": 1.0})
    ends = "2024-01-02", datetime(2024, 1, 2), "2024-01-02T06:00"
    assert [len(observed(hours, end=end).times) for end in ends] == [48, 25, 31]


def test_rows_that_are_left_out_are_not_read():
    messy = pd.concat([DAYS.iloc[:1], DAYS]).astype({"x": object})
    messy.iloc[:3, 1] = ["warming up", -999, None]
    assert observed(messy, start="2024-01-03").digest == observed(DAYS, start="2024-01-03").digest


def test_a_record_past_the_limit_can_be_cut():
    long = pd.DataFrame({"time": np.arange(12_000), "x": 1.0})
    assert len(observed(long, start=11_000).times) == 1000


def test_held_out_rows_do_not_change_what_is_fitted():
    assert observed(DAYS, "2024-01-06").digest == observed(DAYS.assign(x=DAYS.x.clip(upper=5)), end="2024-01-06").digest


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (DAYS, {"start": "2025-01-01"}, "runs from 2024-01-01 to 2024-01-10, so `start` would leave too few"),
        (DAYS, {"after": "2024-01-10"}, "no value later than"),
        (DAYS, {"after": "2024-01-06", "end": "2024-01-05"}, "no value later than"),
        (YEARS, {"after": "2005-01-01"}, "after is a date, but"),
        (DAYS, {"after": "soon"}, "write a date without quotes"),
    ],
)
def test_a_bound_that_cannot_be_meant_is_refused(frame, keys, message):
    with pytest.raises(InputError, match=message):
        observed(frame, **keys)
