"""What every call of a Python simulator has in common, in this process or in a child."""

import random
from collections.abc import Callable, Mapping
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


def plain_output(result: Any) -> dict[str, Array] | Array:
    """Only numpy's own types, so that no class of the user's has to be importable elsewhere."""
    if hasattr(result, "reset_index"):  # pandas
        result = result.reset_index() if result.index.nlevels > 1 else result
        default = type(result.index).__name__ == "RangeIndex" and result.index.name is None and result.index.start == 0
        table = result if hasattr(result, "columns") or result.name is None else result.to_frame()
        if not hasattr(table, "columns") or not any(isinstance(name, str) for name in table.columns):
            return np.array(table, dtype=float)
        result = {**({} if default else {table.index.name or "index": table.index}), **dict(table.items())}
    if isinstance(result, Mapping):
        columns = {str(name): np.array(column) for name, column in result.items()}
        return {
            name: column.astype(str) if column.dtype.kind not in "biuf" else column for name, column in columns.items()
        }
    if result is None:
        raise TypeError
    return np.array(result, dtype=float)
