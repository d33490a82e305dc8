import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sre_core import InputError
from sre_core.series.reading import read_observation
from sre_core.series.settings import ObservedSection
from sre_core.series.spacing import absent_times
from sre_core.series.timing.dates import Clock

WEEKS, MONTHS, YEARS = {"unit": "week"}, {"unit": "month"}, {"unit": "year"}


def table(header, times):
    """The values are 1, 2, 3 … in the order given. Times are separated by bars."""
    return f"{header},x\n" + "".join(f"{time},{i}\n" for i, time in enumerate(times.split("|"), 1))


@pytest.mark.parametrize(
    ("header", "times", "keys", "expected", "first"),
    [
        ("YEAR,WEEK", "2022,51|2022,52|2023,1", {}, [0, 7, 14], "2022-12-19"),
        ("Week,Year", "52,2020|53,2020|1,2021", WEEKS, [0, 1, 2], "2020-12-21"),
        ("YEAR,WEEK", "2014,52|2014,53|2015,1", WEEKS, [0, 1, 2], "2014-12-21"),
        ("YEAR,WEEK", "2015,51|2015,52|2016,1", {**WEEKS, "weeks": "iso"}, [0, 1, 3], "2015-12-14"),
        ("YEAR,WEEK", "2015,51|2015,52|2016,1", {**WEEKS, "weeks": "mmwr"}, [0, 1, 2], "2015-12-20"),
        ("MMWR Year,MMWR Week", "2015,51|2015,52|2016,1", WEEKS, [0, 1, 2], "2015-12-20"),
        (
            "season,MMWR-YEAR,MMWR-WEEK",
            "2019-20,2019,52|2019-20,2020,1|2020-21,2020,41",
            WEEKS,
            [0, 1, 41],
            "2019-12-22",
        ),
        ("year,week", "2022,10|2023,20", WEEKS, [0, 62], "2022-03-07"),
        ("year,week", "2023,2|2023,3", {"weeks": "mmwr", "origin": dt.date(2023, 1, 1)}, [7, 14], "2023-01-08"),
        ("year,month,week", "2022,12,52|2023,1,1", WEEKS, [0, 1], "2022-12-26"),
        ("year,week", "2.022e+03,5.2e+01|2.023e+03,1e+00", WEEKS, [0, 1], "2022-12-26"),
        ("Jahr,KW", "2022,52|2023,1", WEEKS, [0, 1], "2022-12-26"),
        ("a,b", "2022,52|2023,1", {**WEEKS, "time": ["a", "b"]}, [0, 1], "2022-12-26"),
        ("year,week", "2022.0,W52|2023.0,W01", WEEKS, [0, 1], "2022-12-26"),
        ("year,month", "2020,11|2020,12|2021,1", MONTHS, [0, 1, 2], "2020-11-01"),
        ("Year,Month", "2020,March|2020,April|2020,May", MONTHS, [0, 1, 2], "2020-03-01"),
        ("Year,Period", "2020,M12|2021,M01", MONTHS, [0, 1], "2020-12-01"),
        ("year,quarter", "2020,4|2021,1", YEARS, [0, 0.25], "2020-10-01"),
        ("year,qtr", "2020,Q3|2020,Q4", YEARS, [0, 0.25], "2020-07-01"),
        ("yearweek", "2020-W52|2020-W53|2021-W01", WEEKS, [0, 1, 2], "2020-12-21"),
        ("date", "2015-W52|2016-W01", WEEKS, [0, 2], "2015-12-21"),
        ("date", "2015-W52|2016-W01", {**WEEKS, "weeks": "mmwr"}, [0, 1], "2015-12-27"),
        ("date", "Week 52 2022|Week 1 2023", WEEKS, [0, 1], "2022-12-26"),
        ("year_week", "2023-01|2023-02|2023-03", WEEKS, [0, 1, 2], "2023-01-02"),
        ("date", "2023-12|2023-13", WEEKS, [0, 1], "2023-03-20"),
        ("date", "2023-01|2023-02", {**WEEKS, "weeks": "iso"}, [0, 1], "2023-01-02"),
        ("date", "2023-01|2023-02", {**WEEKS, "date_format": "%G-%V"}, [0, 1], "2023-01-02"),
        ("date", "2021-00|2021-01", {**WEEKS, "date_format": "%Y-%W"}, [0, 1], "2020-12-28"),
        ("date", "2023-01|2023-02", {}, [0, 31], "2023-01-01"),
        ("date", "2022-12|2023-01", WEEKS, [0, 31 / 7], "2022-12-01"),
        ("epiweek", "202052|202053|202101", WEEKS, [0, 1, 2], "2020-12-21"),
        ("released,epiweek", "2021-10-08,202052|2021-10-08,202053|2022-10-07,202101", WEEKS, [0, 1, 2], "2020-12-21"),
        ("se", "202251|202252|202301", WEEKS, [0, 1, 2], "2022-12-19"),
        ("date", "202011|202012|202101", MONTHS, [0, 1, 2], "2020-11-01"),
        ("TIME_PERIOD", "2020M11|2020M12|2021M01", MONTHS, [0, 1, 2], "2020-11-01"),
        ("date", "2020 NOV|2020 DEC", MONTHS, [0, 1], "2020-11-01"),
        ("month", "April 2020|May 2020", MONTHS, [0, 1], "2020-04-01"),
        ("date", "12/2020|01/2021", MONTHS, [0, 1], "2020-12-01"),
        ("time", "2022Q3|2022Q4|2023Q1", YEARS, [0, 0.25, 0.5], "2022-07-01"),
        ("time", "2022Q3|2022Q4", {**YEARS, "date_format": "%YQ%m"}, [0, 0.25], "2022-07-01"),
        ("when", "Q4-2022|Q1-2023", YEARS, [0, 0.25], "2022-10-01"),
        ("time", "2022-S2|2023-S1", YEARS, [0, 0.5], "2022-07-01"),
    ],
)
def test_periods_stand_for_their_first_day(read, header, times, keys, expected, first):
    for channels in (None, ["x"]):
        found = read(table(header, times), channels=channels, **keys)
        assert found.times.tolist() == pytest.approx(expected)
        assert found.values[0, :, found.channels.index("x")].tolist() == list(range(1, len(expected) + 1))
        assert found.periods
        assert str(found.clock.date(found.times[0]).date()) == first


@pytest.mark.parametrize(
    ("header", "times", "keys", "expected"),
    [
        ("day,month,year", "31,12,2020|1,1,2021|2,1,2021", {}, [0, 1, 2]),
        ("dateRep,day,month,year", "01/02/2020,1,2,2020|01/03/2020,1,3,2020", {}, [0, 29]),
        ("a,b,c", "31,12,20|1,1,21", {"time": ["a", "b", "c"], "date_format": "%d %m %y"}, [0, 1]),
        ("year,day_of_year", "2020,366|2021,1", {}, [0, 1]),
        ("year,month,day,hour", "2020,1,1,22|2020,1,1,23|2020,1,2,0", {"unit": "hour"}, [0, 1, 2]),
        ("Date,Time", "31/01/2020,23:00|01/02/2020,0:00", {"unit": "hour"}, [0, 1]),
        ("date,hour", "2020-01-31,6|2020-01-31,18", {}, [0, 0.5]),
        ("week,week_ending", "51,2022-12-24|52,2022-12-31|1,2023-01-07", {}, [0, 7, 14]),
        ("year,week,start", "2019,51,2019-12-16|2019,52,2019-12-23|2019,1,2019-12-30", {}, [0, 7, 14]),
        ("year,reported", "2020,2020-01-01|2020,2020-01-03", {}, [0, 2]),
        ("day,Datum", "Mon,13.01.2020|Wed,15.01.2020", {}, [0, 2]),
        ("as_of,observation_date", "2024-01-01,2020-01-01|2024-01-01,2020-01-03", {}, [0, 2]),
        ("", "2020-01-01|2020-01-03", {}, [0, 2]),
        ("TIME_PERIOD", "1990|2001|2003", {}, [1990, 2001, 2003]),
        ("week_end", "01/04/2020 12:00:00 AM|01/18/2020 12:00:00 AM", {}, [0, 14]),
        ("Time (h)", "0|0.5|2", {}, [0, 0.5, 2]),
        ("années", "2019|2020|2021", {}, [2019, 2020, 2021]),
        ("k", "2019|2020|2021", {}, [2019, 2020, 2021]),
        # A column that says all by itself stays a number.
        ("year,week", "2023,2|2023,3", {}, [2, 3]),
        ("year,week", "2022,52|2023,53|2023,54", {"time": "week"}, [52, 53, 54]),
        ("year,month,day", "2020,3,5|2020,3,6", {}, [5, 6]),
        ("day,week", "6,1|7,1|8,2", {}, [6, 7, 8]),
        ("week", "202001|202002", {"origin": 202001}, [0, 1]),
        ("step", "200001|200002", {}, [200001, 200002]),
        ("quarter", "2019.75|2020|2020.25", {}, [2019.75, 2020, 2020.25]),
        ("label", "Day 1|Day 2|Day 3", {}, [0, 1, 2]),
        ("date", "15/12/19|15/01/20|15/02/20", {}, [0, 31, 62]),
        ("date", "30/06/19|30/06/20", {}, [0, 366]),
        ("date", "20-03-14|20-03-15", {"date_format": "%y-%m-%d"}, [0, 1]),
        ("date", "30-Jan|2-Feb", {"date_format": "%d-%b"}, [0, 3]),
    ],
)
def test_the_time_is_found_whole(read, header, times, keys, expected):
    found = read(table(header, times), channels=["x"], **keys)
    assert (found.times.tolist(), found.periods) == (expected, False)
    assert found.values.ravel().tolist() == list(range(1, len(expected) + 1))


@pytest.mark.parametrize(
    ("header", "times", "keys", "message"),
    [
        ("YEAR,WEEK", "2015,52|2016,1", {}, 'weeks = "iso" or weeks = "mmwr"'),
        ("YEAR,WEEK", "2022,52|2023,1", {"origin": dt.date(2022, 12, 1)}, 'weeks = "iso" or'),
        ("YEAR,WEEK", "2022,52|2022,53|2023,1", {}, "line 3.*2022 has no week 53"),
        ("YEAR,WEEK", "2014,53|2015,1", {"weeks": "iso"}, "2014 has no week 53 among the ISO"),
        ("YEAR,WEEK", "2022,52|2023,1", {"time": "WEEK"}, r'time = \["YEAR", "WEEK"\]'),
        ("YEAR,WEEK", "2022,51|2022,52|2023,1", {"time": "YEAR"}, r'time = \["YEAR", "WEEK"\]'),
        ("YEAR,WEEK", "2022,52|2023,1|Total,2", {}, "line 4, column 'YEAR': 'Total'"),
        ("YEAR,WEEK", "22,52|23,1", {}, "four digits"),
        ("week", "51|52|1|2", {}, "starts again from 1"),
        ("week", "2|1|52|51", {"time": "week"}, "starts again from 1"),
        ("year,week", "2022,51|2022,52|2022,1", {}, "starts again from 1"),
        ("month", "11|12|1", {}, "starts again from 1"),
        ("day", "30|31|1", {}, "starts again from 1"),
        ("month,day", "5,31|6,1", {}, r"\['month', 'day'\] do not make a date"),
        ("year,month,day", "2021,1,31|2021,2,30", {}, "line 3"),
        ("year,month", "2020,12|2021,1|2021,13", {}, "no month"),
        ("date", "2023-01|2023-02", WEEKS, 'a week or a month.*date_format = "%Y-%m"'),
        ("date", "202301|202302", {}, 'a week or a month.*date_format = "%Y%m"'),
        ("date", "2020-W53|2020-W99", {}, "no week 99"),
        ("date", "202053|202099", {}, "line 3"),
        ("year", "2019-20|2020-21", {}, "two years"),
        ("TIME", "2020-Q1|2020-01", {}, "`where`"),
        ("start,end", "2020-01-01,2020-01-07|2020-01-08,2020-01-14", {}, r"\['start', 'end'\] could hold the time"),
        ("week", "52|1", {}, "starts again from 1"),
        ("Saison,week", "2023,1|2023,2|2022,51|2022,52", {}, r'time = \["Saison", "week"\]'),
        ("onset_year,onset_week", "2023,1|2023,2|2022,52", {"time": "onset_week"}, "'onset_year' looks like the year"),
        ("a,b", "2022,51|2022,52|2023,1", {}, "'a' looks like the year"),
        ("year_week", "2020.53|2021.01", {}, "a year and a week"),
        ("yearweek", "20232|20231|202252", {}, "'yearweek' looks like one"),
        ("k", "30|20|10", {}, "'k' looks like one"),
        ("k", "1|2|3|7", {}, "'k' looks like one"),
        ("census", "2011|2001|1981|1975", {}, "'census' looks like one"),
        ("label", "Week 3|Week 2|Week 1", {}, "'label' looks like one"),
        ("label", "Day 1|Day 2|Day 7", {}, "'label' looks like one"),
        ("FY", "2021/22|2020/21", {}, "'FY' looks like one"),
        ("Stand", "März 2020|Februar 2020", {}, "'Stand' looks like one"),
        ("week", "49|50|3|4", {}, "starts again from 1"),
        ("year,week", "2019,40|2019,45|2019,50|2019,3", {}, "starts again from 1"),
        ("date", "30-Dec|31-Dec|1-Jan", {"date_format": "%d-%b"}, "pass a new year"),
        ("date", "31/12/68|31/12/69", {}, "from 1969 to 2068"),
        ("date", "20-03-14|20-03-15|20-03-16", {}, 'date_format = "%y-%m-%d"'),
        ("yearweek", "202052|202053|20211", {"time": "yearweek"}, "a year and a week"),
        ("week", "1951|1952|2001", {}, "a year and a week"),
        ("month", "2019.11|2019.12", {}, "a year and a month"),
        ("quarter", "20194|20201", {}, "a year and a quarter"),
        ("Title", "2018|2019|2020|2020 Q1", {}, "line 5.*rows of one kind"),
        ("week", "1|2|Total", {}, "line 4.*delete the others"),
    ],
)
def test_a_doubtful_time_is_refused_by_name(read, header, times, keys, message):
    with pytest.raises(InputError, match=message):
        read(table(header, times), channels=["x"], **keys)


def test_rows_can_be_declared_steps(read):
    found = read(table("date", "2020-01-09|2020-01-01"), time=[])
    assert (found.time_name, found.values.ravel().tolist()) == (None, [1, 2])


def test_replicates_from_different_years_share_their_weeks(read):
    found = read(table("site,year,week", "a,2021,5|a,2021,6|b,2022,5|b,2022,6"), group="site")
    assert (found.times.tolist(), found.values.tolist()) == ([5, 6], [[[1], [2]], [[3], [4]]])


def test_a_frames_index_gives_periods_and_completes_its_columns():
    section = ObservedSection(file="frame", channels=["x"])
    months = read_observation(pd.DataFrame({"x": [1, 2]}, pd.period_range("2020-01", periods=2, freq="M")), section)
    assert (months.times.tolist(), months.periods) == ([0, 31], True)
    frame = pd.DataFrame({"week": [51, 52, 1], "x": [1, 2, 3]}, pd.date_range("2022-12-19", periods=3, freq="7D"))
    assert read_observation(frame, section).times.tolist() == [0, 7, 14]


@given(
    st.dates(dt.date(1900, 1, 1), dt.date(2100, 1, 1)),
    st.dates(dt.date(1900, 1, 1), dt.date(2100, 1, 1)),
    st.sampled_from(["hour", "day", "week", "month", "year"]),
)
def test_a_clock_gives_back_the_date(origin, day, unit):
    clock, moment = Clock.starting(origin, unit), dt.datetime(day.year, day.month, day.day)
    (time,) = clock.read([moment])
    # From the end of a short month, the same day of a long one has the same time as that month's end.
    assert clock.date(time) == moment or (origin.day >= 28 and clock.read([clock.date(time)]) == time)


@pytest.mark.parametrize(
    ("times", "absent"),
    [
        ("2020-01-30|2020-01-31|2020-02-03", 2),
        ("2020-01-01|2020-02-01|2020-04-01", 1),
        ("2020-01-31|2020-02-29|2020-03-31", 0),
        ("2020Q1|2020Q2|2021Q1", 2),
        ("2001|2001.083|2001.167|2001.333", 1),
        ("0|0.3|1", 0),
    ],
)
def test_absent_times_are_counted(read, times, absent):
    found = read(table("time", times))
    assert absent_times(found) == absent
    assert np.isfinite(found.values).all()
