"""The keys of [observed]."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from sre_core.files.section import Section

Unit = Literal["second", "minute", "hour", "day", "week", "month", "year"]


class TextFormat(Section):
    """How to read a text table, for whatever the reader cannot tell by itself."""

    encoding: str | None = None
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    skip: int | None = Field(default=None, ge=0)
    missing: str | float | list[str | float] = Field(default_factory=list)
    date_format: str | None = None


class ObservedSection(TextFormat):
    file: str
    time: str | None = None
    channels: list[str] | dict[str, str] | None = Field(default=None, min_length=1)
    group: str | None = None
    origin: datetime | date | float | None = None
    unit: Unit = "day"
