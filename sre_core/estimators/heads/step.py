"""A likelihood for each step given the past, learnt from every step of every run.

    log p(x | z) = Σ_c Σ_t log p(x[t, c] | what `history` recalls before it, z)

It sees what kernel features blur: nonlinear dynamics, noise that changes over time, and every point of a long series.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.steps import fitting
from sre_core.emulator.steps.draft import Examples, with_courses
from sre_core.emulator.steps.form import Form
from sre_core.emulator.steps.history import History, partners
from sre_core.emulator.steps.scale import Cells, Scale
from sre_core.estimators.heads.base import EveryRun, Fitted, Scores, Seen, fitted
from sre_core.estimators.space import curves
from sre_core.files.codec import stored
from sre_core.regression.coefficients import Dictionary
from sre_core.regression.functions import Curves, Functions
from sre_core.series.layout import Layout

_SCORED, _STRETCH = 3_000, 50
"""Steps of a series to score, over all channels; and how many follow each other, if some are left out."""
_CELLS, _FEWEST_RUNS = 200_000, 20
"""Values on which scales and partners are chosen, from at least so many runs."""
_ENOUGH_STEPS, _ENOUGH_RUNS = 100_000, 200
"""So many steps fix a few coefficients well enough, if they come from enough runs to show how those vary with z."""
_TOGETHER = 4
"""The most channels that share hidden states. The cost is the square of their number."""


@stored("step reader")
@dataclass(frozen=True)
class Reader:
    """One channel's values and features, at the times that its group scores."""

    history: History
    times: Array
    counted: Array
    """At which of them it has a value that differs between runs."""
    limits: Array | None = None
    """(2, features): the range that was seen. Beyond it, products and hinges would run wild."""

    def __call__(self, series: Array, scored: Array | None = None) -> tuple[Cells, Array]:
        """A few runs at a time, to need little memory."""
        history, size = self.history, max(1, _CELLS // 10 // series.shape[1])
        steps = (history.mask[:, 0].cumsum() - 1).clip(0)[self.times]
        features = np.concatenate([history(series[i : i + size])[:, steps] for i in range(0, len(series), size)])
        cells = history.scales[0].cells(series[:, np.flatnonzero(history.mask[:, 0])[steps], history.channels[0]])
        features = features if self.limits is None else features.clip(*self.limits)
        counted = self.counted if scored is None else self.counted & scored[:, self.times, history.channels[0]]
        return cells._replace(counted=cells.counted * counted), features


@stored("channels' steps")
@dataclass(frozen=True)
class Steps:
    readers: tuple[Reader, ...]
    form: Form
    weights: Array
    courses: tuple[Array, ...]

    def prepare(self, series: Array, scored: Array | None = None) -> tuple[list[Cells], list[Array]]:
        cells, features = zip(*(read(series, scored) for read in self.readers), strict=True)
        times, parts = np.arange(len(self.readers[0].times)), zip(self.form.parts, features, self.courses, strict=True)
        return list(cells), [part.values(with_courses(own, paths, times)) for part, own, paths in parts]


@stored("stepwise head")
@dataclass(frozen=True)
class Stepwise:
    """Its score is the log density of the values in their own unit, so that it can be compared between models."""

    functions: Functions
    groups: tuple[Steps, ...]

    def bind(self, seen: Seen) -> Scores:
        score = self.given(seen.series)
        return lambda z, rows=slice(None): score(seen.space.coordinates(z), rows)[None]

    def given(self, series: Array, scored: Array | None = None) -> Callable[[Array, slice], Array]:
        """From coordinates (m, d) and some rows of the series to (g, m). `scored` may leave some of their cells out."""
        prepared = [(group, *group.prepare(series, scored)) for group in self.groups]
        offsets = sum(
            (one.offset * one.counted).sum(axis=1, keepdims=True) for _, cells, _ in prepared for one in cells
        )

        def score(c: Array, rows: slice) -> Array:
            psi, total = self.functions(c).T, np.asarray(offsets)[rows]
            for group, cells, values in prepared:
                some = [one.take(rows) for one in cells], [one[rows] for one in values]
                total = total + group.form.log_likelihoods(*some, (group.weights @ psi)[None])
            return total

        return score

    def against(self, seen: Seen, draws: Array) -> Array:
        """The draw that suits the data best, so that the posterior's width is not held against them."""
        return self.surprises(seen, draws[[self.bind(seen)(draws)[0].sum(axis=0).argmax()]])

    def surprises(self, seen: Seen, z: Array) -> Array:
        found = np.zeros(seen.series.shape)
        psi = self.functions(seen.space.coordinates(np.broadcast_to(z, (len(found), z.shape[1]))))
        for group in self.groups:
            each = group.form.surprises(*group.prepare(seen.series), (psi @ group.weights.T)[:, :, None])
            for reader, own in zip(group.readers, each, strict=True):
                found[:, reader.times, reader.history.channels[0]] = own
        return found


def learn(runs: EveryRun) -> list[Fitted]:
    n = enough(int(runs.layout.mask.sum()))
    c, own = runs.space.coordinates(runs.z[:n]), curves(runs.space.prior)
    heads = learn_steps(runs.series[:n], runs.layout, c, own, runs.near[:n], runs.used[:, :n])
    return [fitted(heads)] if heads else []


def enough(values: int) -> int:
    """How many runs to learn from, if each has so many."""
    return max(_ENOUGH_RUNS, _ENOUGH_STEPS // min(_SCORED, values))


def learn_steps(
    series: Array, layout: Layout, c: Array, own: Curves, near: Array, used: Array, scored: Array | None = None
) -> list[Stepwise]:
    """A head for each row of `used`, or none. `scored` (n, T, C) marks the cells to learn, if not all are."""
    typical = series[np.flatnonzero(near)[: max(_FEWEST_RUNS, _CELLS // layout.mask.size)]]
    functions = Functions.of(c, near, own)
    dictionary, models = Dictionary(functions(c), functions.owners, functions.costs), []
    for readers in _groups(typical, layout, layout.mask if scored is None else scored.max(axis=0)):
        cells, features = zip(*(read(series, scored) for read in readers), strict=True)
        examples = Examples(cells, features, dictionary, near, np.tile(np.arange(len(readers[0].times)), (len(c), 1)))
        draft = fitting.fit(examples, [one.history.usual for one in readers])
        limits = (np.array([x.min(axis=(0, 1)), x.max(axis=(0, 1))]) for x in features)
        limited = tuple(replace(reader, limits=ends) for reader, ends in zip(readers, limits, strict=True))
        models.append([Steps(limited, draft.form, *fitting.without(draft, rows)) for rows in used])
    return [Stepwise(functions, one) for one in zip(*models, strict=True)]


def _groups(series: Array, layout: Layout, scored: Array) -> list[list[Reader]]:
    """A few channels that are observed at most of the times go together, and any other goes alone."""
    scales = [Scale.of(series[:, seen, c]) for c, seen in enumerate(layout.mask.T)]
    helpers = partners(np.stack([scale(series[:, :, c]) for c, scale in enumerate(scales)], axis=2))
    # A step that is the same in every run, such as a fixed start, has no noise to fit, and says nothing.
    counted = scored & (np.ptp(series, axis=0) > 0)
    dense = np.flatnonzero(2 * counted.sum(axis=0) > counted.any(axis=1).sum()).tolist()
    groups = [dense] if 0 < len(dense) <= _TOGETHER else []
    groups += [[c] for c in np.flatnonzero(counted.any(axis=0)).tolist() if not any(c in one for one in groups)]
    found = []
    for group in groups:
        times = _some(np.flatnonzero(counted[:, group].any(axis=1)), _SCORED / layout.mask.sum())
        histories = (History.of(series, layout, helpers[c], scales) for c in group)
        found.append([Reader(history, times, counted[times, c]) for c, history in zip(group, histories, strict=True)])
    return found


def _some(steps: Array, share: float) -> Array:
    """About this share of them, in stretches that are evenly spread."""
    if share >= 1:
        return steps
    count = max(1, int(share * len(steps)))
    parts = np.array_split(steps, -(-count // _STRETCH))
    return np.concatenate([part[: -(-count // len(parts))] for part in parts])
