"""The groups' terms: their heads, weighed and tempered on held-out runs as a single series' are.

A held-out run is given the gaps of the group that it was made for. The fit's own error does not average out over the
groups, so it is carried as a shift of z that they all share.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from sre_core.arrays import Array, finite, squared_distances
from sre_core.estimators.grouped.data import Examples, Groups, Sheet
from sre_core.estimators.grouped.deviance import deviances, excess
from sre_core.estimators.grouped.emulated import SLIGHT, Emulated
from sre_core.estimators.grouped.stepped import Stepped
from sre_core.estimators.heads.base import MARGIN
from sre_core.estimators.heads.noise import is_negligible
from sre_core.estimators.held_out import HeldOut
from sre_core.estimators.pool.contests import contests_of, held_out_of, lines_through, weighed
from sre_core.estimators.pool.threads import side_by_side
from sre_core.estimators.pool.weighing import without_freaks
from sre_core.estimators.temperature import Temperature
from sre_core.estimators.training import FOLDS
from sre_core.estimators.validity import EventProbability
from sre_core.priors.gaussian import Gaussian

_HELD, _HELD_EXACT = 200, 100
"""Runs that are tried. An exact likelihood is only checked on them."""
_WALL = 200.0
"""In nats for each squared sd beyond the runs."""
_NUDGE = 0.05
"""In sds of the runs, for a slope."""
_NEAREST = 6
_LEVERAGE = 3.0
"""A fit at one place rests on about a third of the region's runs."""


class Head(Protocol):
    def scorer(self, group: int, sheet: Sheet) -> Callable[[Array], Array]:
        """From `Groups.points` (m, ·) to a series' log likelihood, with that group's inputs."""


@dataclass(frozen=True)
class Terms:
    groups: Groups
    examples: Examples
    heads: Sequence[Head]
    """The first is an `Emulated`: under declared noise if the likelihood is exact, and else of the data."""
    weights: Array
    """(groups, heads)."""
    error: float | None = None
    """If the likelihood is exact but for the emulator: the variance of a group's log likelihood."""
    held_out: HeldOut | None = None
    held: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    """Its runs, among the examples."""
    folds: Sequence[Sequence[Head]] = ()
    """The heads without each fold."""
    shift: Array = field(default_factory=lambda: np.empty((0, 0)))
    """(k, d): from k standard normals to the error in z."""

    @property
    def emulated(self) -> Emulated:
        assert isinstance(self.heads[0], Emulated)
        return self.heads[0]

    @property
    def accuracy(self) -> float:
        """It rises from 0 to 1 as an exact likelihood's error becomes slight."""
        return 0.0 if self.error is None else SLIGHT / (SLIGHT + self.error)

    @property
    def has_steps(self) -> bool:
        return any(isinstance(head, Stepped) and w.any() for head, w in zip(self.heads, self.weights.T, strict=True))

    @cached_property
    def frame(self) -> Gaussian:
        """Of the region's runs."""
        return Gaussian.of(self.examples.z[self.examples.near & self.examples.valid])

    def reach(self, points: Array) -> Array:
        """How far out these lie, where the runs end at 1."""
        frame, sees, radius = self._edge
        return np.linalg.norm(frame.whiten(points[..., sees]), axis=-1) / radius

    def shifted(self, z: Array, extra: Array) -> Array:
        return z + (extra[:, : len(self.shift)] @ self.shift)[:, None] if len(self.shift) else z

    def __call__(self, z: Array, extra: Array, some: Array | None = None) -> Array:
        """`GroupTerms`, of all groups or of `some`."""
        points, some = self.groups.points(self.shifted(z, extra)), np.arange(len(self.groups)) if some is None else some
        logs = np.zeros(z.shape[:2])
        for k, group in enumerate(some.tolist()):
            for weight, score in self._scorers(group):
                logs[:, k] += weight * score(points[:, k])
        return finite(logs) + self.beside(points, some)

    def beside(self, points: Array, some: Array) -> Array:
        """The log chance of a valid run, and a wall where the runs end."""
        found = -_WALL * (self._edge[2] * (self.reach(points) - 1).clip(0)) ** 2
        if self._validity:
            features = np.broadcast_to(self.groups.features[some], (*points.shape[:2], self.groups.features.shape[1]))
            inputs = np.concatenate([points[..., self.groups.columns], features], axis=2)
            found += self._validity.log(inputs.reshape(found.size, -1)).reshape(found.shape)
        return found

    def _scorers(self, group: int) -> list[tuple[float, Callable[[Array], Array]]]:
        if group not in self._bound:
            pairs = zip(self.weights[group], self.heads, strict=True)
            self._bound[group] = [(w, head.scorer(group, self.groups.sheets[group])) for w, head in pairs if w]
        return self._bound[group]

    @cached_property
    def _bound(self) -> dict[int, list[tuple[float, Callable[[Array], Array]]]]:
        return {}

    @cached_property
    def _edge(self) -> tuple[Gaussian, Array, float]:
        """A likelihood that is exact has no edge in the measurement's parameters."""
        sees = np.arange(len(self.groups.prior)) if self.error is None else self.groups.columns
        points = self.groups.points(self.examples.z[self.examples.near & self.examples.valid])[:, sees]
        frame = Gaussian.of(points)
        return frame, sees, MARGIN * float(frame.radius(points).max())

    @cached_property
    def _validity(self) -> EventProbability | None:
        if (runs := self.examples.take(self.examples.near)).valid.all():
            return None
        return EventProbability.of(np.c_[self.groups.points(runs.z)[:, self.groups.columns], runs.features], runs.valid)


def fit(groups: Groups, examples: Examples, judged: bool = True) -> Terms:
    """An exact likelihood is tried on held-out runs only if it is to be `judged`."""
    declared = [Emulated.of(groups, examples, True)] if groups.is_declared else []
    values = int(np.median([len(sheet.cells) for sheet in groups.sheets]))
    if declared and (examples.is_deterministic or is_negligible(declared[0].error, values, len(groups.columns))):
        found = Terms(groups, examples, declared, np.ones((len(groups), 1)), declared[0].error)
        return judge(found) if judged else found
    held, folds = _folds(examples, _HELD)

    def learnt(kind: str) -> Sequence[Head]:
        if kind == "steps":
            return Stepped.of(groups, examples, folds)
        head = declared[0] if kind == "declared" else Emulated.of(groups, examples, False)
        return [head, *map(head.without, folds)]

    heads, *without = zip(
        *filter(None, side_by_side(learnt, ["data", "steps", *["declared"] * len(declared)])), strict=True
    )
    others, along, slopes, lines = _tried(groups, examples, without, folds)
    contests = without_freaks(contests_of(others, along, lines[2]))
    weights, logits = weighed(contests, np.cumsum([0, *map(len, folds)]))
    held_out = held_out_of(
        examples.z[held], logits, lines[0], contests, np.repeat(np.arange(FOLDS), [*map(len, folds)])
    )
    found = Terms(groups, examples, heads, np.tile(weights, (len(groups), 1)), None, held_out, held, without)
    if not weights.any():
        return found
    found = replace(found, weights=found.weights * _powers(found)[:, None])
    found = replace(found, weights=found.weights / _excess(found)[:, None])
    return replace(found, shift=_shift(found, np.einsum("ih,hid->id", found.weights[examples.groups[held]], slopes)))


def judge(terms: Terms) -> Terms:
    """An exact likelihood, with its `held_out`."""
    examples, (held, folds) = terms.examples, _folds(terms.examples, _HELD_EXACT)
    others, along, _, lines = _tried(terms.groups, examples, [[terms.emulated.without(one)] for one in folds], folds)
    contests, own = contests_of(others, along, lines[2]), np.repeat(np.arange(FOLDS), [*map(len, folds)])
    held_out = held_out_of(examples.z[held], [one.scores[0] for one in contests], lines[0], contests, own)
    return replace(terms, held_out=held_out, held=held)


def _folds(examples: Examples, most: int) -> tuple[Array, list[Array]]:
    held = np.flatnonzero(examples.near & examples.valid)[:most]
    return held, np.array_split(held, FOLDS)


def _tried(
    groups: Groups, examples: Examples, heads: Sequence[Sequence[Head]], folds: Sequence[Array]
) -> tuple[Array, Array, Array, tuple[Array, Array, Array]]:
    """Each head's score of each held-out run: at the others' z, along lines through its own, and its slopes there."""
    z = examples.z[np.concatenate(folds)]
    lines, (n, d) = lines_through(z, np.arange(len(z))), z.shape
    steps = _NUDGE * z.std(axis=0)
    own = groups.points(
        np.concatenate([lines[1].reshape(n, -1, d), z[:, None] + np.r_[np.diag(steps), -np.diag(steps)]], 1)
    )
    rivals, places, found = groups.points(z), iter(own), []
    for versions, rows in zip(heads, folds, strict=True):
        for row, g in zip(rows, examples.groups[rows], strict=True):
            sheet, points = groups.sheets[g].like(examples.data[row]), np.r_[rivals, next(places)]
            found.append([head.scorer(g, sheet)(points) for head in versions])
    others, along, up, down = np.split(finite(np.swapaxes(found, 0, 1)), [n, -2 * d, -d], axis=2)
    return others, along.reshape(-1, *lines[1].shape[:-1]), (up - down) / (2 * steps), lines


def _powers(terms: Terms) -> Array:
    """Each group's, from the held-out runs that are like it in their posteriors and in their inputs."""
    held_out, groups = terms.held_out, terms.groups
    assert held_out and held_out.lines
    temperature = Temperature.of(terms.examples.is_aimed)
    logs = terms(np.repeat(held_out.z[:, None], len(groups), axis=1), np.empty((len(held_out.z), 0))).T
    weights = temperature.nearness(held_out, logs) * (np.exp(-_apart(terms) / 2) + 1e-3)
    weights /= weights.sum(axis=1, keepdims=True)
    divisor = temperature.divisor(held_out, held_out.lines, weights.mean(axis=0), 1)
    return temperature.powers(held_out, held_out.lines, weights) / divisor


def _excess(terms: Terms) -> Array:
    """Each group's, by the held-out runs with inputs like its own, or by the few nearest if they tell worse."""
    groups, examples, frame, scorers = terms.groups, terms.examples, terms.frame, []
    for heads, rows in zip(terms.folds, np.array_split(terms.held, FOLDS), strict=True):
        for g, data in zip(examples.groups[rows], examples.data[rows], strict=True):
            pairs = zip(terms.weights[g], heads, strict=True)
            scorers.append([(w, head.scorer(g, groups.sheets[g].like(data))) for w, head in pairs if w])

    def logs(z: Array) -> Array:
        found = [sum(w * score(x) for w, score in own) for own, x in zip(scorers, groups.points(z), strict=True)]
        return finite(np.array(found)) - (frame.whiten(z) ** 2).sum(axis=-1) / 2

    if not len(axes := np.diag(examples.z[terms.held].std(axis=0))[~np.array(groups.prior.discrete)]):
        return np.ones(len(groups))
    found, apart = deviances(logs, examples.z[terms.held], axes), _apart(terms)
    nearest = apart <= np.sort(apart, axis=1)[:, [min(_NEAREST, len(found)) - 1]]
    return np.maximum(*(excess(found, weights, len(axes)) for weights in (np.exp(-apart / 2), 1.0 * nearest)))


def _apart(terms: Terms) -> Array:
    """(groups, held-out runs): the mean squared difference of their features."""
    features = terms.groups.features
    return (squared_distances(features, terms.examples.features[terms.held]) / max(features.shape[1], 1)).round(9)


def _shift(terms: Terms, slopes: Array) -> Array:
    """A root of its covariance: the variance of an estimate from so many runs, and the square of their mean error."""
    smooth, n = ~np.array(terms.groups.prior.discrete), (terms.examples.near & terms.examples.valid).sum()
    sizes = np.linalg.norm(slopes[:, smooth] / (slopes[:, smooth].std(axis=0) + 1e-300), axis=1)
    slopes = slopes[:, smooth] * np.minimum(1, np.quantile(sizes, 0.95) / (sizes + 1e-300))[:, None]
    single = np.linalg.inv(slopes.T @ slopes / len(slopes) + np.eye(smooth.sum()))
    bias = single @ slopes.mean(axis=0)
    found = np.zeros((smooth.sum(), len(smooth)))
    found[:, smooth] = np.linalg.cholesky(_LEVERAGE / n * single + np.outer(bias, bias)).T
    return found
