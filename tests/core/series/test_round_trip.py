"""One series, written in every shape, time spelling and kind of file."""

import csv
import datetime as dt
import io
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from epiweeks import Week

from spreadsheets import ods, xlsx
from sre_core import InputError

NAMES = ("cases", "deaths")


def week(day, system):
    return Week.fromdate(day, system).weektuple()


def quarter(day):
    return (day.month + 2) // 3


# For each spelling: the step between dates, the columns' names, their cells, and the keys that settle any doubt.
ISO, MMWR, MONTH_FIRST = {"weeks": "iso"}, {"weeks": "mmwr"}, {"date_format": "%m/%d/%y"}
SPELLINGS = {
    "date cell": ("D", ["date"], lambda d: [d], {}),
    "20201217": ("D", ["reported"], lambda d: [f"{d:%Y%m%d}"], {}),
    "17.12.2020": ("D", ["Datum"], lambda d: [f"{d:%d.%m.%Y}"], {"date_format": "%d.%m.%Y"}),
    "12/17/20": ("D", ["date"], lambda d: [f"{d.month}/{d.day}/{d:%y}"], MONTH_FIRST),
    "17 Dec 2020": ("D", ["day"], lambda d: [f"{d:%d %b %Y}"], {}),
    "day, month, year": ("D", ["day", "month", "year"], lambda d: [d.day, d.month, d.year], {}),
    "2020-W51": ("W-MON", ["yearweek"], lambda d: [f"{d:%G-W%V}"], {}),
    "2020-51": ("W-MON", ["year_week"], lambda d: [f"{d:%G-%V}"], ISO),
    "202051": ("W-SUN", ["epiweek"], lambda d: [int("{}{:02}".format(*week(d, "cdc")))], MMWR),
    "ISO year, week": ("W-MON", ["year", "week"], lambda d: week(d, "iso"), ISO),
    "MMWR year, week": ("W-SUN", ["YEAR", "WEEK"], lambda d: week(d, "cdc"), MMWR),
    "Week 51 2020": ("W-MON", ["label"], lambda d: [f"Week {d:%V %G}"], ISO),
    "2020M11": ("MS", ["TIME_PERIOD"], lambda d: [f"{d:%YM%m}"], {}),
    "2020-11": ("MS", ["period"], lambda d: [f"{d:%Y-%m}"], {"date_format": "%Y-%m"}),
    "202011": ("MS", ["period"], lambda d: [int(f"{d:%Y%m}")], {"date_format": "%Y%m"}),
    "Nov 2020": ("MS", ["month"], lambda d: [f"{d:%b %Y}"], {}),
    "year, month": ("MS", ["Year", "Month"], lambda d: [d.year, d.month], {}),
    "year, month's name": ("MS", ["Year", "Month"], lambda d: [d.year, f"{d:%B}"], {}),
    "2005Q1": ("QS", ["time"], lambda d: [f"{d.year}Q{quarter(d)}"], {}),
    "Q1-2005": ("QS", ["when"], lambda d: [f"Q{quarter(d)}-{d.year}"], {}),
    "2005-S2": ("2QS-JAN", ["TIME_PERIOD"], lambda d: [f"{d.year}-S{1 + (d.month > 6)}"], {}),
    "year, quarter": ("QS", ["year", "quarter"], lambda d: [d.year, quarter(d)], {}),
}


def columns(names, times, values):
    return [["source", *names, *NAMES], *(["clinics", *t, *row] for t, row in zip(times, values, strict=True))], {}


def long(names, times, values):
    rows = (
        [region, *time, name, value + shift]
        for region, shift in (("North", 0), ("South", 1))
        for time, row in zip(times, values, strict=True)
        for name, value in zip(NAMES, row, strict=True)
    )
    keys = {"where": {"region": "North"}, "variable": "what", "value": "count"}
    return [["region", *names, "what", "count"], *rows], keys


def wide(_, times, values):
    rows = ([name, 41.5, *row] for name, row in zip(NAMES, zip(*values, strict=True), strict=True))
    return [["series", "lat", *(time for (time,) in times)], *rows], {}


def numbered(names, times, values):
    rows, keys = columns(names, times, values)
    return [[number or "rownames", *row] for number, row in enumerate(rows)], keys


def text(rows, delimiter=","):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows(rows)
    return buffer.getvalue()


FILES = [
    text,
    lambda rows: text([["Weekly report"], [], *rows, ["Provisional figures"]], ";"),
    lambda rows: xlsx(Notes=[["About"]], Data=[["Weekly report"], [], *rows]),
    lambda rows: ods(Data=rows),
    lambda rows: pd.DataFrame(rows[1:], columns=list(map(str, rows[0]))).to_parquet(),
]
CASES = [
    (name, shape)
    for name, shape in product(SPELLINGS, [columns, long, wide, numbered])
    if shape is not wide or len(SPELLINGS[name][1]) == 1
]


@pytest.mark.parametrize(("spelling", "shape"), CASES)
def test_a_series_is_read_back_or_refused_by_the_key_that_settles_it(read, spelling, shape):
    step, names, spell, settling = SPELLINGS[spelling]
    rng = np.random.default_rng(CASES.index((spelling, shape)))
    for save in [*FILES, *[text] * 10]:
        # Mostly across a new year, and often one that has a week 53 in one numbering alone.
        start = dt.date(int(rng.integers(2013, 2023)), 12, 31) - dt.timedelta(int(rng.geometric(1 / 40)))
        start = dt.date(start.year, 1, 1) if step == "2QS-JAN" else start
        span = pd.date_range(start, periods=int(rng.integers(4, 30)), freq=step).date
        dates = [day for i, day in enumerate(span) if i < 3 or rng.random() > 0.1]
        values = rng.integers(0, 3000, (len(dates), 2)).tolist()
        order = slice(None, None, int(rng.choice([1, -1])))
        rows, keys = shape(names, [spell(day) for day in dates[order]], values[order])
        try:
            found = read(save(rows), **keys)
        except InputError as error:
            assert any(re.search(f"{key} = ", str(error)) for key in settling), (error, rows)
            found = read(save(rows), **keys, **settling)
        assert (found.channels, found.values.tolist()) == (NAMES, [values]), rows
        if found.clock.origin is None:  # The weeks of one year, and the like, are a count by themselves.
            assert found.times.tolist() == [spell(day)[names.index(found.time_name)] for day in dates]
        else:
            assert found.times.tolist() == [(day - dates[0]).days for day in dates], rows
            assert found.periods == (step != "D")
            # Where no key was needed, the weeks may have been numbered the other way, which only moves them all.
            assert abs(found.clock.origin.date() - dates[0]).days <= (6 if step == "W-SUN" else 0), rows
