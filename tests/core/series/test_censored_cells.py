import numpy as np
import pytest

from spreadsheets import xlsx


def column(cells):
    return "t,x\n" + "".join(f"{t},{cell}\n" for t, cell in enumerate(cells.split()))


def hidden(found, step):
    """Those of the counts 0 to 120 that a simulation would show as a bound at that time."""
    series = np.tile(np.arange(121.0)[:, None, None], (1, len(found.times), 1))
    low, high = found.censoring.intervals(found.layout.fill(series))
    return np.flatnonzero((low < high)[:, step, 0]).tolist()


def labels(found, series=0):
    return [found.censoring.label(step, 0, value) for step, value in enumerate(found.values[series, :, 0])]


def test_a_bound_is_kept_unless_it_is_listed_as_missing(read):
    found = read(column("<5 <5 7 12 <5"))
    assert labels(found) == ["<5", "<5", None, None, "<5"]
    assert hidden(found, 0) == hidden(found, 2) == [0, 1, 2, 3, 4]
    dropped = read(column("<5 <5 7 12 <5"), missing=["<5"])
    assert (dropped.times.tolist(), dropped.dropped, dropped.censoring) == ([2, 3], 3, None)


@pytest.mark.parametrize(
    ("cells", "label", "counts"),
    [
        ("<5 0 7", "<5", range(1, 5)),
        ("<=4 9 7", "≤4", range(5)),
        (">100 9 7", ">100", range(101, 121)),
        ("≥100 9 7", "≥100", range(100, 121)),
    ],
)
def test_what_a_bound_covers(read, cells, label, counts):
    found = read(column(cells))
    assert (labels(found)[0], hidden(found, 0)) == (label, list(counts))


def test_a_bound_holds_until_another_is_given(read):
    found = read(column("<5 7 <10 12 8"))
    assert [len(hidden(found, step)) for step in range(5)] == [5, 5, 10, 10, 0]


def test_groups_share_their_bounds_only_if_they_agree(read):
    panel = "g,t,x\na,0,<5\na,1,9\nb,0,7\nb,1,<5\n"
    found = read(panel, group="g")
    assert [labels(found, series) for series in (0, 1)] == [["<5", None], [None, "<5"]]
    apart = read(panel.replace(",7", ",3"), group="g").members.values()
    assert [labels(one) for one in apart] == [["<5", None], [None, "<5"]]


@pytest.mark.parametrize(
    "content",
    [
        "date,variable,value\n2020-01-01,x,<5\n2020-01-01,y,1\n2020-01-02,x,7\n2020-01-03,x,< 5\n",
        "name,2020-01-01,2020-01-02,2020-01-03\ny,1,2,3\nx,<5,7,<5\n",
        xlsx(S=[["Counts"], ["t", "x"], [0, "<5"], [1, 7], [2, "<5"]]),
        "x\n<5\n7\n<5\n",
    ],
    ids=["long", "wide", "workbook", "one column"],
)
def test_bounds_in_every_shape(read, content):
    assert read(content, channels=["x"]).digest == read(column("<5 7 <5")).digest


def test_a_first_value_is_no_header_but_an_age_band_is(read):
    for content in ("x\n<5\n7\n9\n", "<5\n7\n9\n", "Weekly counts\n\nx\n<5\n7\n9\n"):
        assert labels(read(content)) == ["<5", None, None]
    for title in ("", "By age\n"):
        found = read(title + "week,<5,5-14,>=65\n1,3,4,5\n2,6,7,8\n")
        assert (found.channels, found.censoring) == (("<5", "5-14", ">=65"), None)
    assert read("<5,older\n7,8\n9,10\n").channels == ("<5", "older")
    assert read("<5\n7\n9\n", channels=["<5"]).values.ravel().tolist() == [7, 9]
