"""Running a simulator in this process, for notebooks and benchmarks."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.priors.prior import Prior
from sre_core.series.labelled import Misfit, Series
from sre_core.simulators.calling import Simulator, plain_output, seed_globals
from sre_core.simulators.output import as_series


def simulate(simulator: Simulator, prior: Prior, theta: Array, rng: np.random.Generator | int | None = None) -> Array:
    """Series (n, time, channels) for parameters (n, d), from a simulator that returns a table or a bare array.

    A table's time column orders its rows, and is not a channel. Each run gets a generator of its own, and with
    `rng` the global generators are seeded too, then put back. Nothing is stored or isolated: `run_study` does that.
    """
    results = []
    with nullcontext() if rng is None else _restoring_globals():
        for values, own in zip(theta, np.random.default_rng(rng).spawn(len(theta)), strict=True):
            if rng is not None:
                seed_globals(int(own.bit_generator.seed_seq.generate_state(1)[0]))
            results.append(simulator(prior.as_dict(values), own))
    try:
        tables = [_series(result) for result in results if isinstance(result, Mapping | pd.DataFrame)]
        return (
            _stacked(tables)
            if tables and len(tables) == len(results)
            else np.atleast_3d(np.array(results, dtype=float))
        )
    except Misfit as misfit:
        raise InputError(f"The simulator {misfit}") from None
    except (TypeError, ValueError) as error:
        raise InputError(
            f"simulate() needs tables, or arrays (time,) or (time, channels), all of one shape: {error}"
        ) from None


@contextmanager
def _restoring_globals() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def _series(table: Any) -> Series:
    if isinstance(table, pd.DataFrame):  # Whatever its name, an index is never a channel.
        table = table.rename_axis("index") if table.index.nlevels == 1 else table.reset_index(drop=True)
    series = as_series(plain_output(table), None)
    times = series.times if len(series.times) else np.arange(len(series.values))
    return series.labelled(times, tuple(map(str, range(series.values.shape[1]))))


def _stacked(runs: list[Series]) -> Array:
    """Channels in the first run's order."""
    first = runs[0]
    for i, run in enumerate(runs):
        if set(run.channels) != set(first.channels) or not np.array_equal(run.times, first.times):
            raise Misfit(
                f"returned other times or channels in run {i} than in run 0. "
                "A column with a name such as time, t or day is taken as the time. "
                "Make them the same, or use run_study, which reads each run at the observed times."
            )
    names = [name for name in first.channels if name != "index"]
    return np.stack([run.values[:, [run.channels.index(name) for name in names]] for run in runs])
