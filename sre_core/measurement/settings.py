"""The keys of [measurement]."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from sre_core import limits
from sre_core.files.section import Reference, Section
from sre_core.series.values.noise import FAMILIES, Noise


class ChannelSection(Section):
    """[measurement.NAME]. The steps apply in this order."""

    source: str | None = Field(default=None, alias="from")
    delay: list[float] | None = Field(default=None, min_length=1, max_length=limits.TIME_POINTS)
    over: Literal["point", "last", "sum", "mean", "change"] | None = None
    """By default "point". Saying so ends the warning that a period may be missing."""
    period: float | None = Field(default=None, gt=0)
    stamp: Literal["end", "start"] | None = None
    scale: float | str = 1.0
    noise: Literal["poisson", "negative-binomial", "binomial", "normal", "lognormal"] | None = None
    dispersion: float | str | None = None
    size: float | str | None = None
    sd: float | str | None = None

    @field_validator("delay")
    @classmethod
    def _weights(cls, weights: list[float] | None) -> list[float] | None:
        if weights and (min(weights) < 0 or not any(weights)):
            raise ValueError("the weights must not be negative, and one must be above 0")
        return weights

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        needed = FAMILIES[self.noise].key if self.noise else None
        for key in ("dispersion", "size", "sd"):
            if key != needed and getattr(self, key) is not None:
                users = " or ".join(f'"{name}"' for name, family in FAMILIES.items() if family.key == key)
                raise ValueError(f"`{key}` goes only with noise = {users}. Delete it, or change `noise`")
        if needed and getattr(self, needed) is None:
            raise ValueError(f'noise = "{self.noise}" needs `{needed}`: a number, or the name of a parameter')
        if self.over in (None, "point") and (self.period or self.stamp):
            raise ValueError('`period` and `stamp` need `over`, such as over = "sum"')
        return self

    def numbers(self) -> dict[str, float | str]:
        """The keys that take a number or a parameter's name."""
        return self.model_dump(include={"scale", "dispersion", "size", "sd"}, exclude_none=True)

    def changes(self) -> dict[str, Any]:
        """The keys that make a difference."""
        return self.model_dump(exclude_defaults=True, exclude={"over"} if self.over == "point" else None)

    def last_steps(self) -> Noise:
        return Noise(self.noise, *self.numbers().values())


class MeasurementSection(Section):
    """A function, or else a table for each channel."""

    model_config = Section.model_config | {"extra": "allow"}
    __pydantic_extra__: dict[str, ChannelSection]

    python: Reference | None = None
    parameters: list[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _tables(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if key not in cls.model_fields and not isinstance(value, dict):
                raise ValueError(
                    f"unknown key `{key}`. A channel's keys go in a table of its own, such as [measurement.cases]"
                )
        return given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.python and self.channels:
            raise ValueError("`python` forms every channel, so it goes with no channel's table")
        if self.parameters and not self.python:
            raise ValueError("`parameters` goes with `python`")
        return self

    @property
    def channels(self) -> dict[str, ChannelSection]:
        return self.__pydantic_extra__

    def named(self) -> dict[str, str]:
        """The prior's entries that belong to the measurement, each with a key that names it."""
        return dict.fromkeys(self.parameters or (), "[measurement] parameters") | {
            value: f"[measurement.{name}] {key}"
            for name, channel in self.channels.items()
            for key, value in channel.numbers().items()
            if isinstance(value, str)
        }
