"""Writing numbers with the digits that their uncertainty allows."""

import math

from sre_core.store.summary import Estimate

_NOISE = 1e-12
"""A width below this share of a value comes from floating point alone."""
_WHOLE = 10
"""The width that leaves no decimals."""


def to_width(value: float, width: float) -> str:
    """Rounded where `width` has its second digit. With no width, the value is exact."""
    if not width > _NOISE * abs(value):
        return f"{value:.10g}"
    place = _exponent(width) - 1
    rounded = round(value, -place) + 0.0
    if rounded and not (1e-4 <= abs(rounded) < 1e7 or -4 < place < 4):
        return f"{rounded:.{_exponent(rounded) - place}e}"
    return f"{rounded:.{max(0, -place)}f}" if rounded or place > -6 else "0"


def significant(value: float, beside: float = 0) -> str:
    """Two digits, for a number that is itself a score, or the error of one `beside` it."""
    return to_width(value, abs(value)) if abs(value) > _NOISE * abs(beside) else "0"


def estimate(figures: Estimate) -> dict[str, str]:
    """A summary's mean, sd, q05, q50 and q95, rounded to the interval that they describe.

    The narrower side of the median sets the digits, so that the short end of a skewed interval is not lost; and
    an interval that excludes zero is never rounded so as to include it.
    """
    ends = low, middle, high = figures.q05, figures.q50, figures.q95
    width = high - low or figures.sd
    side = min(filter(None, [middle - low, high - middle]), default=width)
    counts = all(float(end).is_integer() for end in ends)

    def written(value: float, finest: float = 0) -> str:
        allowed = min(width, max(side, abs(value) / 10), abs(value) if low * high > 0 else width)
        return to_width(value, max(allowed, finest))

    found = {key: written(end, _WHOLE * counts) for key, end in zip(("q05", "q50", "q95"), ends, strict=True)}
    return {"mean": written(figures.mean), "sd": significant(figures.sd, middle), **found}


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)) + 1e-9)
