"""Frozen dataclasses as JSON plus arrays, with no pickle.

The names given to `stored`, and the field names of those classes, are part of the format: changing one
needs a step in `formats.STEPS`.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from sre_core.arrays import Array

_Class = TypeVar("_Class", bound=type)
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def stored(name: str) -> Callable[[_Class], _Class]:
    """Register a dataclass under a name that outlives refactoring. Only registered classes are ever built."""

    def register(cls: _Class) -> _Class:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def stored_fields(dataclass: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(dataclass) if field.metadata.get("stored", True)]


def encode(value: Any, arrays: dict[str, Array] | None = None) -> Any:
    """A JSON value. Arrays are added to `arrays` and referred to by key, or else written out as lists."""
    if isinstance(value, np.ndarray):
        if arrays is None:
            return {"values": value.tolist()}
        key = f"a{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if dataclasses.is_dataclass(value):
        fields = {name: encode(getattr(value, name), arrays) for name in stored_fields(value)}
        return {"type": _NAMES[type(value)], "fields": fields}
    if isinstance(value, list | tuple):
        return [encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, arrays: Mapping[str, Array]) -> Any:
    """The inverse of `encode`; sequences come back as tuples."""
    if isinstance(value, list):
        return tuple(decode(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "values" in value:
        return np.array(value["values"])
    return _CLASSES[value["type"]](**{name: decode(item, arrays) for name, item in value["fields"].items()})
