"""Writing numbers with the digits that their uncertainty allows."""

import math
from collections.abc import Mapping

_ALL_DIGITS = 15


def to_width(value: float, width: float) -> str:
    """Rounded where `width` has its second digit. With no width, the value is exact."""
    if not width or not math.isfinite(value + width):
        return f"{value:.10g}"
    place = max(_exponent(width) - 1, _exponent(value) - _ALL_DIGITS if value else -math.inf)
    rounded = round(value, -int(place)) + 0.0
    if rounded and not 1e-5 <= abs(rounded) < 1e9:
        return f"{rounded:.{_exponent(rounded) - int(place)}e}"
    return f"{rounded:.{max(0, -int(place))}f}" if rounded or place > -6 else "0"


def significant(value: float) -> str:
    """Two digits, for a number that is itself an error or a score."""
    return to_width(value, abs(value))


def estimate(figures: Mapping[str, float]) -> dict[str, str]:
    """A summary's mean, sd, q05, q50 and q95, rounded to the interval that they describe.

    The narrower side of the median sets the digits, so that the short end of a skewed interval is not lost.
    """
    ends = low, middle, high = [figures[key] for key in ("q05", "q50", "q95")]
    width = high - low or figures["sd"] * (figures["sd"] > 1e-12 * abs(middle))
    side = min(filter(None, [middle - low, high - middle]), default=width)
    counts = all(float(end).is_integer() and abs(end) < 1e4 for end in ends)

    def written(value: float) -> str:
        return to_width(value, min(width, max(side, abs(value) / 10)))

    found = {key: f"{figures[key]:.0f}" if counts else written(figures[key]) for key in ("q05", "q50", "q95")}
    return {"mean": written(figures["mean"]), "sd": significant(figures["sd"] if width else 0), **found}


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)) + 1e-9)
