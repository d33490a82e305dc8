"""The keys of [observed], [inputs] and [validation]."""

from datetime import date, datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from sre_core.files.section import Section

Unit = Literal["second", "minute", "hour", "day", "week", "month", "year"]
Weeks = Literal["iso", "mmwr"]
Label = str | bool | int | float | date
Moment = date | datetime | float


class TextFormat(Section):
    """How to read a table, for whatever the reader cannot tell by itself."""

    encoding: str | None = None
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    skip: int | None = Field(default=None, ge=0)
    missing: str | float | list[str | float] | None = None
    date_format: str | None = None
    weeks: Weeks | None = None
    sheet: str | None = None


class TableSection(TextFormat):
    """Which of a table's rows and columns are what."""

    time: str | list[str] | None = None
    group: str | None = None
    origin: datetime | date | float | None = None
    start: Moment | None = None
    end: Moment | None = None
    where: dict[str, Label | list[Label]] | None = None
    variable: str | None = None
    value: str | None = None


class InputsSection(TableSection):
    file: str | None = None
    columns: list[str] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _named(self) -> Self:
        if not (self.file or self.columns):
            raise ValueError("give the `columns` of the observation's file that are inputs, or another `file`")
        return self

    def beside(self, observed: "ObservedSection") -> "InputsSection":
        """With the observation's keys where it has none: all of them in the same file, and else its `group`."""
        lent = {"group"} if self.file not in (None, observed.file) else set(TableSection.model_fields)
        keys = observed.model_dump(include=lent - {"origin", "start", "end"}, exclude_none=True)
        return InputsSection(**keys | self.model_dump(exclude_none=True))


class ObservedSection(TableSection):
    file: str
    channels: list[str] | dict[str, str] | None = Field(default=None, min_length=1)
    unit: Unit = "day"

    @property
    def time_names(self) -> list[str] | None:
        """Empty if the study says that there is no time column; None if it does not say."""
        if isinstance(self.time, list):
            return self.time
        return [self.time] if self.time else None

    @property
    def wants_dates(self) -> bool:
        return isinstance(self.origin, date) or self.weeks is not None

    @property
    def channel_names(self) -> dict[str, str]:
        """From the simulator's names to the file's."""
        return self.channels if isinstance(self.channels, dict) else {name: name for name in self.channels or ()}


class ValidationSection(Section):
    after: Moment
