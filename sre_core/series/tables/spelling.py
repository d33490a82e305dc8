"""What times look like, in a cell and in a column's name. Reading them is for `dates` and `periods`."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from sre_core.series.tables.numbers import is_number

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|"
    r"oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d{4}-W\d\d-\d)([ T]\d.*)?"
    rf"|(?=.*\d\d)([a-z]{{3,9}},? )?[\d ,./-]*{MONTH_NAME}[\d ,./:-]*",
    re.IGNORECASE,
)
COMPACT_DATE = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])[0-3]\d(([01]\d|2[0-4])([0-5]\d){0,2})?")
YEAR = re.compile(r"(1[5-9]|2[01])\d\d")

_MARKS = {
    **dict.fromkeys(["w", "wk", "week", "kw", "ew"], "week"),
    **dict.fromkeys(["m", "month"], "month"),
    **dict.fromkeys(["q", "qtr", "quarter"], "quarter"),
    **dict.fromkeys(["s", "h"], "half"),
}
_Y, _N, _MARK = r"(?P<year>[12]\d{3})", r"(?P<number>\d\d?)", rf"(?P<mark>{'|'.join(_MARKS)})[-. ]?"
_PERIODS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_Y}[-/_:, ]*{_MARK}{_N}",
        rf"{_MARK}{_N}[-/_, ]+{_Y}",
        rf"{_Y}[-/_ ]{_N}",
        rf"{_N}[-/]{_Y}",
        r"(?P<year>(19|20)\d\d)(?P<number>0[1-9]|[1-4]\d|5[0-3])",
    )
]

_PARTS = {
    "year": "year yr yyyy jahr meldejahr année annee año ano anno jaar",
    "quarter": "quarter qtr quartal trimestre",
    "month": "month mon mo monat mois mes mese maand",
    "week": "week wk epiweek weeknumber woche kw kalenderwoche meldewoche semaine semana settimana",
    "day": "day tag jour día dia giorno dag",
    "hour": "hour hr stunde",
    "minute": "minute",
}
PARTS = tuple(_PARTS)
"""From coarse to fine."""
LAST = {"quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24, "minute": 60}
_PART_OF = {word: part for part, words in _PARTS.items() for word in words.split()}
_QUALIFIERS = {"iso", "mmwr", "cdc", "epi", "epidemiological", "calendar", "report", "number", "num", "no", "nr"}
_TIME_WORDS = {
    *_PART_OF,
    *("time", "t", "date", "datetime", "timestamp", "period", "step", "tick", "timestep", "generation", "iteration"),
    *("yearweek", "yearmonth", "datum", "zeit", "fecha", "temps", "tiempo"),
}
_FILLERS = {*_QUALIFIERS, "s", "h", "d", "ms", "min", "sec", "second", "in", "of", "elapsed", "sim"}


class Period(NamedTuple):
    year: int
    number: int
    kind: str | None
    """None where the label does not say, as in 2021-03."""


def period(cell: str) -> Period | None:
    match = next(filter(None, (form.fullmatch(cell) for form in _PERIODS)), None)
    if match is None:
        return None
    return Period(int(match["year"]), int(match["number"]), _MARKS.get(match.groupdict().get("mark", "").lower()))


def is_dated(cell: str) -> bool:
    """Whether the cell is a date or a period, and could not be a number."""
    return 5 < len(cell) <= 40 and not cell.isdigit() and bool(_DATE.fullmatch(cell) or period(cell))


def is_compact(cell: str) -> bool:
    """Whether the cell is a number that could be a date or a period, such as 20201217, 202012170930 or 202051."""
    return cell.isdigit() and bool(COMPACT_DATE.fullmatch(cell) or period(cell))


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def part_named(name: str) -> str | None:
    """The part of a date that a column's name announces, as "MMWR Week" and "day_of_month" do."""
    found = [word for word in words(name) if word not in _QUALIFIERS]
    found = found[:1] if found[1:2] == ["of"] and found[2:] in (["year"], ["month"], ["day"]) else found
    return _PART_OF.get(found[0]) if len(found) == 1 else None


def is_time_name(name: str) -> bool:
    """Whether a name says time and nothing else, as "Time (h)", "years" and "TIME_PERIOD" do."""
    found = {word if word in _FILLERS | _TIME_WORDS else word.removesuffix("s") for word in words(name)}
    return bool(found & _TIME_WORDS) and found <= _TIME_WORDS | _FILLERS


def mentions_time(text: str) -> bool:
    """As "Week 3", "2021/22" and "März 2020" do."""
    return bool(_TIME_WORDS & set(words(text))) or any(map(YEAR.fullmatch, re.findall(r"\d+", text)))


def time_label(name: str) -> str:
    """A column's name without what R puts before a date, a step's unit, or a note after it."""
    return re.sub(r"^X(?=\d.{3})|^(?i:day|week)[ _]?(?=\d+$)|(?<=\d)( \[YR\w+\]|\*+| ?\([a-z]\))$", "", name)


def times_across(names: Sequence[str]) -> list[int]:
    """The columns that are named after times, if the header is that of a wide table."""
    labels = [time_label(name) for name in names]
    dates = [i for i, label in enumerate(labels) if is_dated(label)]
    numbers = [i for i, label in enumerate(labels) if is_number(label)]
    if not numbers:
        return dates if len(dates) >= 2 else []
    steps = [labels[i] for i in numbers]
    if not dates and numbers[0] and len(steps) > 2 and any(steps == _count(start, len(steps)) for start in (0, 1)):
        return numbers
    # Years beside the dates are annual totals. Alone, they differ from a row of data by their order and a label.
    if not all(YEAR.fullmatch(labels[i]) or is_compact(labels[i]) for i in numbers) or len(dates) == 1:
        return []
    rising = {labels[a] < labels[b] for a, b in pairwise(numbers) if labels[a] != labels[b]}
    if not dates and (numbers[0] == 0 or len(rising) != 1):
        return []
    return dates or numbers


def _count(start: int, length: int) -> list[str]:
    return [str(step) for step in range(start, start + length)]
