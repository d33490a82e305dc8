"""The distributions that a study file can name."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy import stats

from sre_core.arrays import Array


@dataclass(frozen=True)
class Law:
    """One of scipy's families with its arguments, which may be arrays. Freezing takes longer than most calls."""

    dist: Any
    args: tuple[Any, ...]
    kwds: Mapping[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("dist", "args", "kwds"):
            raise AttributeError(name)
        return partial(self._call, getattr(self.dist, name))

    def _call(self, method: Callable[..., Any], *given: Any) -> Any:
        return method(*given, *self.args, **self.kwds)


def _law(dist: Any, *args: Any, **kwds: Any) -> Law:
    return Law(dist, args, kwds)


def _normal(mean: Any, sd: Any, low: Any = None, high: Any = None) -> Law:
    if low is None and high is None:
        return _law(stats.norm, mean, sd)
    a = -math.inf if low is None else (low - mean) / sd
    return _law(stats.truncnorm, a, math.inf if high is None else (high - mean) / sd, mean, sd)


def _lognormal(mu: Any, sigma: Any) -> Law:
    return _law(stats.lognorm, sigma, scale=np.exp(mu) if np.ndim(mu) else math.exp(mu))


FAMILIES: dict[str, Callable[..., Law]] = {
    "uniform": lambda low, high: _law(stats.uniform, low, high - low),
    "loguniform": lambda low, high: _law(stats.loguniform, low, high),
    "integer": lambda low, high: _law(stats.randint, low, high + 1),
    "normal": _normal,
    "lognormal": _lognormal,
    "gamma": lambda shape, rate: _law(stats.gamma, shape, scale=1 / rate),
    "exponential": lambda rate: _law(stats.expon, scale=1 / rate),
    "beta": lambda a, b: _law(stats.beta, a, b),
}
EXAMPLE = 'a table such as { dist = "uniform", low = 0, high = 1 }'
_POSITIVE = ("sd", "sigma", "shape", "rate", "a", "b")
_CHOICES = 50


@dataclass(frozen=True)
class Linked:
    """A table in which some keys name other parameters. Called with those, it gives the distribution."""

    family: str
    keys: Mapping[str, Any]

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(value for value in self.keys.values() if isinstance(value, str)))

    def __call__(self, /, **parents: Any) -> Law:
        return FAMILIES[self.family](**self._given(parents))

    def require_valid(self, parents: Mapping[str, Any]) -> None:
        """At all these values of its parents."""
        for key, name in self.keys.items():
            if isinstance(name, str) and (
                isinstance(v := parents[name], list) or np.asarray(v).dtype.kind not in "iuf"
            ):
                raise ValueError(f"{key} names {name!r}, which is not a number")
        _require_valid(self.family, self._given(parents), self.keys)

    def _given(self, parents: Mapping[str, Any]) -> dict[str, Any]:
        return {key: parents[value] if isinstance(value, str) else value for key, value in self.keys.items()}


def distribution(entry: Mapping[str, Any]) -> Any:
    """For a table such as { dist = "gamma", shape = 2, rate = 1 }: scipy's, or a `Linked`; or else a ValueError."""
    if "dist" not in entry:
        raise ValueError(f"must be {EXAMPLE}")
    arguments = dict(entry)
    if (name := str(arguments.pop("dist"))) == "choice":
        return _choice(arguments)
    if name not in FAMILIES:
        raise ValueError(f"unknown dist {name!r}; choose from {', '.join(FAMILIES)}, choice")
    keys = inspect.signature(FAMILIES[name]).parameters
    for key, value in arguments.items():
        if key not in keys:
            raise ValueError(f"unknown key `{key}`; a {name} prior takes {', '.join(keys)}")
        if not (isinstance(value, str) or _is_number(value)):
            raise ValueError(f"{key} must be a finite number or a parameter's name, not {value!r}")
    if missing := [key for key, slot in keys.items() if slot.default is slot.empty and key not in arguments]:
        raise ValueError(f"a {name} prior needs {' and '.join(missing)}")
    if (linked := Linked(name, arguments)).parents:
        return linked
    _require_valid(name, arguments, arguments)
    law = FAMILIES[name](**arguments)
    return law.dist(*law.args, **law.kwds)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _require_valid(family: str, values: Mapping[str, Any], written: Mapping[str, Any]) -> None:
    def said(key: str, wrong: Array) -> str:
        if not isinstance(written[key], str):
            return str(written[key])
        return f"{written[key]}, which can be {np.broadcast_to(values[key], wrong.shape)[wrong][0]:.3g}"

    def where(holds: Any) -> Array:
        return np.atleast_1d(holds)

    for key, value in values.items():
        if (key in _POSITIVE or (family, key) == ("loguniform", "low")) and (wrong := where(value <= 0)).any():
            raise ValueError(f"{key} must be above 0, not {said(key, wrong)}")
        if family == "integer" and where(value % 1).any():
            raise ValueError("low and high must be whole numbers")
    low, high, linked = values.get("low", -math.inf), values.get("high", math.inf), values is not written
    if (wrong := where(low > high if linked and family == "integer" else low >= high)).any():
        hint = "; to fix the value, write it alone, in place of the table" * (not linked and low == high)
        raise ValueError(f"low ({said('low', wrong)}) must be below high ({said('high', wrong)}){hint}")


def _choice(arguments: Mapping[str, Any]) -> Any:
    """Over the places in `values`."""
    if unknown := [key for key in arguments if key not in ("values", "weights")]:
        raise ValueError(f"unknown key `{unknown[0]}`; a choice takes values, weights")
    values = arguments.get("values")
    if not isinstance(values, list | tuple) or not 2 <= len(values) <= _CHOICES:
        raise ValueError(f'a choice needs 2 to {_CHOICES} `values`, such as ["random", "household"]')
    if not (all(map(_is_number, values)) or any(all(isinstance(v, kind) for v in values) for kind in (str, bool))):
        raise ValueError("its values must be all text, all numbers, or true and false")
    if len(set(values)) < len(values):
        raise ValueError("its values must differ")
    weights = arguments.get("weights", [1] * len(values))
    if not isinstance(weights, list | tuple) or len(weights) != len(values):
        raise ValueError("`weights` must have a number for each value")
    if not all(_is_number(weight) and weight > 0 for weight in weights):
        raise ValueError("each weight must be above 0")
    return stats.rv_discrete(values=(np.arange(len(values)), np.divide(weights, sum(weights))))
