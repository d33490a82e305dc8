"""p(x[t] | x[:t], z) for a whole output: each channel in turn is drawn from its law, or follows from the others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.dynamics import state
from sre_core.emulator.dynamics.law import Law, Next, learn
from sre_core.emulator.dynamics.opening import Opening
from sre_core.emulator.identities import relation
from sre_core.files.codec import stored
from sre_core.regression.coefficients import Dictionary
from sre_core.regression.functions import Curves, Functions

Drawer: TypeAlias = Callable[[int, Next], tuple[Array, Array | float]]
"""From a channel and its law to its values and their log weights."""


@stored("dynamics")
@dataclass(frozen=True)
class Dynamics:
    """Arrays of values are (channels, filters, particles)."""

    functions: Functions
    clock: Array
    """(features, steps): the time, and the length of each step."""
    laws: tuple[Law | Array, ...]
    """Or for a channel that follows from the others, its weights on 1, the last values and the present ones."""
    opening: Opening
    bounds: Array
    """(2, channels): 0 or endless."""

    @classmethod
    def of(cls, paths: Array, times: Array, c: Array, curves: Curves, used: Array) -> list["Dynamics"]:
        """From runs (n, T, channels) at the pool's coordinates c; one for each row of `used`, which marks some."""
        functions, x, gaps = (
            Functions.of(c, np.ones(len(c), dtype=bool), curves),
            np.moveaxis(paths, 2, 0),
            np.diff(times),
        )
        dictionary, states = Dictionary(functions(c), functions.owners, functions.costs), state.along(x)
        clock, laws = np.array([(times[1:] - times[0]) / np.ptp(times), (gaps / gaps.mean()).round(6) - 1]), []
        for k, own in enumerate(x):
            known = np.reshape([np.ones_like(own[:, 1:]), *x[:, :, :-1], *x[:k, :, 1:]], (1 + len(x) + k, -1)).T
            if (weights := relation(known, own[:, 1:].ravel())) is not None:
                laws.append([weights] * len(used))
            else:
                values = state.inputs(states, x[:k, :, 1:], clock)
                laws.append(learn(own[:, 1:], own[:, :-1], values, (len(x), len(clock)), dictionary, used))  # type: ignore[arg-type]
        opening = Opening.of(paths[:, 0], dictionary)
        bounds = np.array([np.where(x.min(axis=(1, 2)) < 0, -np.inf, 0), np.where(x.max(axis=(1, 2)) > 0, np.inf, 0)])
        fits = zip(zip(*laws, strict=True), used, strict=True)
        return [cls(functions, clock, own, opening.take(rows), bounds) for own, rows in fits]

    @property
    def steps(self) -> int:
        return int(1 + self.clock.shape[1])

    def step(self, carried: Array, t: int, psi: Array, drawer: Drawer) -> tuple[Array, Array]:
        """The values at step t and their log weights, from the state before it.

        A value is cut back as far as it would take a channel that follows from it past its bound.
        """
        last = carried[: len(self.laws)]
        x, logs = np.empty_like(last), np.zeros(last.shape[1:])
        for k, law in enumerate(self.laws):
            if isinstance(law, Law):
                values = state.inputs(carried, x[:k], self.clock[:, t - 1])
                own, weights = drawer(k, law.given(values, last[k], t - 1, psi))
                x[k], logs = own.clip(*self._room(k, last, x)), logs + weights
            else:
                x[k] = (law[0] + np.tensordot(law[1:], np.concatenate([last, x[:k]]), 1)).clip(*self.bounds[:, k])
        return x, logs

    def _room(self, k: int, last: Array, x: Array) -> tuple[Array, Array]:
        """Channel k's bounds, narrowed by those of each channel that it is the last to decide."""
        (low, high), count = self.bounds[:, k], len(last)
        for follower, weights in enumerate(self._solved):
            if weights is not None and (weight := weights[1 + count + k]) and not weights[2 + count + k :].any():
                rest = weights[0] + np.tensordot(weights[1 : 1 + count + k], np.concatenate([last, x[:k]]), 1)
                ends = [(bound - rest) / weight for bound in self.bounds[:, follower]][:: 1 if weight > 0 else -1]
                low, high = np.maximum(low, ends[0]), np.minimum(high, ends[1])
        return low, np.maximum(low, high)

    @cached_property
    def _solved(self) -> list[Array | None]:
        """For each channel that follows, its weights on 1, the last values, and the present ones that are drawn."""
        count, found = len(self.laws), list[Array | None]()
        for law in self.laws:
            weights = None if isinstance(law, Law) else np.pad(law, (0, 1 + 2 * count - len(law)))
            for k, earlier in enumerate(found):
                if weights is not None and earlier is not None:
                    weights = weights + weights[1 + count + k] * (earlier - np.eye(len(weights))[1 + count + k])
            found.append(weights)
        return found
