"""Values that are known only to lie beyond a bound, such as "<5".

Censoring is a known coarsening: every value of an interval is reported alike. Simulations get the same treatment, so
the likelihood of a censored cell is the chance of its interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.files.codec import stored
from sre_core.series.tables.numbers import as_bound
from sre_core.series.tables.table import Table

_SIGNS = {"<": -1, "<=": -2, "≤": -2, ">": 1, ">=": 2, "≥": 2}
"""Negative for an upper bound, and doubled if the bound itself is included."""


class OtherBounds(InputError):
    """Series that cannot share one `Censoring`."""


@stored("censoring")
@dataclass(frozen=True)
class Censoring:
    """Each is (2, T, C), for small values and for large. A value in [low, high] is seen as `stand_in`; NaN for none."""

    low: Array
    high: Array
    stand_in: Array

    def __call__(self, series: Array) -> Array:
        for low, high, stand_in in zip(self.low, self.high, self.stand_in, strict=True):
            series = np.where((series >= low) & (series <= high), stand_in, series)
        return series

    def intervals(self, series: Array) -> tuple[Array, Array]:
        """The lowest and highest value that each cell of censored series (…, T, C) stands for."""
        small, large = series == self.stand_in[0], series == self.stand_in[1]
        low, high = (np.select([small, large], list(ends), series) for ends in (self.low, self.high))
        return low, high

    def label(self, step: int, channel: int, value: float) -> str | None:
        """The bound, such as "<5", if the value stands in for one."""
        for side, (signs, edges) in enumerate((("<≤", self.high), (">≥", self.low))):
            if value == self.stand_in[side, step, channel]:
                edge = edges[side, step, channel]
                bound = float(f"{edge:.12g}") if abs(edge) > 1e-300 else 0.0  # An open end is one float short of it.
                return f"{signs[int(bound == edge)]}{bound:.8g}"
        return None

    def key(self) -> str:
        """Equal for the same rules, whatever the order of the channels."""
        return repr(sorted(map(repr, np.array([self.low, self.high]).T.tolist())))


def without_signs(table: Table, columns: Sequence[int], missing: Sequence[str]) -> tuple[Table, Array]:
    """The table with "5" for "<5", and the sign that each cell (rows, columns) had: a value of `_SIGNS`, or 0."""
    cells, signs = list(table.columns), np.zeros((len(table.lines), len(columns)))
    for i, column in enumerate(columns):
        distinct = (cell for cell in set(cells[column]) if cell.casefold() not in missing)
        if bounds := {cell: found for cell in distinct if (found := as_bound(cell))}:
            signs[:, i] = [_SIGNS[bounds[cell][0]] if cell in bounds else 0 for cell in cells[column]]
            cells[column] = [bounds[cell][1] if cell in bounds else cell for cell in cells[column]]
    return replace(table, columns=cells), signs


def censored(values: Array, signs: Array, times: Array, source: str) -> tuple[Array, Censoring | None]:
    """Values (series, T, C) with stand-ins for their bounds, and the rules that give them."""
    if not (signs := np.nan_to_num(signs)).any():
        return values, None
    rules = np.full((3, 2, *values.shape[1:]), np.nan)
    for c in range(values.shape[2]):
        x, exact = values[:, :, c], signs[:, :, c] == 0
        for side, marked in enumerate((signs[:, :, c] < 0, signs[:, :, c] > 0)):
            if not len(steps := np.flatnonzero(marked.any(axis=0))):
                continue
            whole, zeros = not (np.nan_to_num(x) % 1).any(), bool((x[exact] == 0).any())
            found = np.full((*x.shape, 3), np.nan)
            pairs = zip(x[marked].tolist(), signs[:, :, c][marked].tolist(), strict=True)
            found[marked] = [_interval(bound, sign, whole, zeros) for bound, sign in pairs]
            # A time with no bound of its own takes the last one given, unless it shows a value that this would hide.
            nearest = steps[(np.searchsorted(steps, np.arange(len(times)), "right") - 1).clip(0)]
            rule = found[marked.argmax(axis=0)[nearest], nearest]
            clash = np.where(marked, (found != rule).any(axis=2), (x >= rule[:, 0]) & (x <= rule[:, 1])).any(axis=0)
            if clash[steps].any():
                raise OtherBounds(
                    f"{source}: at time {times[steps[clash[steps].argmax()]]:g}, repeated values' bounds disagree with "
                    "each other, or with another one's value. Give them all the widest bound."
                )
            rules[:, side, ~clash, c] = rule[~clash].T
            values = values.copy()
            values[:, :, c][marked] = found[marked][:, 2]
    return values, Censoring(*rules)


def _interval(bound: float, sign: float, whole: bool, zeros: bool) -> tuple[float, float, float]:
    """Low, high and a stand-in between them. Where a channel shows its zeros, "<5" means 1 to 4."""
    edge = bound if abs(sign) == 2 else float(np.nextafter(bound, sign * np.inf))
    if sign > 0:
        return edge, np.inf, float(np.ceil(edge)) if whole else edge
    low = float(np.finfo(float).tiny) if zeros and bound > 0 else -np.inf
    middle = bound / 2 if bound > 0 else edge
    return low, edge, float(np.floor(middle)) if whole and np.floor(middle) >= low else middle
