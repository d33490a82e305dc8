"""A study's measurement, and the division of its prior between the simulator and the measurement."""

import hashlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from sre_core.errors import InputError
from sre_core.measurement.settings import MeasurementSection
from sre_core.priors.prior import Prior
from sre_core.rounds.design import probes
from sre_core.series.labelled import Misfit, Series
from sre_core.series.observation import Observation
from sre_core.series.values.noise import FAMILIES
from sre_core.simulators.calling import plain_output
from sre_core.simulators.fingerprint import Fingerprints
from sre_core.simulators.loading import one_line
from sre_core.simulators.output import as_series


def simulators_part(prior: Prior, section: MeasurementSection) -> Prior:
    """The prior without what the measurement names."""
    entries, named = prior.entries, section.named()
    for name, place in named.items():
        if name not in entries:
            raise InputError(f"{place} names {name!r}, but [prior] has only {', '.join(entries)}. Add it there.")
    _require_ranges(prior, section)
    if not named:
        return prior
    if not set(prior.names) - set(named):
        raise InputError("[measurement] names every parameter, which leaves the simulator none. Add one to [prior].")
    try:
        return Prior({name: entry for name, entry in entries.items() if name not in named})
    except InputError as error:
        raise InputError(f"[prior] {error} The simulator's cannot depend on those of [measurement].") from None


def _require_ranges(prior: Prior, section: MeasurementSection) -> None:
    """A setting must not be negative, nor a scale if the noise needs a value that is not."""
    values = prior.named(prior.from_normal(probes(len(prior))[:2000])) if section.named() else {}
    for name, channel in section.channels.items():
        signed = channel.noise is None or FAMILIES[channel.noise].lowest < 0
        for key, given in channel.numbers().items():
            drawn, place = np.asarray(values.get(given, given)), f"[measurement.{name}] {key} = {given!r}"  # type: ignore[arg-type]
            if drawn.dtype.kind not in "iuf" or isinstance(prior.fixed.get(str(given)), list):
                raise InputError(f"{place}: that must be a number, but in [prior] it is {prior.entries[str(given)]!r}.")
            if not drawn.any() or (drawn.min() < 0 and not (key == "scale" and signed)):
                remedy = "Give its prior a lower bound of 0" if drawn.ndim else "Correct it"
                raise InputError(f"{place}: it must be above 0, but can be {drawn.min():.3g}. {remedy}.")
            if key == "size" and (drawn % 1).any():
                raise InputError(f'{place}: it must be a whole number, or a parameter with dist = "integer".')


def reading_tables(
    function: Callable[..., Any], observation: Observation
) -> Callable[[pd.DataFrame, dict[str, Any], np.random.Generator], Series]:
    """The user's function, whose table is read as a simulator's would be."""

    def measure(frame: pd.DataFrame, params: dict[str, Any], rng: np.random.Generator) -> Series:
        columns = list(frame.columns)
        try:
            output = plain_output(function(frame, params, rng))
        except Exception as error:
            hint = f"; its table has {columns}, and its params {list(params)}" * isinstance(error, KeyError)
            raise Misfit(f"gave no table: {one_line(error)}{hint}") from None
        return as_series(output, observation)

    return measure


def digest(prior: Prior, section: MeasurementSection, function: Callable[..., Any] | None) -> str:
    """Of the settings, the priors of their parameters, and a function's code; empty if there is no measurement."""
    channels = {name: changes for name, channel in sorted(section.channels.items()) if (changes := channel.changes())}
    if not channels and function is None:
        return ""
    # Rounded, so that two platforms agree.
    known = {name: [f"{q:.5g}" for q in found] for name, found in prior.quantiles().items()} | prior.fixed
    content = channels, {name: known[name] for name in sorted(section.named())}, function and code_digest(function)
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def code_digest(function: Callable[..., Any]) -> str:
    """A digest of it, and of the values and functions beside it that it uses."""
    home = getattr(function, "__module__", None)

    def name_of(value: Any) -> str | None:
        if isinstance(value, ModuleType):
            return value.__name__
        module, name = getattr(value, "__module__", home), getattr(value, "__qualname__", None)
        return f"{module}:{name}" if name and module != home else None

    return Fingerprints(name_of).digest(function)
