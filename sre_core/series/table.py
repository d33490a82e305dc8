"""A user's table as named columns of text, with the line that each row came from."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import pyarrow as pa

from sre_core.errors import InputError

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
    period_names: tuple[str, ...] = ()
    """The columns of a DataFrame that held periods, and here hold their first days."""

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


def from_arrow(table: pa.Table, source: str) -> Table:
    columns = [column.cast(pa.string()).fill_null("").to_pylist() for column in table.columns]
    # pandas stores an unnamed index under this name.
    names = [
        ("date" if pa.types.is_temporal(f.type) else "") if f.name.startswith("__index_level_") else f.name
        for f in table.schema
    ]
    if not table.num_rows:
        raise InputError(f"{source} holds no rows of data.")
    return Table(source, names, columns, range(1, table.num_rows + 1), None)
