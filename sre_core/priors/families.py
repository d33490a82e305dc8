"""The distributions that a study file can name."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from scipy import stats


def _uniform(low: float, high: float) -> Any:
    return stats.uniform(low, high - low)


def _loguniform(low: float, high: float) -> Any:
    if low <= 0:
        raise ValueError("low must be above 0")
    return stats.loguniform(low, high)


def _integer(low: float, high: float) -> Any:
    if low % 1 or high % 1:
        raise ValueError("low and high must be whole numbers")
    return stats.randint(low, high + 1)


def _normal(mean: float, sd: float, low: float | None = None, high: float | None = None) -> Any:
    if low is None and high is None:
        return stats.norm(mean, sd)
    a = -math.inf if low is None else (low - mean) / sd
    return stats.truncnorm(a, math.inf if high is None else (high - mean) / sd, mean, sd)


FAMILIES: dict[str, Callable[..., Any]] = {
    "uniform": _uniform,
    "loguniform": _loguniform,
    "integer": _integer,
    "normal": _normal,
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=math.exp(mu)),
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "exponential": lambda rate: stats.expon(scale=1 / rate),
    "beta": lambda a, b: stats.beta(a, b),
}
EXAMPLE = 'a table such as { dist = "uniform", low = 0, high = 1 }'
_POSITIVE = ("sd", "sigma", "shape", "rate", "a", "b")


def distribution(entry: Mapping[str, Any]) -> Any:
    """The scipy distribution for a table such as { dist = "gamma", shape = 2, rate = 1 }, or a ValueError."""
    if "dist" not in entry:
        raise ValueError(f"must be {EXAMPLE}")
    arguments = dict(entry)
    if (name := str(arguments.pop("dist"))) not in FAMILIES:
        raise ValueError(f"unknown dist {name!r}; choose from {', '.join(FAMILIES)}")
    keys = inspect.signature(FAMILIES[name]).parameters
    for key, value in arguments.items():
        if key not in keys:
            raise ValueError(f"unknown key `{key}`; a {name} prior takes {', '.join(keys)}")
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise ValueError(f"{key} must be a finite number, not {value!r}")
        if key in _POSITIVE and value <= 0:
            raise ValueError(f"{key} must be above 0, not {value}")
    if missing := [key for key, slot in keys.items() if slot.default is slot.empty and key not in arguments]:
        raise ValueError(f"a {name} prior needs {' and '.join(missing)}")
    if arguments.get("low", -math.inf) >= arguments.get("high", math.inf):
        hint = "; to fix the value, write it alone, in place of the table" * (arguments["low"] == arguments["high"])
        raise ValueError(f"low ({arguments['low']}) must be below high ({arguments['high']}){hint}")
    return FAMILIES[name](**arguments)
