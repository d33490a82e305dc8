"""Which terms and turns to add to a step model: those that its scores show the most evidence for."""

from functools import cached_property

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.emulator.steps import lanes
from sre_core.emulator.steps.draft import Draft
from sre_core.emulator.steps.form import batches
from sre_core.emulator.steps.part import Kind
from sre_core.emulator.steps.terms import evaluate, is_plain, plain
from sre_core.regression.coefficients import PARAMETER

_KNOTS, _FEW_KNOTS = (0.03, 0.15, 0.35, 0.5, 0.65, 0.85, 0.97), (0.15, 0.55, 0.85)
"""Quantiles of a feature that is in use, and of any other. The outer ones let its tails differ from its middle."""
_TURNS, _SHARPNESS = np.linspace(0.05, 0.95, 8), (1.0, 4.0)
_MOST_TURNS, _MOST = 4, 48
"""Turns, and coefficients in all, of one channel."""
_PER_SWEEP, _BESIDE = 3, 0.25
"""New terms are judged one by one, so more at once would repeat each other, and a far weaker one may echo the best."""
_EVIDENCE = 5.0
"""The nats that a new term must gain: about the log of the number of candidates."""
_MULTIPLIED = 8
"""Single terms whose products are candidates: 36 of them."""
_CELLS, _SAMPLE = 24_000, 2000
"""Steps of a channel on which candidates are judged, and on which their knots are set."""
_TIME = 1
"""The feature."""


def grown(draft: Draft, tried: set[tuple[float, ...]]) -> tuple[Draft, float]:
    """With the best few candidates, and the nats that the best should gain.

    They are added to `tried`. Those that are in it, and have been pruned since, are not tried again.
    """
    scans = [_Scan(draft, c, tried) for c, part in enumerate(draft.form.parts) if len(part.kinds) < _MOST]
    found, total = draft, 0.0
    for scan in scans:
        gained = scan.gains()
        most, before = max(float(one.max()) for one in gained.values()), found
        for kind, own in gained.items():
            for best in scan.pick(kind, own, max(_EVIDENCE, _BESIDE * most)):
                tried.add(scan.key(kind, best))
                is_term = best < len(scan.terms)
                found = found.added(scan.channel, kind, scan.terms[[best]]) if is_term else scan.turned(found, best)
        total += (found is not before) * most * draft.examples.times.size / scan.window[1].size
    return found, total


class _Scan:
    """One channel's candidates: terms, and then for the mean, turns."""

    def __init__(self, draft: Draft, channel: int, tried: set[tuple[float, ...]]) -> None:
        self.draft, self.channel, self.part, self.tried = draft, channel, draft.form.parts[channel], tried
        self.features, self.beta = draft.features[channel], draft.beta[:, draft.form.spans[channel]]
        n, steps = draft.examples.times.shape
        # Each run lends one stretch of steps.
        width = min(steps, max(_CELLS // n, 20))
        starts = (np.arange(n) * 0.618 % 1 * (steps + 1 - width)).astype(int)
        self.window = np.arange(n)[:, None], starts[:, None] + np.arange(width)
        rows, columns = np.nonzero(draft.examples.cells[channel].counted * draft.examples.near[:, None])
        picks = np.random.default_rng(0).permutation(len(rows))[:_SAMPLE]
        self.sample = rows[picks], columns[picks]

    @cached_property
    def terms(self) -> Array:
        """Each feature, its hinges, and products of the terms in use. Hinges open outwards, away from most steps."""
        present, ordered = (
            self.part.terms[: self.part.rows[Kind.HEIGHT].stop],
            np.sort(self.features[self.sample], axis=0),
        )
        used, found = set(present[:, :, 0].ravel().tolist()), [(0.0, 0.0, 0.0)]
        for index in np.flatnonzero(ordered[-1] > ordered[0]).tolist():
            levels = np.array(_KNOTS if index in used else _FEW_KNOTS)
            knots = np.unique(ordered[(levels * len(ordered)).astype(int), index])
            found.append((index, 0.0, 0.0))
            if len(knots) > 2:
                # Neighbouring hinges overlap, and so add up to a smooth curve.
                widths = 0.7 * np.gradient(knots) * np.where(knots > knots[len(knots) // 2], 1, -1)
                found += [(index, knot, width) for knot, width in zip(knots, widths, strict=True)]
        single, factors = np.array(found), present[(present[:, 1, 0] == 0) & (present[:, 0, 0] > 0), 0]
        factors = np.reshape(list(dict.fromkeys(map(tuple, factors.tolist()))), (-1, 3))[:_MULTIPLIED]
        products = np.stack([factors[which] for which in np.triu_indices(len(factors))], axis=1)
        return np.r_[np.stack([single, np.zeros_like(single)], axis=1), products]

    @cached_property
    def lags(self) -> tuple[Array, Array]:
        """The mean's plain terms in the past, and their sum (n, steps)."""
        terms, past = self.part.terms[self.part.rows[Kind.MEAN]], self.draft.examples.features[self.channel].shape[2]
        rows = np.flatnonzero(is_plain(terms) & (terms[:, 0, 0] > _TIME) & (terms[:, 0, 0] < past))
        return rows, (self.draft.values[self.channel][:, :, rows] @ self.beta[:, rows])[:, :, 0]

    @cached_property
    def sources(self) -> Array:
        """The features, but in place of the constant the index, or what a new one would be, with an sd of 1."""
        (rows, total), found = self.lags, self.features.copy()
        found[:, :, 0] = total / spread(total[self.sample]) * (len(rows) > 1)
        if self.part.count(Kind.INDEX):
            found[:, :, 0] = self.part.total(Kind.INDEX, self.draft.values[self.channel], self.beta)[:, :, 0]
        return found

    @cached_property
    def turns(self) -> Array:
        """Rows of (source, knot, sharpness). The sources are the index, the time, and the mean's first features."""
        found, features = [], self.part.terms[self.part.rows[Kind.MEAN], 0, 0].astype(int)[:6]
        for source in np.unique([_TIME, *features]).tolist() * (self.part.count(Kind.HEIGHT) < _MOST_TURNS):
            if np.ptp(sample := self.sources[(*self.sample, source)]):
                knots = np.unique(np.quantile(sample, _TURNS))
                found += [(source, knot, sharpness / sample.std()) for knot in knots for sharpness in _SHARPNESS]
        return np.reshape(found, (-1, 3)).astype(np.float32)

    def gains(self) -> dict[Kind, Array]:
        draft, window, (source, knot, sharpness) = self.draft, self.window, self.turns.T
        kinds = [Kind.MEAN, Kind.SIZE] + [Kind.ATOM] * bool(self.part.count(Kind.ATOM))
        known = draft.scores[:, :, np.r_[draft.form.spans[self.channel], draft.form.spans[-1]]][window]
        known = np.concatenate([known, np.ones_like(known[:, :, :1])], axis=2)
        pulls, sources = [draft.pulls(self.channel, kind)[window][:, :, None] for kind in kinds], self.sources[window]
        features, memory = self.features[window], [one.astype(np.float32) for one in self.part.memory(self.beta)]
        counted = draft.examples.cells[self.channel].counted[window].astype(np.float32)
        sums: list[list[tuple[Array, Array]]] = [[] for _ in kinds]
        for rows in batches(len(known), known.shape[1] * len(self.terms) // 4):
            values, x = (
                evaluate(self.terms, features[rows]),
                (sources[rows].take(source.astype(int), 2) - knot) * sharpness,
            )
            means = np.concatenate([values, x / np.sqrt(1 + x * x)], axis=2)
            if self.part.count(Kind.ECHO, Kind.SECOND):
                means = lanes.innovations(
                    means, counted[rows], *(one[rows].repeat(means.shape[2], 1) for one in memory)
                )
            for k, pull in enumerate(pulls):
                scores = (values if k else means) * pull[rows]
                sums[k].append((scores.mT @ known[rows], np.einsum("ntc,ntc->nc", scores, scores)))
        psi = draft.examples.dictionary.linear
        totals = (map(np.concatenate, zip(*parts, strict=True)) for parts in sums)
        found = {
            kind: gains(known, *own, psi=psi, shares=draft.shares) for kind, own in zip(kinds, totals, strict=True)
        }
        return {
            kind: own * [self.key(kind, k) not in self.tried for k in range(len(own))] for kind, own in found.items()
        }

    def key(self, kind: Kind, candidate: int) -> tuple[float, ...]:
        return self.channel, kind, *self._names[candidate]

    @cached_property
    def _names(self) -> list[list[float]]:
        """Each candidate's features and rough knots, and for a turn how many there are already."""
        turns = np.c_[self.turns[:, 0], np.full(len(self.turns), self.part.count(Kind.HEIGHT))]
        return [*self.terms[:, :, :2].reshape(-1, 4).round(1).tolist(), *turns.tolist()]

    def pick(self, kind: Kind, gained: Array, least: float) -> list[int]:
        """The best few, each on another feature. If it is close, a plain feature goes before a hinge or product."""
        terms, turns, simple = self.terms, self.turns[: len(gained) - len(self.terms)], is_plain(self.terms)
        # There are more of those, so the best one gains more by chance. A turn has yet to move to where it is best.
        gained = np.r_[np.where(simple, 1, 0.9), np.where(turns[:, 0] == 0, 1.3, 1.1)] * gained
        gained -= np.r_[1.5 * ~simple, np.full(len(turns), 8)]
        gained[: len(terms)][(terms[:, None] == self.part.terms[self.part.rows[kind]]).all(axis=(2, 3)).any(axis=1)] = 0
        picked: dict[float, int] = {}
        for best in np.argsort(-gained).tolist():
            if not gained[best] >= least or len(picked) == _PER_SWEEP:
                break
            if best < len(terms):
                picked.setdefault(terms[best, 0, 0], best)
            elif not picked:  # A turn bears on several features at once, so it comes alone.
                return [best]
        return list(picked.values())

    def turned(self, draft: Draft, candidate: int) -> Draft:
        """The first turn on the past starts an index, which may then come to mix its source with the other lags."""
        (source, knot, sharpness), (rows, total), c = self.turns[candidate - len(self.terms)], self.lags, self.channel
        terms, weights = self.part.terms[rows], self.draft.coefficients.weights[self.draft.form.spans[c]][rows]
        if not self.part.count(Kind.INDEX) and (not source or source in terms[:, 0, 0]):
            alone = np.outer(terms[:, 0, 0] == source, np.eye(1, weights.shape[1]))
            draft = draft.added(c, Kind.INDEX, terms, weights=alone if source else weights / spread(total[self.sample]))
            source = 0
        draft = draft.added(c, Kind.HEIGHT, plain(int(source)))
        return draft.added(c, Kind.KNOT, None, knot).added(c, Kind.SHARPNESS, None, np.log(sharpness))


def gains(known: Array, cross: Array, own: Array, *, psi: Array, shares: Array) -> Array:
    """The log evidence that each candidate would gain, with a coefficient that is a sum of some of these functions.

    `known` are the present scores and then 1, (n, steps, f + 1). `cross` are their products with the candidates'
    scores, (n, candidates, f + 1), and `own` those scores' squares. What the present ones explain is taken out.
    """
    moments, cross = (known.mT @ known).astype(float), cross.astype(float)
    total = np.tensordot(shares, moments, 1)[:-1, :-1]
    total += np.diag(1e-5 * np.diagonal(total) + 1e-9)
    slopes = np.linalg.solve(total, np.tensordot(shares, cross, 1)[:, :-1].T).T
    explained = slopes @ moments[:, :-1]
    pull = (cross[:, :, -1] - explained[:, :, -1]).T * shares
    explained -= 2 * cross
    # The excess over 1 is the rounding of single precision.
    left = (1.0001 * own + np.einsum("ncf,cf->nc", explained[:, :, :-1], slopes)).T.clip(1e-12) * shares + 1e-15
    varies, weight = np.arange(psi.shape[1]) > 0, left.sum(axis=1, keepdims=True)
    centre = left @ psi / weight * varies
    pull, curvature = pull @ psi - centre * pull.sum(axis=1, keepdims=True), left @ psi**2 - centre**2 * weight
    square = np.maximum(pull**2 / curvature.clip(1e-12), 1)
    return ((square - 1 - np.log(square)) / 2 - PARAMETER * varies).clip(0).sum(axis=1)
