"""The keys of a study file."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from sre_core import limits
from sre_core.arrays import Array

MethodName = Literal["signature", "signature-paper", "k2", "gru-resnet", "bespoke-resnet"]
Unit = Literal["second", "minute", "hour", "day", "week", "month", "year"]
Reference = Annotated[str, Field(pattern=r"^.+:[\w.]+$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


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


class SimulatorSection(Section):
    python: Reference | None = None
    command: list[str] | None = Field(default=None, min_length=1)
    timeout: float | None = Field(default=None, gt=0)
    files: list[str] | None = None
    times: Times | None = None
    channels: list[str] | None = None
    time: str | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.python is None) == (self.command is None):
            raise ValueError("give either `python` or `command`")
        return self


class TextFormat(Section):
    """How to read a text table, for whatever the reader cannot tell by itself."""

    encoding: str | None = None
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    skip: int | None = Field(default=None, ge=0)
    missing: str | float | list[str | float] = []
    date_format: str | None = None


class ObservedSection(TextFormat):
    file: str
    time: str | None = None
    channels: list[str] | dict[str, str] | None = Field(default=None, min_length=1)
    group: str | None = None
    origin: datetime | date | float | None = None
    unit: Unit = "day"


class InferenceSection(Section):
    budget: int = Field(default=500, ge=1, le=limits.BUDGET)
    rounds: int | None = Field(default=None, ge=1, le=100)
    seed: int = Field(default=0, ge=0, lt=2**63)
    method: MethodName = "signature"
    ended_early: Literal["hold", "zero", "fail"] | None = None
    predictive: int = Field(default=0, ge=0, le=limits.BUDGET)
    negatives: int = Field(default=1, ge=1, le=100)
    summary: Reference | None = None
    backend: Literal["numba", "sigkernel"] = "numba"


class ClusterSection(Section):
    workers: int | None = Field(default=None, ge=1)
    scheduler: str | None = None
    kind: str | None = Field(default=None, alias="class")
    arguments: dict[str, Any] = {}
    maximum: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.scheduler and (self.kind or self.workers):
            raise ValueError("`scheduler` names a running cluster, so it goes with neither `workers` nor `class`")
        if not self.kind and (self.arguments or self.maximum):
            raise ValueError("`arguments` and `maximum` need a `class`")
        return self

    @property
    def local(self) -> bool:
        return not (self.scheduler or self.kind)


class StudyFile(Section):
    simulator: SimulatorSection | None = None
    prior: dict[str, Any]
    observed: ObservedSection
    inference: InferenceSection = InferenceSection()
    cluster: ClusterSection = ClusterSection()
