"""The law of one channel's next value, given the state and the channels that are drawn before it."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from sre_core.arrays import Array, spread
from sre_core.emulator.dynamics.state import Features, places
from sre_core.emulator.steps import fitting
from sre_core.emulator.steps.draft import Examples, with_courses
from sre_core.emulator.steps.form import Form
from sre_core.emulator.steps.history import Usual
from sre_core.emulator.steps.part import Kind
from sre_core.emulator.steps.scale import Scale
from sre_core.files.codec import stored
from sre_core.regression.coefficients import Dictionary

_BLUR = 2e-3
"""Of a channel's spread. One with no noise gets this much, or its fit would never end."""
_TRIED, _CHOSEN_ON = 20, 10_000
"""Runs on which a readout is looked for, and steps on which the first features are chosen."""
_FIRST, _GAIN, _CLOCK = 4, 3.0, 3
"""The most of those, the nats per run that each must gain, and the features that are the constant and the clock."""


@stored("next value")
@dataclass(frozen=True)
class Law:
    features: Features
    scale: Scale
    is_change: bool
    """Whether the scale is of the change since the last value."""
    form: Form
    weights: Array
    courses: Array

    def given(self, values: list[Array], last: Array, step: int, psi: Array) -> "Next":
        """For `state.inputs` that are each (filters, particles), and each filter's ψ."""
        part, beta = self.form.parts[0], (psi @ self.weights.T)[:, self.form.spans[0], None]
        terms = part.values(with_courses(self.features(values), self.courses, np.array([step])))
        e, sizes = part.shocks(blank := np.zeros(last.shape), blank + 1, terms, beta)
        return Next(self, last * self.is_change, terms, beta, -e[:, :, 0], sizes)


class Next(NamedTuple):
    """A `Law` at one step of each particle."""

    law: Law
    origin: Array
    terms: Array
    beta: Array
    mean: Array
    sizes: Array

    def draw(self, rng: np.random.Generator, near: tuple[Array, Array] | None = None) -> tuple[Array, Array | float]:
        """Values, and their log weights. They lean towards a datum that puts them `near` a value, with an sd."""
        part, scale, n, logs = self.law.form.parts[0], self.law.scale, rng.standard_normal(self.mean.shape), 0.0
        (_, (precision, shift, kappa, skew)), *jumps = part.laws(self.sizes, self.beta)[0]
        sd, cosh = 1 / precision[:, :, 0], np.sqrt(1 + skew**2)
        for share, (wild, moved, *_) in jumps:
            jumped = rng.random(n.shape) < share[:, 0]
            sd, shift = np.where(jumped, 1 / wild[:, :, 0], sd), np.where(jumped, moved, shift)
        if near is not None:
            target = scale(near[0] - self.origin)
            kept = 1 / (1 + (sd / (scale(near[0] + near[1] - self.origin, np.inf) - target + 1e-9)) ** 2)
            white = (1 - kept) * (target - self.mean - shift) / sd
            x, width = white * cosh - np.sqrt(1 + white**2) * skew, np.sqrt(np.minimum(1, 1.5 * kept))
            leaning = np.sign(x) * np.sqrt((1 / kappa - 0.5) * np.log1p(kappa * x * x)) + width * n
            n, logs = leaning, np.log(width) + (n * n - leaning * leaning) / 2
        # The inverse of what `lanes.add_densities` defines.
        x = np.sign(n) * np.sqrt(np.expm1(np.minimum(n * n / (1 / kappa - 0.5), 50)) / kappa)
        found = scale.back(self.mean + shift + sd * (x * cosh + np.sqrt(1 + x * x) * skew))
        if part.count(Kind.ATOM):
            found[rng.random(n.shape) < part.atom(self.terms, self.beta)[:, :, 0]] = scale.atom
        return self.origin + found, logs

    def log_density(self, x: Array) -> Array:
        cells = self.law.scale.cells(x - self.origin)._replace(counted=np.ones(self.mean.shape))
        e = (cells.y - self.mean)[:, :, None]
        return (
            np.log(self.law.form.parts[0].densities(cells, self.terms, self.beta, e, self.sizes)[0, :, :, 0] + 1e-300)
            + cells.offset
        )


def learn(
    x: Array, last: Array, values: list[Array], shape: tuple[int, int], dictionary: Dictionary, used: Array
) -> list[Law]:
    """From a channel's values (n, steps), those before them, and the `state.inputs` of so many channels and clocks.

    Gives a law for each row of `used`.
    """
    features, (lasts, now) = Features.of(values, *shape), places(len(values), *shape)
    seen, (scale, is_change) = np.ascontiguousarray(features(values)), _scale(x, last)
    # On a bent scale its own last value comes in both forms, since growth and crowding only show together.
    own = {int(features.of_inputs(lasts[[len(now)]], bent)[0]) for bent in (False, True) if scale.knee}
    usual = _likeliest(seen, scale(x - last * is_change), [0, *sorted(own)])
    for bent in (False, True) * bool(len(now)):
        # A readout, such as a reproduction number, follows from the present values and the parameters alone.
        level = Scale.of(x) if bent else _straight(x)
        if len(read := _read_from(seen[:, :, (columns := features.of_inputs(now, bent))], level(x))):
            scale, is_change, usual = level, False, columns[read]
            break
    cells, (n, steps), seen = scale.cells(x - last * is_change), x.shape, seen.astype(np.float32)
    blur = np.random.default_rng(0).normal(0, _BLUR * (not scale.grid), x.shape)
    cells = cells._replace(y=cells.y + blur, counted=1.0 * (np.abs(cells.y) < scale.farthest))
    examples = Examples((cells,), (seen,), dictionary, np.ones(n, dtype=bool), np.tile(np.arange(steps), (n, 1)))
    draft = fitting.fit(examples, [Usual(usual, usual[:0], usual[:0])], remembers=False)
    # Only the features that it has come to use are kept.
    terms, count = draft.form.terms.copy(), len(features.pairs)
    kept = np.unique(terms[:, :, 0][terms[:, :, 0] < count]).astype(int)
    terms[:, :, 0] = np.searchsorted(np.r_[kept, count : draft.features[0].shape[2]], terms[:, :, 0])
    form, fits = replace(draft.form, terms=terms), (fitting.without(draft, rows) for rows in used)
    return [Law(features.take(kept), scale, is_change, form, weights, paths[0]) for weights, paths in fits]


def _scale(x: Array, last: Array) -> tuple[Scale, bool]:
    """Counts move by flows, which add up in their own unit. Other values may take a logarithm."""
    if (bent := Scale.of(x)).knee and not bent.grid:
        return bent, False
    is_change = bool(np.abs(x - last).mean() < 0.5 * np.abs(x - x.mean()).mean()) and _is_steady(x, last)
    return _straight(x - last * is_change), is_change


def _straight(x: Array) -> Scale:
    return replace(Scale.supporting(x), sd=float(max(spread(x, (0, 1)), np.abs(x).max() / 20)))


def _likeliest(x: Array, y: Array, given: list[int]) -> Array:
    """A few columns of x (n, steps, k), by forward selection after those `given`. Each run has its own coefficients."""
    some = slice(None, None, 1 + y.size // _CHOSEN_ON)
    # Each step counts by the size of those around it, since the noise of a flow grows with the flow.
    local = uniform_filter1d(np.abs(np.diff(y[some], prepend=y[some, :1])), 9)
    weights = 1 / (local + 0.3 * local.mean() + 1e-12)
    x, y, picked, best = x[some] * weights[:, :, None], y[some] * weights, [], 0
    sizes, total = np.einsum("ntk,ntk->nk", x, x), np.einsum("nt,nt->n", y, y)[:, None]
    for _ in range(min(_FIRST, y.shape[1] // 4) + len(given)):
        picked.append(best)
        unit = x[:, :, best] / (np.linalg.norm(x[:, :, best], axis=1, keepdims=True) + 1e-12)
        x, y = x - unit[:, :, None] * (unit[:, None] @ x), y - unit * (unit * y).sum(axis=1, keepdims=True)
        explained = (y[:, None] @ x)[:, 0] ** 2 / (np.einsum("ntk,ntk->nk", x, x) + 1e-9 * sizes + 1e-300)
        left = (y * y).sum(axis=1, keepdims=True) + _BLUR**2 * total + 1e-300
        gains = -y.shape[1] * np.log(1 - explained / left).mean(axis=0) / 2
        # A feature of the time alone could only stand in for the state.
        gains[:_CLOCK] = 0
        if len(picked) < len(given):
            best = given[len(picked)]
        elif gains[best := int(gains.argmax())] < _GAIN:
            break
    return np.array(picked[1:], dtype=int)


def _read_from(x: Array, y: Array) -> Array:
    """The one or two columns of x (n, steps, k) that y is a linear function of within most runs, if there are any."""
    x, y = (part[:_TRIED] - part[:_TRIED].mean(axis=1, keepdims=True) for part in (x, y[:, :, None]))
    for columns in (*combinations(range(x.shape[2]), 1), *combinations(range(x.shape[2]), 2)) * (x.shape[1] > 5):
        left = y - x[:, :, columns] @ (np.linalg.pinv(x[:, :, columns]) @ y)
        if np.median(left.std(axis=1) / (y.std(axis=1) + 1e-300)) < _BLUR and np.median(y.std(axis=1)):
            return np.array(columns)
    return np.empty(0, int)


def _is_steady(x: Array, last: Array) -> bool:
    """Whether changes are smaller over one step than over two, as a stock's are, and a flow's are not."""
    return x.shape[1] < 2 or bool(np.abs(x - last).mean() < 0.65 * np.abs(x[:, 1:] - last[:, :-1]).mean())
