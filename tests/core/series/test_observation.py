import datetime as dt

import numpy as np
import pandas as pd
import pytest

from sre_core import InputError, limits
from sre_core.series.labelled import EndedEarly, Misfit, Series, align

CLEAN = "date,cases,rate\n2020-01-30,3,0.5\n2020-01-31,8,1.25\n2020-02-03,1200,2\n"
DAY_FIRST = "date,cases,rate\n30/01/2020,3,0.5\n31/01/2020,8,1.25\n03/02/2020,1200,2\n"
HEADER, *ROWS = CLEAN.splitlines()
SAME = {
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252 title": ("Fälle in Köln\n\n" + CLEAN).encode("cp1252"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", ", ").replace("cases", " CASES "),
    "comments": "# From the lab, 2020\n" + CLEAN + "# end\n",
    "blank rows": CLEAN.replace("\n", "\n,,\n\n"),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "row numbers": "\n".join([f",{HEADER}", *(f"{i},{row}" for i, row in enumerate(ROWS))]),
    "r row names": "\n".join([HEADER, *(f'"{i}",{row}' for i, row in enumerate(ROWS, 1))]).replace(",", " "),
    "out of order": "\n".join([HEADER, *ROWS[::-1]]),
    "day first": DAY_FIRST,
    "month first": "date,cases,rate\n1/30/20,3,0.5\n1/31/20,8,1.25\n2/3/20,1200,2\n",
    "month names": "date,cases,rate\n30 Jan 2020,3,0.5\n31 Jan 2020,8,1.25\n3 Feb 2020,1200,2\n",
    "compact dates": CLEAN.replace("-", ""),
    "future rows": CLEAN + "2020-02-04,,NA\n",
}


@pytest.mark.parametrize("keys", [{}, {"time": "date", "channels": ["cases", "rate"]}])
@pytest.mark.parametrize("form", SAME)
def test_ordinary_forms_give_the_same_values(read, form, keys):
    found = read(SAME[form], **keys)
    assert found.times.tolist() == [0, 1, 4]
    assert found.values.tolist() == [[[3, 0.5], [8, 1.25], [1200, 2]]]
    assert found.digest == read(CLEAN).digest


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Fälle", "décès", "µg/L", "°C", "€"])
def test_a_few_letters_are_enough_to_tell_the_encoding(read, name, encoding):
    found = read(f"t,{name}\n0,1\xa0200\n1,–\n2,3\n".encode(encoding))
    assert (found.channels, found.values.ravel().tolist()) == ((name,), [1200, 3])


def test_parquet_with_a_date_index(read):
    frame = pd.DataFrame({"cases": [3, 8, 1200], "rate": [0.5, 1.25, 2]}, pd.to_datetime([row[:10] for row in ROWS]))
    assert read(frame.to_parquet()).digest == read(CLEAN).digest


@pytest.mark.parametrize(
    ("content", "keys", "times", "values"),
    [
        ("date,x\n01/02/2020,1\n01/03/2020,2\n", {"date_format": "%d/%m/%Y", "unit": "month"}, [0, 1], [1, 2]),
        ("date,x\n2020-01-31,1\n2020-02-29,2\n", {"unit": "month"}, [0, 1], [1, 2]),
        ("date,x\n2020-W02,1\n2020-W04,2\n", {"unit": "week", "origin": dt.date(2019, 12, 30)}, [1, 3], [1, 2]),
        ("year,x\n1900,1\n1902,2\n", {"origin": 1900}, [0, 2], [1, 2]),
        ("t;x\n0;1.234\n1;2.345\n", {"decimal": ","}, [0, 1], [1234, 2345]),
        ("t,x\n0,1\n1,-999.0\n2,?\n3,4\n", {"missing": [-999, "?"]}, [0, 3], [1, 4]),
        ("in bed\n1\nNA\n3\n", {}, [0, 2], [1, 3]),
        ("# t x\n0 1.5\n2 2.5\n", {"time": "t", "channels": ["x"]}, [0, 2], [1.5, 2.5]),
        ("t,Flu cases,note\n0,1,a\n1,2,b\n", {"channels": {"x": "flu_cases"}}, [0, 1], [1, 2]),
    ],
)
def test_keys_settle_what_the_file_does_not(read, content, keys, times, values):
    found = read(content, **keys)
    assert (found.times.tolist(), found.values.ravel().tolist()) == (times, values)


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("date,x\n01/02/2020,1\n01/03/2020,2\n", {}, "date_format"),
        ("t;x\n0;1.234\n1;2.345\n", {}, "decimal"),
        ('t,x\n0,"1,234"\n1,5\n', {}, "decimal"),
        ("date,x\n43831,1\n43832,2\n", {}, "spreadsheet's number"),
        (CLEAN.replace(",8,", ",about 8,"), {}, "line 3, column 'cases'"),
        (CLEAN + "Total,1211,\n", {}, "line 5, column 'date'"),
        (CLEAN + ROWS[0], {}, "lines 2 and 5 have the same time"),
        (CLEAN + "2020-02-04,1,2,3\n", {}, "line 5: 4 cells"),
        (CLEAN.replace(",8,", ",inf,"), {}, "infinite"),
        (CLEAN, {"channels": ["case"]}, "no column 'case'"),
        (CLEAN, {"encoding": "klingon"}, "encoding"),
        (CLEAN.encode() + bytes(500), {}, "encoding"),
        (HEADER, {}, "no rows"),
        (b"PK\3\4", {}, "spreadsheet"),
        (b"PAR1 cut short", {}, "Parquet"),
        pytest.param("x\n" + "1\n" * (limits.TIME_POINTS + 1), {}, "limit", id="long"),
        pytest.param(b"1" * (limits.OBSERVED_BYTES + 1), {}, "limit", id="large"),
    ],
)
def test_what_cannot_be_settled_is_named(read, content, keys, message):
    with pytest.raises(InputError, match=message):
        read(content, **keys)


def test_panels_and_channels_measured_apart(read):
    found = read("g,t,x,y\nb,0,5,\nb,1,6,\nb,1,,7\na,1,2,3\na,0,1,\n", group="g")
    np.testing.assert_array_equal(found.values, [[[1, np.nan], [2, 3]], [[5, np.nan], [6, 7]]])
    np.testing.assert_array_equal(found.layout.fill(found.values)[:, 0, 1], [3, 7])


def test_a_simulation_is_read_at_the_observed_times(read):
    observed = read("t,x\n0.3,0\n1.5,0\n4,0\n")
    series = Series(np.array([0, 0.1 + 0.2, 1, 2]), ("other", "X"), np.array([[0, np.nan], [0, 1], [0, 2], [0, 4.0]]))
    for policy, last in [("hold", 4), ("zero", 0), ("fail", np.nan)]:
        np.testing.assert_array_equal(align(series, observed, policy)[:, 0], [1, 3, last])
    with pytest.raises(EndedEarly, match="ended_early"):
        align(series, observed, None)
    with pytest.raises(Misfit, match="Start it earlier"):
        align(series, read("t,x\n-1,0\n1,0\n"), "hold")
