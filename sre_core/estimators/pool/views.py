"""Views of a series as a path, and the choice among them. Their average is the series kernel K."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from sre_core.arrays import Array, Mapper
from sre_core.estimators.pool.threads import side_by_side
from sre_core.files.codec import stored
from sre_core.kernels.blocks import landmark_gram
from sre_core.kernels.signature import SignatureKernel, require_finite
from sre_core.regression.ridge import LANDMARKS, is_definite, ridge, spectrum
from sre_core.series.values.scaling import coarsen

POINTS = 64
"""Longer paths are thinned to at most this many points, since a pair's cost is the square of it."""

_CHOOSE_ON = 400
"""Runs on which every view is computed. The others pay only for those that are chosen."""
_MOST = 3
"""Views that are averaged. Each costs a Gram matrix."""
_CELLS = 1e8
"""Fewer take a few hundredths of a second, and are not worth compiling a second solver for."""
_PILOT, _ROUNDING = 16, 1e-4
"""Single precision is used if, on so many series, it errs by at most this share of the values' spread."""


@stored("view")
@dataclass(frozen=True)
class View:
    path: str
    bandwidth: float
    gain: float


VIEWS = (
    View("level", 1, 1),
    View("level", 10, 1),
    View("delay", 0.3, 10),
    View("delay", 2, 0.3),
    View("delay", 2, 10),
    View("delay", 8, 10),
    View("timed delay", 4, 1),
)
"""From narrow bandwidths to wide ones; and with the integral lift, from low gains that ignore order to high ones."""


def as_paths(kind: str, series: Array, progress: Array, points: int) -> Array:
    """Scaled series (n, T, C) as paths.

    level: (x/√C, time on [0, 2]) after a zero base point. delay: (x[t], x[t−1], x[t−2]) / √(3C).
    timed delay: the same, with time on [0, 6]. Stored estimators name these kinds, so a change needs a new name.
    """
    n, length, channels = series.shape
    stride = -(-length // points)
    time = np.broadcast_to(progress[:, None], (n, length, 1))
    if kind == "level":
        level, clock = (coarsen(part, -(-length // stride)) for part in (series, time))
        path = np.concatenate([level / np.sqrt(channels), 2 * clock], axis=2)
        return np.pad(path, ((0, 0), (1, 0), (0, 0)))
    # Picked, not averaged: these views exist to see the noise from one step to the next.
    rows = np.arange((length - 1) % stride, length, stride)
    delayed = [series[:, np.maximum(rows - lag, 0)] / np.sqrt(3 * channels) for lag in range(3)]
    return np.concatenate(delayed if kind == "delay" else [*delayed, 6 * time[:, rows]], axis=2)


def _sweeps(views: Sequence[View], backend: str = "numba") -> Iterator[tuple[str, SignatureKernel]]:
    """One kernel for each stretch of views that share a path, and so share their distances."""
    for path, group in groupby(views, key=lambda view: view.path):
        settings = [(view.bandwidth, view.gain) for view in group]
        yield path, SignatureKernel("increment" if path == "level" else "integral", settings, backend=backend)


def _unit(gram: Array, rows: Array, columns: Array) -> Array:
    """k(x, y) / √(k(x, x)·k(y, y)), in place."""
    with np.errstate(invalid="ignore", divide="ignore"):
        gram /= np.sqrt(rows)[:, :, None]
        gram /= np.sqrt(columns)[:, None, :]
    return gram


def _quickest(kernel: SignatureKernel, paths: Array, diagonal: Array) -> SignatureKernel:
    """In single precision, unless the series are so alike that it would blur them, or so rough that it overflows."""
    single = replace(kernel, single=True)
    exact, rounded = (_unit(one(paths), diagonal, diagonal) for one in (kernel, single))
    with np.errstate(invalid="ignore"):
        errors, spreads = np.abs(rounded - exact).max(axis=(1, 2)), 1 - exact.mean(axis=(1, 2))
    return single if (errors <= _ROUNDING * spreads).all() else kernel


def _grams(views: Sequence[View], series: Array, progress: Array, mapper: Mapper, backend: str) -> tuple[Array, Array]:
    """Normalised Gram matrices against the landmarks (views, n, m), and the landmarks' k(x, x)."""
    m = min(len(series), LANDMARKS)
    grams, diagonals = [], []
    for path, kernel in _sweeps(views, backend):
        paths = as_paths(path, series, progress, POINTS)
        diagonal = kernel.diagonal(paths)
        if backend == "numba" and len(paths) * m * paths.shape[1] ** 2 > _CELLS:
            kernel = _quickest(kernel, paths[:_PILOT], diagonal[:, :_PILOT])
        grams.append(_unit(landmark_gram(kernel, paths, m, mapper), diagonal, diagonal[:, :m]))
        diagonals.append(diagonal[:, :m])
    return np.concatenate(grams), np.concatenate(diagonals)


def is_sound(gram: Array) -> bool:
    """Whether a normalised Gram matrix is finite and positive semi-definite, up to the grid's error.

    On rough series the grid can be too coarse, and the result is then no kernel at all.
    """
    bounded = np.isfinite(gram).all() and np.abs(gram).max() <= 1.05  # A true kernel's are at most 1.
    return bool(bounded) and is_definite(gram[: gram.shape[1]])


def _weight(gram: Array) -> float:
    """What scales a normalised Gram matrix to unit variance once it is centred."""
    return 1 / max(1 - gram.mean(), 1e-6)


@stored("views")
@dataclass(frozen=True)
class Embedding:
    """K(x, landmarks) = Σ_v weight_v · k_v(x, ·) / √(k_v(x, x)·k_v(·, ·))."""

    views: tuple[View, ...]
    weights: Array
    landmarks: Array
    diagonals: Array
    progress: Array
    rejected: tuple[View, ...]
    """Views that were left out because their Gram matrix was not sound."""
    points: int

    def __call__(self, series: Array) -> Array:
        grams, diagonals = [], []
        for path, kernel in _sweeps(self.views):
            paths = as_paths(path, series, self.progress, self.points)
            grams.append(kernel(paths, as_paths(path, self.landmarks, self.progress, self.points)))
            diagonals.append(kernel.diagonal(paths))
        unit = _unit(np.concatenate(grams), np.concatenate(diagonals), self.diagonals)
        return require_finite(np.tensordot(self.weights, unit, 1))


def embed(
    series: Array, z: Array, progress: Array, mapper: Mapper, views: Sequence[View] = VIEWS, backend: str = "numba"
) -> tuple[Embedding, Array]:
    """Choose views on the first runs, and give K(all runs, landmarks)."""
    grams, diagonals = _grams(views, series[:_CHOOSE_ON], progress, mapper, backend)
    sound = [v for v, gram in enumerate(grams) if is_sound(gram)]
    while True:  # Ends: each pass drops an increment view, and integral views are always sound.
        picked = _choose({v: grams[v] * _weight(grams[v]) for v in sound}, z[:_CHOOSE_ON])
        chosen = tuple(views[v] for v in picked)
        if len(series) <= _CHOOSE_ON:
            full, norms = grams[picked], diagonals[picked]
            break
        full, norms = _grams(chosen, series, progress, mapper, backend)
        if not (unsound := [v for v, gram in zip(picked, full, strict=True) if not is_sound(gram)]):
            break
        sound = [v for v in sound if v not in unsound]
    weights = np.array([_weight(gram) for gram in full]) / len(full)
    rejected = tuple(view for v, view in enumerate(views) if v not in sound)
    embedding = Embedding(chosen, weights, series[:LANDMARKS], norms, progress, rejected, POINTS)
    return embedding, np.tensordot(weights, full, 1)


def _choose(grams: dict[int, Array], z: Array) -> list[int]:
    """Add views greedily while the mean log leave-one-out error of ridge regression onto z falls."""

    def error(picked: list[int]) -> float:
        _, residuals = ridge(spectrum(np.mean([grams[v] for v in picked], axis=0)), z)
        return np.log((residuals**2).mean(axis=0) + 1e-12).mean()

    picked: list[int] = []
    least = np.inf
    for _ in range(min(_MOST, len(grams))):
        left = [v for v in grams if v not in picked]
        score, best = min(zip(side_by_side(error, [[*picked, v] for v in left]), left, strict=True))
        if score >= least:
            break
        picked, least = [*picked, best], score
    return sorted(picked)
