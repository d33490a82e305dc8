"""The law of a few channels' steps y[t], given features u[t] of their past, and coefficients β. In each channel,

    mean[t]  = Σ β·term(u[t]) + Σ turns        A turn is a sigmoid of one feature, or of an index Σ β·term(u[t]).
    e[t]     = y[t] − mean[t] − what the earlier departures foretell, and a hidden level
    log σ[t] = Σ β·term(u[t]) + a function of the predicted value, and of the recent e²
    e[t]     ~ a skewed t, with or without jumps, whose place and size depend on a hidden state

The channels share the hidden level, which Kalman's filter follows, and the hidden state, which is a Markov chain.
The density is integrated over a value's bin, if it has one; and one value may have a chance of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

import numpy as np
from scipy.special import expit, ndtri, softmax

from sre_core.arrays import Array
from sre_core.emulator.steps import lanes
from sre_core.emulator.steps.part import Kind, Part
from sre_core.emulator.steps.scale import Cells
from sre_core.files.codec import stored

_CHUNK = 24_000
"""Values at a time, so that the work stays in the processor's cache."""
_NUDGE = 1e-7
"""Far below the smallest noise, and far above rounding."""
SHARED = 99
"""The channel of the coefficients that belong to all."""


@stored("step form")
@dataclass(frozen=True)
class Form:
    """Which coefficients there are, in the order of their channels and then of their kinds."""

    channels: Array
    kinds: Array
    terms: Array

    @cached_property
    def spans(self) -> list[slice]:
        """Of each channel's coefficients, and then of those that are shared."""
        starts = np.flatnonzero(np.diff(self.channels, prepend=-1)).tolist()
        return [slice(*ends) for ends in pairwise([*starts, len(self.kinds)])]

    @cached_property
    def parts(self) -> list[Part]:
        return [Part(self.kinds[span], self.terms[span]) for span in self.spans[:-1]]

    @cached_property
    def shared(self) -> Part:
        return Part(self.kinds[self.spans[-1]], self.terms[self.spans[-1]])

    def rows(self, kind: Kind, channel: int | None = None) -> Array:
        return np.flatnonzero((self.kinds == kind) & (channel is None or self.channels == channel))

    def log_likelihoods(self, cells: Sequence[Cells], values: Sequence[Array], beta: Array) -> Array:
        """(series, lanes), for β (series or 1, coefficients, lanes)."""
        (n, steps), count = cells[0].y.shape, beta.shape[2]
        total, size, beta = (
            np.empty((n, count)),
            max(64, _CHUNK // steps // 8 * 8),
            np.broadcast_to(beta, (n, *beta.shape[1:])),
        )
        for rows, start in product(batches(n, steps * min(size, count)), range(0, count, size)):
            own = np.ascontiguousarray(beta[rows, :, start : start + size])
            logs = self._logs([one.take(rows) for one in cells], [one[rows] for one in values], own)
            total[rows, start : start + size] = np.ones(steps) @ logs
        return total

    def scores(self, cells: Sequence[Cells], values: Sequence[Array], beta: Array) -> Array:
        """∂ log p / ∂β at each step, (series, steps, coefficients), for one lane."""
        (n, steps), count = cells[0].y.shape, len(self.kinds)
        nudges, found = _NUDGE * np.eye(count, _whole(count)), np.empty((n, steps, count), np.float32)
        for rows in batches(n, steps * nudges.shape[1] // len(cells)):
            logs = self._logs(
                [one.take(rows) for one in cells], [one[rows] for one in values], beta[rows] + nudges, True
            )
            lanes.differences(found[rows], logs, _NUDGE)
        return found

    def _logs(self, cells: Sequence[Cells], values: Sequence[Array], beta: Array, nudged: bool = False) -> Array:
        """(series, steps, lanes). If lane j has only coefficient j `nudged`, a channel can skip the others' lanes."""
        some = [_Lanes(span, beta.shape[2], nudged and len(cells) > 1) for span in self.spans[:-1]]
        shocks, each = self._shocks(cells, values, beta, some), None
        for part, span, own, x, pair, few in zip(self.parts, self.spans, cells, values, shocks, some, strict=False):
            if self._is_coupled:
                found = part.densities(own, x, beta[:, span], *pair)
            else:
                found = few.spread(part.densities(own, x, few.of(beta[:, span]), *pair))
            each = found if each is None else np.multiply(each, found, out=each)
        assert each is not None
        found = lanes.chained(each, *self._chain(beta)) if len(each) > 1 else each[0] + 1e-200
        return np.log(found, out=found)

    @cached_property
    def _is_coupled(self) -> bool:
        return bool(self.shared.count(Kind.INERTIA, Kind.PACE))

    def shocks(self, cells: Sequence[Cells], values: Sequence[Array], beta: Array) -> list[tuple[Array, Array]]:
        """Each channel's e and log σ."""
        return self._shocks(cells, values, beta, [_Lanes(span, beta.shape[2], False) for span in self.spans[:-1]])

    def _shocks(
        self, cells: Sequence[Cells], values: Sequence[Array], beta: Array, some: Sequence["_Lanes"]
    ) -> list[tuple[Array, Array]]:
        parts = list(zip(self.parts, self.spans, strict=False))
        found = [
            part.shocks(own.y, own.counted, x, few.of(beta[:, span]))
            for (part, span), own, x, few in zip(parts, cells, values, some, strict=True)
        ]
        if not self._is_coupled:
            return found
        e, sizes = (
            np.array([few.spread(x) for few, x in zip(some, both, strict=True)]) for both in zip(*found, strict=True)
        )
        counted, shared = np.array([own.counted for own in cells]), beta[:, self.spans[-1]]

        def every(kind: Kind) -> Array:
            return np.array([part.one(kind, beta[:, span]) for part, span in parts])

        if self.shared.count(Kind.INERTIA):
            inertia, doubt = (expit(self.shared.one(kind, shared)) for kind in (Kind.INERTIA, Kind.DOUBT))
            lanes.follow_level(e, sizes, counted, every(Kind.LOADING), inertia, doubt)
        if self.shared.count(Kind.PACE):
            units, pace = np.exp(-every(Kind.SIZE).clip(-11, 9)), expit(self.shared.one(Kind.PACE, shared))
            lanes.add_sway(sizes, e, counted, units, every(Kind.SWAY), pace)
        return list(zip(e, sizes, strict=True))

    def _chain(self, beta: Array) -> tuple[Array, Array]:
        shared = beta[:, self.spans[-1]]
        shares = softmax(self.shared.each(Kind.ODDS, shared).clip(-12, 12), axis=0)
        return shares, expit(self.shared.one(Kind.LEAVING, shared).clip(-12, 12))

    def surprises(self, cells: Sequence[Cells], values: Sequence[Array], beta: Array) -> list[Array]:
        """For each channel and one lane, Φ⁻¹ of each value's place in its law over all hidden states, (series, steps).

        A bin's place is its middle. An atom has none.
        """
        found, states = [], self._chain(beta)[0][:, :, None]
        for part, span, own, (e, sizes) in zip(
            self.parts, self.spans, cells, self.shocks(cells, values, beta), strict=False
        ):
            edges, tails = own.edges or (0 * own.y,), np.zeros((2, *e.shape))
            for state, laws in zip(states, part.laws(sizes, beta[:, span]), strict=True):
                for (share, law), edge in product(laws, edges):
                    odds = lanes.odds_above(e, edge, *law)
                    tails += state * share * np.array([np.ones_like(odds), odds]) / (1 + odds) / len(edges)
            below, above = tails[:, :, :, 0]
            found.append(
                np.where(below < above, 1, -1) * ndtri(np.minimum(below, above)) * own.counted * (1 - own.at_atom)
            )
        return found


class _Lanes:
    """Those that one channel's coefficients are nudged in, and then some that they are not."""

    def __init__(self, span: slice, count: int, is_few: bool) -> None:
        self.span, self.count, self.is_few = span, count, is_few

    def of(self, beta: Array) -> Array:
        size = self.span.stop - self.span.start
        return beta.take(np.r_[self.span, np.full(_whole(size) - size, -1)], axis=2) if self.is_few else beta

    def spread(self, x: Array) -> Array:
        if not self.is_few:
            return x
        found = np.repeat(x[..., -1:], self.count, axis=-1)
        found[..., self.span] = x[..., : self.span.stop - self.span.start]
        return found


def _whole(count: int) -> int:
    """More lanes than so many, in whole vectors."""
    return count // 8 * 8 + 8


def batches(series: int, values: int) -> list[slice]:
    """Of series with so many values each."""
    size = max(1, _CHUNK // values)
    return [slice(start, start + size) for start in range(0, series, size)]
