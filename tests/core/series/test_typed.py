"""DataFrames, Parquet files and workbooks: their indexes, periods, durations, zones and formulas."""

import datetime as dt
import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from odf.opendocument import load
from odf.table import TableCell

from spreadsheets import ods, xlsx
from sre_core import InputError
from sre_core.series.horizon import Horizon, date_of
from sre_core.series.reading import read_observation
from sre_core.series.settings import ObservedSection
from sre_core.simulators.calling import plain_output
from sre_core.simulators.output import as_series

X = [5.0, 6.5, 8.0, 9.0]
INDEXES = {
    "even": (pd.RangeIndex(0, 28, 7, name="day"), {}, [0, 7, 14, 21]),
    "uneven": (pd.Index([0, 7, 9, 21], name="Time (h)"), {}, [0, 7, 9, 21]),
    "months": (pd.period_range("2020-11", periods=4, freq="M"), {"unit": "month"}, [0, 1, 2, 3]),
    "weeks": (pd.period_range("2020-11-02", periods=4, freq="W"), {}, [0, 7, 14, 21]),
    "durations": (pd.to_timedelta([0, 1.5, 3, 30], "h"), {"unit": "hour"}, [0, 1.5, 3, 30]),
    "berlin": (pd.date_range("2021-03-26", periods=4, tz="Europe/Berlin"), {}, [0, 1, 2, 3]),
    "berlin from an origin": (
        pd.date_range("2021-03-26", periods=4, tz="Europe/Berlin"),
        {"origin": dt.date(2021, 3, 25)},
        [1, 2, 3, 4],
    ),
    "berlin's hours": (
        pd.date_range("2021-10-31 01:00", periods=4, freq="h", tz="Europe/Berlin"),
        {"unit": "hour"},
        [0, 1, 2, 3],
    ),
}


def framed(frame, **keys):
    return read_observation(frame, ObservedSection(file="frame", **keys))


@pytest.mark.parametrize(("index", "keys", "times"), INDEXES.values(), ids=INDEXES)
@pytest.mark.parametrize("as_column", [False, True])
def test_a_frame_keeps_its_times_as_data_as_a_file_and_as_output(read, index, keys, times, as_column):
    frame = pd.DataFrame({"x": X}, index)
    frame = frame.rename_axis(index.name or "time").reset_index() if as_column else frame
    for found in (observation := framed(frame, **keys), read(frame.to_parquet(), **keys)):
        assert (found.times.tolist(), found.values.ravel().tolist()) == (times, X)
    assert as_series(plain_output(frame), observation).times.tolist() == times


@pytest.mark.parametrize("name", ["durations", "berlin", "berlin's hours"])
def test_so_does_its_csv(read, name):
    index, keys, times = INDEXES[name]
    assert read(pd.DataFrame({"x": X}, index).to_csv(index_label="time"), **keys).times.tolist() == times


@pytest.mark.parametrize("daily", [pd.DataFrame({"x": np.arange(28.0)}), pd.Series(np.arange(28.0))])
def test_thinned_output_keeps_its_step(daily):
    observation = framed(pd.DataFrame({"day": range(4), "x": X}))
    assert as_series(plain_output(daily.iloc[::7]), observation).times.tolist() == [0, 7, 14, 21]


@pytest.mark.parametrize("kind", ["float32", "Float64", "category", "object", "string"])
def test_a_columns_type_changes_no_value(read, kind):
    frame = pd.DataFrame({"t": range(3), "x": pd.Series([0.1, None, 2.5]).astype(kind)})
    assert framed(frame).values.ravel().tolist() == read(frame.to_parquet()).values.ravel().tolist() == [0.1, 2.5]


def test_hourly_output_is_put_on_the_calendar_of_daily_data():
    days = framed(pd.DataFrame({"x": X}, pd.date_range("2021-10-29", periods=4, tz="Europe/Berlin")))
    hours = pd.date_range("2021-10-29", "2021-11-02", freq="h", tz="Europe/Berlin", inclusive="left")
    times = as_series(plain_output(pd.DataFrame({"x": np.arange(len(hours))}, hours)), days).times
    assert np.bincount(times.astype(int)).tolist() == [24, 24, 25, 24]


def test_londons_months_are_forecast_for_the_first():
    found = framed(pd.DataFrame({"x": X}, pd.date_range("2021-03-01", periods=4, freq="MS", tz="Europe/London")))
    assert [date_of(time, found.clock) for time in Horizon.of(found, None, 2).times[4:]] == ["2021-07-01", "2021-08-01"]


@pytest.mark.parametrize(
    ("cells", "times"),
    [
        ([dt.time(0, 30), dt.time(1), dt.time(2, 15)], [30, 60, 135]),
        ([dt.timedelta(hours=hours) for hours in (0, 12, 36)], [0, 720, 2160]),
    ],
)
def test_a_workbooks_times_of_day_and_durations(read, cells, times):
    for name in ("time", "sampled"):
        assert read(xlsx(S=[[name, "x"], *zip(cells, X, strict=False)]), unit="minute").times.tolist() == times


def test_times_of_day_need_their_date_past_midnight(read):
    days, hours = [dt.date(2021, 3, day) for day in (1, 1, 2, 2)], [dt.time(hour) for hour in (22, 23, 0, 1)]
    with pytest.raises(InputError, match=r"pass midnight.*column with the date"):
        read(xlsx(S=[["time", "x"], *zip(hours, X, strict=True)]))
    found = read(xlsx(S=[["date", "time", "x"], *zip(days, hours, X, strict=True)]), unit="hour")
    assert found.times.tolist() == [0, 1, 2, 3]


ROWS = [["day", "cases", "total"], [0, 3, 3], [1, 4, "=C2+B3"], [2, 5, "=C3+B4"]]


def saved_as(*values):
    """The workbook with a value saved beside each formula."""
    source, left = zipfile.ZipFile(io.BytesIO(xlsx(S=ROWS))), list(values)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as target:
        for name in source.namelist():
            text = re.sub(r"(?<=</f>)(<v ?/>|<v></v>)", lambda _: f"<v>{left.pop(0)}</v>", source.read(name).decode())
            target.writestr(name, text)
    assert not left
    return buffer.getvalue()


def open_document():
    book = load(io.BytesIO(ods(S=[[None if str(cell)[0] == "=" else cell for cell in row] for row in ROWS])))
    book.spreadsheet.getElementsByType(TableCell)[8].setAttribute("formula", "of:=[.C2]+[.B3]")
    book.write(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("book", [lambda: xlsx(S=ROWS), lambda: saved_as(0, 0), open_document])
def test_a_formula_with_no_saved_value_is_refused_where_it_is_used(read, book):
    with pytest.raises(InputError, match="row 3, column 'total': the formula has no saved value"):
        read(book())
    assert read(book(), channels=["cases"]).values.ravel().tolist() == [3, 4, 5]


def test_a_formula_gives_its_saved_value(read):
    assert read(saved_as(7, 12), channels=["total"]).values.ravel().tolist() == [3, 7, 12]
