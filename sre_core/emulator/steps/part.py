"""One channel's part of the step model: its mean, the size of its noise, and the noise's law."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.special import expit

from sre_core.arrays import Array
from sre_core.emulator.steps import lanes
from sre_core.emulator.steps.scale import Cells
from sre_core.emulator.steps.terms import evaluate


class Kind(IntEnum):
    """What a coefficient does. Stored estimators hold these numbers."""

    # Each multiplies a term.
    MEAN = 0
    INDEX = 1
    SIZE = 2
    ATOM = 3
    # A turn. Its source is its term, or if that is the constant, the index.
    HEIGHT = 4
    KNOT = 5
    SHARPNESS = 6
    # `lanes.innovations`, `lanes.add_level` and `lanes.add_unrest`.
    ECHO = 7
    FIRST = 8
    SECOND = 9
    SLOPE = 10
    BEND = 11
    STEP = 12
    POWER = 13
    CALM = 14
    RATE = 15
    # The noise's shape, and how a jump differs from other steps.
    TAIL = 16
    SKEW = 17
    JUMP = 18
    WILDNESS = 19
    RARITY = 20
    # What the channel takes from each hidden state, from the hidden level, and from all the channels' unrest.
    SHIFT = 21
    SPREAD = 22
    LOADING = 23
    SWAY = 24
    # What the channels share.
    ODDS = 25
    LEAVING = 26
    INERTIA = 27
    DOUBT = 28
    PACE = 29


@dataclass(frozen=True)
class Part:
    """Coefficients in the order of their kinds; one that is absent is 0. β is (series, coefficients, lanes)."""

    kinds: Array
    terms: Array

    @cached_property
    def rows(self) -> list[slice]:
        """Of each kind."""
        ends = np.searchsorted(self.kinds, np.arange(len(Kind) + 1)).tolist()
        return [slice(ends[kind], ends[kind + 1]) for kind in Kind]

    def count(self, kind: Kind, last: Kind | None = None) -> int:
        return int(self.rows[last or kind].stop - self.rows[kind].start)

    def one(self, kind: Kind, beta: Array) -> Array:
        """The first of a kind, (series, lanes)."""
        return beta[:, self.rows[kind].start].copy() if self.count(kind) else np.zeros(beta.shape[::2])

    def each(self, kind: Kind, beta: Array) -> Array:
        return beta[:, self.rows[kind]].swapaxes(0, 1).copy()

    def total(self, kind: Kind, values: Array, beta: Array) -> Array:
        """Σ β·term, (series, steps, lanes)."""
        return values[:, :, self.rows[kind]] @ beta[:, self.rows[kind]]

    def values(self, features: Array) -> Array:
        """Of the terms, for the kinds that have any."""
        return evaluate(self.terms[: self.rows[Kind.HEIGHT].stop], features).astype(float)

    def mean(self, values: Array, beta: Array) -> Array:
        mean, turns = self.total(Kind.MEAN, values, beta), self.count(Kind.HEIGHT)
        index = self.total(Kind.INDEX, values, beta) if turns else mean
        for row in range(self.rows[Kind.HEIGHT].start, self.rows[Kind.HEIGHT].stop):
            source = np.repeat(values[:, :, row, None], mean.shape[2], axis=2) if self.terms[row, 0, 0] else index
            height, knot, sharpness = (beta[:, row + k * turns].copy() for k in range(3))
            lanes.add_turn(mean, source, height, knot, np.exp(sharpness.clip(-5, 5)))
        return mean

    def memory(self, beta: Array) -> tuple[Array, Array, Array]:
        """The arguments of `lanes.innovations`. By way of partial correlations, so that e never grows without bound."""
        first, second = (np.tanh(self.one(kind, beta)) for kind in (Kind.FIRST, Kind.SECOND))
        return self.one(Kind.ECHO, beta), first * (1 + second), second

    def shocks(self, y: Array, counted: Array, values: Array, beta: Array) -> tuple[Array, Array]:
        """e and log σ, each (series, steps, lanes), as far as this channel's own past tells."""
        e, sizes = y[:, :, None] - self.mean(values, beta), self.total(Kind.SIZE, values, beta)
        if self.count(Kind.ECHO, Kind.SECOND):
            e = lanes.innovations(e, counted, *self.memory(beta))
        if self.count(Kind.SLOPE, Kind.STEP):
            lanes.add_level(sizes, y, e, *(self.one(kind, beta) for kind in (Kind.SLOPE, Kind.BEND, Kind.STEP)))
        if self.count(Kind.POWER):
            calm = np.exp(2 * (self.one(Kind.CALM, beta) + self.one(Kind.SIZE, beta)).clip(-11, 9))
            lanes.add_unrest(sizes, e, counted, self.one(Kind.POWER, beta), calm, expit(self.one(Kind.RATE, beta)))
        return e, sizes

    def laws(self, sizes: Array, beta: Array) -> list[list[tuple[Array, tuple[Array, ...]]]]:
        """For each hidden state, the share and the arguments of `lanes.add_densities`, of plain steps and of jumps."""
        kappa, skew = 0.6 * expit(self.one(Kind.TAIL, beta).clip(-6, 6)), self.one(Kind.SKEW, beta)
        jump, wildness, rarity = (self.one(kind, beta) for kind in (Kind.JUMP, Kind.WILDNESS, Kind.RARITY))
        chance = expit(-rarity.clip(-12, 12))[:, None] * self.count(Kind.JUMP)
        kinds = [(1 - chance, 0 * jump, 0 * jump), (chance, jump, wildness)][: 1 + self.count(Kind.JUMP)]
        return [
            [
                (share, (lanes.precisions(sizes, spread + more), shift + moved, kappa, skew))
                for share, moved, more in kinds
            ]
            for shift, spread in zip(self.each(Kind.SHIFT, beta), self.each(Kind.SPREAD, beta), strict=True)
        ]

    def densities(self, cells: Cells, values: Array, beta: Array, e: Array, sizes: Array) -> Array:
        """In each hidden state, (states, series, steps, lanes); and 1 where a step is not counted."""
        found = np.zeros((self.count(Kind.SHIFT), *e.shape))
        for total, laws in zip(found, self.laws(sizes, beta), strict=True):
            for share, law in laws:
                if cells.edges is None:
                    lanes.add_densities(total, share[:, 0], e, *law)
                else:
                    lanes.add_between(total, share[:, 0], *(lanes.odds_above(e, edge, *law) for edge in cells.edges))
        if self.count(Kind.ATOM):
            found += (cells.at_atom[:, :, None] - found) * self.atom(values, beta)
        found[:, cells.counted == 0] = 1
        return found

    def atom(self, values: Array, beta: Array) -> Array:
        """The chance of the scale's atom, besides what the law gives it."""
        return 1 / (1 + np.exp(-self.total(Kind.ATOM, values, beta).clip(-15, 15)))
