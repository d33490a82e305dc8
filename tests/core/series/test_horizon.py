import numpy as np
import pandas as pd
import pytest

from sre_core import Study
from sre_core.series.horizon import date_of

PRIOR = {"a": {"dist": "normal", "mean": 0, "sd": 1}}


def future(columns, **forecast):
    """Each channel's times to come, as dates if they are dates."""
    horizon = Study(None, PRIOR, pd.DataFrame(columns), forecast=forecast or None).horizon
    clock = horizon.observation.clock
    return [[date_of(time, clock) or time for time in horizon.times[own]] for own in horizon.future.T]


@pytest.mark.parametrize(
    ("times", "wanted"),
    [
        (["2024-01-07", "2024-01-14", "2024-01-28"], ["2024-02-04", "2024-02-11"]),
        (["2023-10-31", "2023-11-30", "2023-12-31"], ["2024-01-31", "2024-02-29"]),
        (["2023-04-01", "2023-07-01", "2023-10-01"], ["2024-01-01", "2024-04-01"]),
        (["2020-W51", "2020-W52", "2020-W53"], ["2021-01-04", "2021-01-11"]),
        ([0.1, 0.2, 0.3], [0.4, 0.5]),
    ],
)
def test_the_future_keeps_the_spacing_and_the_calendar(times, wanted):
    assert future({"time": times, "x": [1, 2, 3]}, steps=2) == [wanted]
    assert future({"time": times, "x": [1, 2, 3]}, until=wanted[-1]) == [wanted]


def test_each_channel_goes_on_from_its_own_end_and_a_survey_does_not():
    columns = {"t": range(6), "daily": range(6), "late": [1, 2, 3, 4, None, None], "rare": [1, None] * 3}
    found = future({**columns, "survey": [None, 1, *[None] * 4]}, until=8)
    assert found == [[6, 7, 8], [4, 5, 6, 7, 8], [6, 8], []]


def test_blank_rows_give_their_own_times_and_a_gap_is_none_of_them():
    assert future({"t": [0, 1, 2, 3, 4, 7], "x": [1, np.nan, 2, 3, np.nan, np.nan]}) == [[4, 7]]
