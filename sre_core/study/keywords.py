"""From the arguments of `Study(...)` to the sections of a study file, and the objects that no file could hold."""

import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sre_core.errors import InputError
from sre_core.priors.prior import Prior
from sre_core.series.tables.sources import SOURCE
from sre_core.simulators.pickling import label

_SHORT_FOR = {"observed": "file", "inputs": "file", "validation": "after", "forecast": "until"} | dict.fromkeys(
    ("simulator", "prior", "measurement", "quantities"), "python"
)


def sections(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The content of a study file, in which labels stand for objects; and those objects, by name."""
    content = {name: _plain(value) for name, value in given.items() if value is not None}
    objects: dict[str, Any] = {}
    if isinstance(content.get("inputs"), list):
        content["inputs"] = {"columns": content["inputs"]}
    for name, key in _SHORT_FOR.items():
        if name in content and not isinstance(content[name], dict | Prior):
            if name == "prior" and not isinstance(content[name], str):
                raise InputError("Study: prior must be a Prior, or a dict from names to distributions.")
            content[name] = {key: content[name]}
    for name, section, key in (
        ("simulator", "simulator", "python"),
        ("summary", "inference", "summary"),
        ("measurement", "measurement", "python"),
        ("quantities", "quantities", "python"),
    ):
        if callable(function := content.get(section, {}).get(key)):
            objects[name], content[section][key] = function, label(function)
    data = content.get("observed", {}).get("file", "")
    if isinstance(data, pd.DataFrame | pd.Series):
        objects["observed"], content["observed"]["file"] = _frame(data), SOURCE
    elif not isinstance(data, str):
        raise InputError(
            f"Study: observed must be a DataFrame or a path, not a {type(data).__name__}. "
            "Give it a time column, and a column for each channel."
        )
    places = {"inputs": (content.get("inputs"), "file")}
    places |= {f"scenario {name}": (one, "inputs") for name, one in content.get("scenarios", {}).items()}
    for name, (holder, key) in places.items():
        if isinstance(holder, dict) and isinstance(holder.get(key), pd.DataFrame | pd.Series):
            objects[name], holder[key] = _frame(holder[key], name), f"the {name} DataFrame"
    for section, key in (("observed", "origin"), ("inputs", "origin"), ("forecast", "until")):
        with suppress(KeyError, TypeError, ValueError):  # TOML writes a date without quotes; Python cannot.
            content[section][key] = datetime.fromisoformat(content[section][key])
    for section, key in (*product(("observed", "inputs"), ("start", "end")), ("validation", "after")):
        with suppress(KeyError, TypeError, ValueError):  # Here a date alone means its whole day.
            text = content[section][key]
            content[section][key] = (date if len(text) <= len("2024-01-31") else datetime).fromisoformat(text)
    if "prior" in content and not isinstance(_entries(content["prior"]).get("python"), str):
        objects["prior"] = prior = as_prior(content["prior"], "Study: [prior]")
        content["prior"] = prior.describe() or prior.fixed
    return content, objects


def as_prior(found: Any, source: str, fixed: Mapping[str, Any] | None = None) -> Prior:
    try:
        return Prior({**_entries(found), **(fixed or {})})
    except InputError as error:
        raise InputError(f"{source} {error}") from None


def _entries(prior: Prior | Mapping[str, Any]) -> Mapping[str, Any]:
    return prior.entries if isinstance(prior, Prior) else prior


def _frame(data: pd.DataFrame | pd.Series, what: str = "observed") -> pd.DataFrame:
    if isinstance(data, pd.Series) and data.name is None:
        raise InputError(f'Study: the {what} Series has no name. Give it its column\'s, as in series.rename("cases").')
    return pd.DataFrame(data).copy()


def _plain(value: Any) -> Any:
    """The types that TOML would have given, in containers of our own."""
    if isinstance(value, Mapping):
        return {key: item.tolist() if isinstance(item, np.ndarray) else _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value
