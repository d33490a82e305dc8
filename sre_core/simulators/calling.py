"""What every call of a Python simulator has in common, in this process or in a child."""

import random
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from typing import Any, TypeAlias

import numpy as np

from sre_core.arrays import Array

Simulator: TypeAlias = Callable[[dict[str, Any], np.random.Generator], Any]


def seed_globals(seed: int) -> None:
    """For simulators that ignore the generator that they are given."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


def random_state(rng: np.random.Generator) -> str:
    """Changes with any use of `rng`, or of the global generators."""
    _, key, position, *_ = np.random.get_state()  # noqa: NPY002
    spawned = getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)
    return repr((rng.bit_generator.state, spawned, hash(random.getstate()), hash(np.asarray(key).tobytes()), position))


BARE = ""
"""The key of values (time, channels) that have no names, beside their times."""


def plain_output(result: Any) -> dict[str, Array] | Array:
    """Only the types of numpy and of Python, so that no class of the user's has to be importable elsewhere."""
    if hasattr(result, "reset_index"):  # pandas
        result = result.reset_index() if result.index.nlevels > 1 else result
        index = result.index
        counts = index.name is None and index.dtype.kind in "iu" and (np.diff(index) == 1).all()
        table = result if hasattr(result, "columns") or result.name is None else result.to_frame()
        if not hasattr(table, "columns") or not any(isinstance(name, str) for name in table.columns):
            values = np.array(table, dtype=float)
            return values if counts else {"time": _plain_column(index), BARE: values}
        default = counts and type(index).__name__ == "RangeIndex" and index.start == 0
        result = {**({} if default else {index.name or "index": index}), **dict(table.items())}
    if isinstance(result, Mapping):
        return {str(name) or " ": _plain_column(column) for name, column in result.items()}
    if result is None:
        raise TypeError
    return np.array(result, dtype=float)


def _plain_column(column: Any) -> Array:
    values = np.array(column)
    if values.dtype.kind in "biufmM":
        return values
    first = values.flat[0] if values.size else None
    if values.ndim == 1 and (isinstance(first, date | time | timedelta) or hasattr(first, "start_time")):
        from sre_core.series.tables.cells import as_cell, value_of  # Only here, since it brings in pandas.

        return np.array([value_of(as_cell(getattr(value, "start_time", value))) for value in values], dtype=object)
    return values.astype(str)
