import datetime as dt

import pytest

from spreadsheets import ods, xlsx
from sre_core import InputError

pytestmark = pytest.mark.parametrize("book", [xlsx, ods])

DAYS = [dt.date(2020, 1, 2), dt.date(2020, 1, 3), dt.date(2020, 1, 6)]
TABLE = [["date", "cases", "rate"], *map(list, zip(DAYS, [3, 8, 1200], [12, 1.203, 2], strict=True))]
CLEAN = "date,cases,rate\n2020-01-02,3,12\n2020-01-03,8,1.2030\n2020-01-06,1200,2\n"
NOTES = [["About these figures"], ["Published", dt.date(2024, 1, 1)], ["Version", 2], ["Contact", "the office"]]


@pytest.mark.parametrize("keys", [{}, {"decimal": ",", "date_format": "%d/%m/%Y"}, {"sheet": "weekly"}])
def test_the_table_is_found_among_titles_notes_and_sheets(read, book, keys):
    sheet = [
        ["Table 1: cases, 2020"],
        ["Updated", dt.date(2024, 1, 1)],
        [],
        *([None, *row] for row in TABLE),
        [],
        ["Provisional"],
    ]
    assert read(book(Notes=NOTES, Empty=[], Weekly=sheet), **keys).digest == read(CLEAN).digest


def test_one_of_several_tables_must_be_named(read, book):
    data = book(North=TABLE, South=[["date", "cases", "deaths"], *TABLE[1:3]])
    with pytest.raises(InputError, match=r"\['North', 'South'\].*`sheet`"):
        read(data, channels=["cases"])
    with pytest.raises(InputError, match="no sheet 'East'"):
        read(data, sheet="East")
    assert len(read(data, sheet="South").times) == len(read(data, channels=["deaths"]).times) == 2


def test_text_among_numbers_is_read_like_a_text_files(read, book):
    assert read(book(S=[["t", "x"], [0, "1 203"], [1, "<5"], [2, 7]])).values.ravel().tolist() == [1203, 2, 7]
    with pytest.raises(InputError, match=r"sheet 'S', row 3, column 'x'.*decimal"):
        read(book(S=[[], ["t", "x"], [0, "1,203"], [1, 7]]))


def test_dates_across_with_flags_between_them(read, book):
    sheet = [
        ["Dataset:", "Deaths by month"],
        ["Last updated:", "12/03/2024 23:00"],
        [],
        ["TIME", "2020-01", None, "2020-02", None, "2020-03", None],
        ["GEO (Labels)"],
        ["Northland", 10, None, 20, "p", 40, "e"],
        ["Southland", ":", None, 2, None, 3, None],
        [],
        ["Special value"],
        [":", "not available"],
    ]
    for keys in ({"channels": ["Northland"]}, {"where": {"TIME": "Northland"}}):
        found = read(book(Summary=NOTES, Data=sheet), unit="month", **keys)
        assert (found.times.tolist(), found.values.ravel().tolist()) == ([0, 1, 2], [10, 20, 40])
    cells = read(book(S=[["place", *DAYS], ["North", 1, 2, 3]]))
    assert (cells.times.tolist(), cells.channels) == ([0, 1, 4], ("North",))


def test_a_damaged_workbook_is_named(read, book):
    with pytest.raises(InputError, match="cannot be read as a spreadsheet"):
        read(book(S=TABLE)[:500])
