"""Draws as ArviZ's chains."""

import warnings
from typing import Any

import pandas as pd

from sre_core.arrays import Array
from sre_core.errors import InputError

_CHAINS = 4


def as_arviz(draws: pd.DataFrame, lineage: Array | None) -> Any:
    """An `InferenceData` from ArviZ 0.x, or a `DataTree` from 1.x.

    In the order of `Posterior.lineage`, draws that depend on each other are neighbours, as they are in a Markov chain.
    So ArviZ's effective size counts them once, and r_hat compares different families.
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
    kept, names = ordered[: len(draws) - len(draws) % chains], list(map(str, draws.columns))
    groups: Any = {"posterior": {_free(name, names): kept[name].to_numpy().reshape(chains, -1) for name in names}}
    return arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)


def _free(name: str, names: list[str]) -> str:
    """ArviZ keeps `chain` and `draw` for its axes."""
    if name in ("chain", "draw"):
        while name in names:
            name += "_"
    return name
