"""Rows and values that pass for one series."""

import re
import tomllib

import numpy as np
import pytest

from sre_core import InputError
from sre_core.series.spacing import absent_times
from sre_core.series.values.absurd import are_absurd, bounds, extremes


def table(name, labels, values=(5, 6, 7, 8, 7, 6)):
    rows = (f"2021-03-0{day},{label},{x}" for day, label, x in zip(range(1, 7), labels, values, strict=True))
    return "\n".join([f"date,{name},x", *rows])


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("site", "AAABBB"),
        ("site", "ABABAB"),
        ("Messstelle", ["Nord"] * 2 + ["Süd"] * 4),
        ("station_id", ["1001"] * 3 + ["2004"] * 3),
    ],
)
def test_places_are_not_joined_unasked(read, name, labels):
    with pytest.raises(InputError, match="different places") as refusal:
        read(text := table(name, labels), channels=["x"])
    one, both = (tomllib.loads(advice) for advice in re.findall("where = {.*?}", str(refusal.value)))
    assert len(read(text, channels=["x"], **one).times) == list(labels).count(labels[0])
    assert len(read(text, channels=["x"], **both).times) == 6


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("status", ["final"] * 4 + ["provisional"] * 2),
        ("weather", ["sun", "rain", "sun", "sun", "snow", "rain"]),
        ("", ["", "", "", "strike", "strike", ""]),
        ("winter", ["2020/21"] * 3 + ["2021/22"] * 3),
        ("site", "AAAAAA"),
    ],
)
def test_remarks_do_not_divide_a_series(read, name, labels):
    assert len(read(table(name, labels), channels=["x"]).times) == 6


@pytest.mark.parametrize("code", ["-999", "-9999", "-99.99", "9999", "-32768", "1e+20", "-9"])
def test_a_code_for_a_gap_is_asked_about(read, code):
    with pytest.raises(InputError, match="code for a missing") as refusal:
        read(text := table("site", "AAAAAA", [5, 6, code, 8, 7, 6]))
    gap, real = (tomllib.loads(advice) for advice in re.findall(r"missing = \[.*?\]", str(refusal.value)))
    assert (len(read(text, **gap).times), len(read(text, **real).times)) == (5, 6)


@pytest.mark.parametrize("values", [[5, 120, 640, 999, 710, 90], [-20, -64, -99, -80, 3, 40], [3, -2, -9, 1, 4, 2]])
def test_nines_among_their_like_are_values(read, values):
    assert read(table("site", "AAAAAA", values)).values.ravel().tolist() == values


@pytest.mark.parametrize(
    ("times", "absent"),
    [
        (np.sort(np.random.default_rng(0).uniform(0, 100, 30)).round(2), 0),
        ([0, 0.01, 3, 7, 20, 48, 96], 0),
        ([0.25, 0.5, 1, 2, 4, 8, 12, 24], 0),
        ([0, 7, 14, 28, 35, 56], 3),
        ([*range(10), *range(100, 110)], 90),
    ],
)
def test_only_a_regular_series_has_absent_times(read, times, absent):
    assert absent_times(read("time,x\n" + "".join(f"{time},1\n" for time in times))) == absent


@pytest.mark.parametrize("seed", range(5))
def test_the_runs_of_a_wide_prior_are_not_absurd(seed):
    rng, t = np.random.default_rng(seed), np.arange(30)
    rate, takes_off = np.linspace(-1, 1, 200)[:, None], rng.random((200, 1)) < 0.4
    for runs in (
        np.exp(rate * t) * rng.lognormal(0, 0.1, (200, 30)),
        10 + 5 * rate * t + rng.normal(size=(200, 30)),
        rng.poisson(np.where(takes_off, 5000, 1), (200, 30)).astype(float),
    ):
        ends = extremes(runs[:, :, None], np.ones((30, 1), bool))
        assert not are_absurd(ends, bounds(ends, runs[[110], :, None])).any()


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#NAME?", "####"])
def test_a_spreadsheets_error_in_front_of_a_row_is_no_comment(read, error):
    assert len(read(f"note,day,x\n,0,5\n{error},1,6\n## A comment\n,2,7\n", channels=["x"]).times) == 3
