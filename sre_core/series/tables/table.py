"""A user's table as named columns of text or typed `Cell`s, with the line that each row came from."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from sre_core.errors import InputError
from sre_core.series.tables.cells import UNSAVED, value_of

TIME_NAMES = ("time", "t", "date", "datetime", "timestamp", "day", "week", "month", "year", "step", "tick", "[step]")
SHEET = ""
"""The `delimiter` of a workbook's sheet, which has rows like a typed table, but may hold numbers as text."""

Row = tuple[int, list[str]]
"""A line's number and its cells."""


@lru_cache(4096)
def plain(name: str) -> str:
    """A name without the differences that nobody means: letter case, spacing and a spreadsheet's apostrophe."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).casefold().strip().removeprefix("'"))


def matching(name: str, names: Sequence[str]) -> list[int]:
    """The positions of `name`: exact ones if there are any, else those equal in plain form."""
    return [i for i, n in enumerate(names) if n == name] or [i for i, n in enumerate(names) if plain(n) == plain(name)]


def time_column(names: Sequence[str], *preferred: str | None) -> int | None:
    """The first column with a preferred name, or else with a usual name for time."""
    return next((found[0] for name in (*preferred, *TIME_NAMES) if name and (found := matching(name, names))), None)


def step_instead(names: Sequence[str], column: int, varies: bool) -> int:
    """BehaviorSpace lists a model's settings beside its [step], and one may well be named "day" or "year"."""
    return column if varies else next(iter(matching("[step]", names)), column)


def quoted(text: str) -> str:
    """For a message, which stays short whatever the file holds."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def listed(texts: Iterable[str]) -> str:
    texts = list(texts)
    return f"[{', '.join(map(quoted, texts[:20]))}{', …' * (len(texts) > 20)}]"


def as_toml(texts: str | list[str]) -> str:
    """For advice that can be pasted into a study file."""
    return json.dumps(texts[:60] if isinstance(texts, str) else [text[:60] for text in texts], ensure_ascii=False)


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]
    columns: list[Sequence[str]]
    lines: Sequence[int]
    delimiter: str | None
    """None for a Parquet file or a DataFrame, whose rows have numbers instead of lines."""
    headings: Sequence[str] = ()
    """If the file had its times across: the column that each row came from."""
    notes: tuple[str, ...] = ()
    """What was left out of the file."""

    def find(self, name: str, remedy: str) -> int:
        found = matching(name, self.names)
        if len(found) > 1:
            raise InputError(f"{self.source} has {len(found)} columns named {quoted(name)}; rename all but one.")
        if not found:
            raise InputError(
                f"{self.source} has no column {quoted(name)}; its columns are {listed(self.names)}. {remedy}"
            )
        return found[0]

    def place(self, row: int, column: int) -> str:
        name = self.headings[row] if self.headings else self.names[column]
        return f"{self.source}, {'line' if self.delimiter else 'row'} {self.lines[row]}, column {quoted(name)}"

    def fault(self, cells: Collection[str], problem: str, columns: Collection[int] = (0,)) -> InputError:
        """Names the first of these cells in the columns, and its place. `problem` goes on from there."""
        bad, rows = set(cells), range(len(self.lines))
        row, column = next((row, c) for row in rows for c in sorted(columns) if self.columns[c][row] in bad)
        return InputError(f"{self.place(row, column)}: {quoted(self.columns[column][row])} {problem}")

    def subject(self, column: int) -> str:
        return f"{self.source}: the column {quoted(self.names[column])}"

    def require_saved(self, columns: Iterable[int]) -> None:
        for column in columns if self.delimiter == SHEET else ():
            if rows := [row for row, cell in enumerate(self.columns[column]) if value_of(cell) is UNSAVED]:
                raise InputError(
                    f"{self.place(rows[0], column)}: the formula has no saved value, as when a script wrote the "
                    "workbook. Open it in a spreadsheet program, recalculate it, and save it again."
                )

    def take(self, rows: Sequence[int]) -> "Table":
        return replace(
            self,
            columns=[[cells[row] for row in rows] for cells in self.columns],
            lines=[self.lines[row] for row in rows],
            headings=self.headings and [self.headings[row] for row in rows],
        )

    def select(self, columns: Sequence[int]) -> "Table":
        return replace(self, names=[self.names[i] for i in columns], columns=[self.columns[i] for i in columns])

    def plus(self, name: str, cells: Sequence[str]) -> "Table":
        return replace(self, names=[*self.names, name], columns=[*self.columns, cells])
