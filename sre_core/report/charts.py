"""Figures as plain values, which a folder stores and the templates draw at any width."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sre_core.arrays import Array

Scale: TypeAlias = Literal["number", "whole", "percent", "log", "date", "none"]
Size: TypeAlias = Literal["wide", "half", "small"]
Shape: TypeAlias = Literal["area", "line", "dashes", "bar", "dots", "specks", "rings", "up", "down"]

_SIDE = 1000
"""Marks lie on a grid of this many steps each way, which is finer than a chart's pixels."""
_MARGIN = 0.04
_NAME = 16
"""Characters of a row's name."""


class Axis(NamedTuple):
    """Dates count days since 1970, and a log axis holds the logarithms."""

    low: float
    high: float
    scale: Scale = "number"
    label: str = ""
    first: float = 0
    spacing: float = 0
    """Of dated data, so that weekly values get labels on their own days."""
    names: tuple[str, ...] = ()
    """Of the rows at 0, 1, …, if it is an upright axis of those."""

    @classmethod
    def naming(cls, names: Iterable[object]) -> "Axis":
        labels = tuple(
            text if len(text) <= _NAME else f"{text[: _NAME // 2]}…{text[1 - _NAME // 2 :]}" for text in map(str, names)
        )
        return cls(-0.7, len(labels) - 0.3, "none", names=labels)

    @classmethod
    def around(cls, values: Iterable[ArrayLike], scale: Scale = "number", label: str = "") -> "Axis":
        """It holds all these values, with a margin."""
        found = _scaled(np.concatenate([np.ravel(part) for part in values]), scale)
        low, high = (float(end(found[np.isfinite(found)])) for end in (np.min, np.max))
        margin = _MARGIN * (high - low) if high - low > 1e-12 * abs(high) else 0.1 * abs(high) or 1.0
        return cls(low - margin, high + margin, scale, label)

    def share(self, values: ArrayLike) -> Array:
        """How far along it the values lie."""
        return (_scaled(values, self.scale) - self.low) / (self.high - self.low)


class Mark(NamedTuple):
    shape: Shape
    tone: str
    """A class of the style sheet."""
    strokes: list[str]
    """Each is "x,y x,y …", from the top left corner."""


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    marks: list[Mark]
    note: str = ""

    def add(self, shape: Shape, tone: str, *strokes: tuple[ArrayLike, ArrayLike]) -> None:
        """Each stroke is its x and y, in the axes' units."""
        found = [points for x, y in strokes if (points := self._points(x, y))]
        if shape not in ("area", "line", "dashes", "bar"):
            found = [list(dict.fromkeys(point for points in found for point in points))] * bool(found)
        if found:
            self.marks.append(Mark(shape, tone, [" ".join(points) for points in found]))

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        shares = np.column_stack(np.broadcast_arrays(np.ravel(self.x.share(x)), np.ravel(1 - self.y.share(y))))
        places = (_SIDE * shares[~np.isnan(shares).any(axis=1)].clip(-1, 2)).round().astype(int)
        return [f"{across},{down}" for across, down in places.tolist()]


class Key(NamedTuple):
    """An entry of a legend."""

    shape: Shape
    tone: str
    label: str


class Figure(NamedTuple):
    key: str
    title: str
    caption: str
    size: Size
    """Of each chart. A desktop's row holds two, or four small ones; one that is wide and alone fills it."""
    legend: list[Key]
    charts: list[Chart]


def used(keys: Sequence[Key], charts: Sequence[Chart]) -> list[Key]:
    """Those that some chart has a mark for. A bar is a band at a single time."""
    drawn = {(mark.shape.replace("bar", "area"), mark.tone) for chart in charts for mark in chart.marks}
    return [key for key in keys if (key.shape, key.tone) in drawn]


def size_for(charts: Sequence[Chart]) -> Size:
    return "small" if len(charts) > 2 else "half"


def scale_for(values: Array) -> Scale:
    """Logarithmic for positive values that span several decades."""
    low, high = np.quantile(values, [0.02, 0.98])
    return "log" if values.min() > 0 and high > 300 * low else "number" if (values % 1).any() else "whole"


def _scaled(values: ArrayLike, scale: Scale) -> Array:
    values = np.asarray(values, dtype=float)
    return np.log10(np.maximum(values, 1e-300)) if scale == "log" else values
