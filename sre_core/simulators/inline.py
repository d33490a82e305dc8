"""Running a simulator in this process, for notebooks and benchmarks."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError

if TYPE_CHECKING:
    from sre_core.priors.prior import Prior

Simulator: TypeAlias = Callable[[dict[str, float], np.random.Generator], Any]


def simulate(simulator: Simulator, prior: "Prior", theta: Array, rng: np.random.Generator | int | None = None) -> Array:
    """Series (n, time, channels) for parameters (n, d), from a simulator that returns a bare array.

    Each run gets a generator of its own. Nothing is stored or isolated: `sre run` does that.
    """
    generators = np.random.default_rng(rng).spawn(len(theta))
    results = [simulator(prior.as_dict(values), own) for values, own in zip(theta, generators, strict=True)]
    try:
        return np.atleast_3d(np.array(results, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"simulate() needs arrays (time,) or (time, channels), all of one shape: {error}") from None
