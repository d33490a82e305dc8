"""The keys of [simulator]."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from sre_core import limits
from sre_core.arrays import Array
from sre_core.files.section import Reference, Section
from sre_core.series.settings import TextFormat


class Times(Section):
    start: float = 0
    stop: float
    step: float = Field(default=1, gt=0)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 0 < (self.stop - self.start) / self.step <= limits.OUTPUT_VALUES:
            raise ValueError(f"stop must lie after start, by at most {limits.OUTPUT_VALUES:,} steps")
        return self

    def values(self) -> Array:
        """start, start + step, … up to and including stop."""
        return self.start + self.step * np.arange(int((self.stop - self.start) / self.step + 1e-9) + 1)


class CheapSection(Section):
    values: dict[str, Any] = Field(min_length=1)
    cost: float = Field(gt=0, lt=1)


class SimulatorSection(TextFormat):
    """The keys that it shares with [observed] say how to read a program's output."""

    python: Reference | None = None
    command: list[str] | None = Field(default=None, min_length=1)
    timeout: float | None = Field(default=None, gt=0)
    files: list[str] | None = None
    templates: list[str] | None = None
    times: Times | None = None
    channels: list[str] | None = None
    time: str | None = None
    untracked: list[str] | None = None
    cheap: CheapSection | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.python is None) == (self.command is None):
            raise ValueError("give either `python` or `command`")
        return self
