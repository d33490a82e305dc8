"""Draws as ArviZ's chains."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.priors.columns import column_of

_CHAINS = 4


def as_arviz(draws: pd.DataFrame, lineage: Array | None, each: Sequence[str] = (), labels: Sequence[str] = ()) -> Any:
    """An `InferenceData` from ArviZ 0.x, or a `DataTree` from 1.x.

    In the order of `Posterior.lineage`, draws that depend on each other are neighbours, as they are in a Markov chain.
    So ArviZ's effective size counts them once, and r_hat compares different families. A choice among words is given as
    its place among them, since ArviZ can only work with numbers.
    """
    try:
        import arviz
    except ImportError:
        raise InputError("to_arviz() needs ArviZ: pip install arviz") from None
    if lineage is None:
        warnings.warn(
            "This result was stored without the order of its draws, so ArviZ's ESS and r_hat mean nothing. "
            "Run the study again, which needs no new runs.",
            stacklevel=3,
        )
    ordered, chains = (draws, 1) if lineage is None or len(draws) < _CHAINS else (draws.iloc[lineage], _CHAINS)
    kept = ordered[: len(draws) - len(draws) % chains]
    found = {str(name): _numbers(column).reshape(chains, -1) for name, column in kept.items()}
    found |= {name: np.stack([found.pop(column_of(name, label)) for label in labels], axis=2) for name in each}
    names = list(found)
    groups: Any = {"posterior": {_free(name, names): values for name, values in found.items()}}
    axes: Any = (
        {"coords": {"group": list(labels)}, "dims": {_free(name, names): ["group"] for name in each}} if each else {}
    )
    return arviz.from_dict(**groups, **axes) if arviz.__version__.startswith("0.") else arviz.from_dict(groups, **axes)


def _numbers(column: pd.Series) -> Array:
    is_text = column.dtype == "category" and column.cat.categories.dtype.kind not in "iuf"
    return np.asarray(column.cat.codes if is_text else column)


def _free(name: str, names: list[str]) -> str:
    """ArviZ keeps `chain` and `draw` for its axes."""
    if name in ("chain", "draw"):
        while name in names:
            name += "_"
    return name
