"""The likelihood that declared noise gives: the emulated output, seen through the noise's own density.

    p(y | θ, φ) = ∫ Π_t p(y_t | x_t, φ) · p(x | θ) dx

p(x | θ) is the emulator. As its error vanishes, this becomes the exact likelihood. φ is never emulated at all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sre_core.arrays import Array, finite
from sre_core.emulator.fitting import RUNS, Fit, Output, Recipe, guide_of, missed
from sre_core.emulator.guide import Guide
from sre_core.emulator.link import Chooser, links
from sre_core.emulator.model import Emulator, Moments
from sre_core.estimators.heads.base import CHUNK, MARGIN, EveryRun, Fitted, Scores, Seen
from sre_core.estimators.heads.laplace import Laplace, Part, by_part
from sre_core.estimators.space import smooth_inputs
from sre_core.files.codec import stored
from sre_core.model_error.discrepancy import Discrepancy, through_noise
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.series.layout import Layout
from sre_core.series.values.noise import FAMILIES, Noise, normal_score

MOST_RUNS, _NEGLIGIBLE = 0.85, 0.1
"""It is exact if, in this share of the runs, its squared error is below that share of the noise's variance."""
_CLEARLY = 0.85
"""Cheap runs guide it if they lower that error to this share."""
DETERMINISTIC_TOP = 0.3
"""For `Recipe.top`, where all error is the emulator's. Data that the model misses a little are likelier wherever that
error is larger, which would draw the posterior to the edge of the runs."""


@stored("noise head")
@dataclass(frozen=True)
class NoiseLikelihood:
    layout: Layout
    noise: tuple[Noise, ...]
    columns: Array
    """Where the simulator's parameters are in z."""
    frame: Gaussian
    emulator: Emulator
    integral: Laplace
    radius: float = np.inf
    """Of the emulator's inputs, as far as which it has runs to go by. Format 2 stored none."""

    def supports(self, z: Array, prior: Prior) -> Array:
        return np.linalg.norm(self._inputs(z, prior), axis=1) <= self.radius

    def bind(self, seen: Seen) -> Scores:
        link, factors = self.emulator.link, self.emulator.factors
        # Each channel costs calls of its own, so many of them get larger chunks.
        size = max(1, int(CHUNK * np.sqrt(len(self.noise))) // len(factors))

        def score(z: Array, rows: slice = slice(None)) -> Array:
            parts, inputs = self._given(seen.take(rows), z)
            found = np.empty((len(parts[0].y), len(z)))
            for start in range(0, len(z), size):
                moments = self.emulator(inputs[start : start + size])
                pairs = np.indices((len(found), len(moments.mean))).reshape(2, -1)
                for i, j in np.array_split(pairs, -(-pairs.shape[1] // size), axis=1):
                    paired, own = [part.paired(i, start + j) for part in parts], Moments(*(one[j] for one in moments))
                    with np.errstate(all="ignore"):
                        found[i, start + j] = self.integral(paired, link, factors, own)
            return finite(found)[None]

        return score

    def against(self, seen: Seen, draws: Array) -> Array:
        """At a posterior draw, sound data miss the curve as a run's do at its own θ. So a typical draw is taken."""
        return sorted((self.surprises(seen, z[None]) for z in draws), key=np.linalg.norm)[len(draws) // 2]

    def surprises(self, seen: Seen, z: Array) -> Array:
        """Each datum's place in its noise around μ."""
        (parts, inputs), found = self._given(seen, z), np.zeros(seen.series.shape)
        x = self.emulator.link.inverse(self.emulator(inputs).mean)[0]
        noisy = [c for c, one in enumerate(self.noise) if one.family]
        for c, (part, own) in zip(noisy, by_part(x, parts), strict=True):
            found[:, self.layout.mask[:, c], c] = normal_score(
                part.family, part.low, part.high, part.means(own), part.k
            )
        return found

    def discrepancy(self, panel: Array, prior: Prior, typical: Array) -> Discrepancy:
        """For the filter that allows for model error. Every channel must have noise."""

        def settings(z: Array) -> list[tuple[Array, Array]]:
            values = self._values(z, prior)
            return [one.settings(values) for one in self.noise]

        inputs = partial(self._inputs, prior=prior)
        return through_noise(panel, self.layout, self.noise, self.emulator, inputs, settings, typical)

    def _given(self, seen: Seen, white: Array) -> tuple[list[Part], Array]:
        """The data with their noise's settings, and the emulator's inputs."""
        prior, z = seen.space.prior, seen.space.z(white)
        return _parts(self.layout, self.noise, seen.series, self._values(z, prior), len(z)), self._inputs(z, prior)

    def _values(self, z: Array, prior: Prior) -> dict[str, Any]:
        return prior.some(z, {name for one in self.noise for name in (one.scale, one.setting)})

    def _inputs(self, z: Array, prior: Prior) -> Array:
        return self.frame.whiten(smooth_inputs(z, prior)[:, self.columns])


def learn(runs: EveryRun) -> list[Fitted]:
    """From what the region's runs gave before the noise, each counted once."""
    if not (hidden := runs.hidden) or not any(noise.family for noise in hidden.noise):
        return []
    prior, layout, rows = runs.space.prior, runs.layout, np.flatnonzero(runs.near)[hidden.first][:RUNS]
    z, latent = runs.space.z(runs.z[rows]), hidden.latent[hidden.first][:RUNS]
    parts = _parts(layout, hidden.noise, latent, prior.named(prior.from_normal(z)), len(rows))
    frame = Gaussian.of(inputs := smooth_inputs(z, prior)[:, hidden.columns])
    chooser = Chooser(white := frame.whiten(inputs))
    best = (chooser.best(part.y, links(part.y, [part.family.lowest == 0]), part.variance)[1] for part in parts)
    outputs = [Output(part.y, link, part.variance) for part, link in zip(parts, best, strict=True)]

    def tried(guide: Guide | None) -> tuple[Recipe, Fit, float]:
        recipe = Recipe.of(white, outputs, root=frame.root, guide=guide)
        whole = (recipe := replace(recipe, top=DETERMINISTIC_TOP) if hidden.deterministic else recipe).fit()
        return recipe, whole, float(np.quantile(missed(outputs, recipe.link.back(whole.centres)), MOST_RUNS))

    recipe, whole, error = tried(None)
    if (cheap := runs.cheap) and cheap.hidden:
        places = frame.whiten(smooth_inputs(runs.space.z(cheap.z), prior)[:, hidden.columns])
        values = [cheap.hidden.latent[:, layout.mask[:, c], c] for c, one in enumerate(hidden.noise) if one.family]
        if (guided := tried(guide_of(places, values, outputs, frame.root)))[2] < _CLEARLY * error:
            recipe, whole, error = guided
    is_hidden = is_negligible(error, layout.mask.sum(), len(hidden.columns))
    integral = Laplace(steps=2) if is_hidden else Laplace()  # The mode then lies next to μ, where the first step ends.
    radius = MARGIN * float(np.linalg.norm(white, axis=1).max())
    head, *folds = (
        NoiseLikelihood(layout, hidden.noise, hidden.columns, frame, emulator, integral, radius)
        for emulator in [whole.emulator, *(recipe.fit(used[rows]).emulator for used in runs.used[1:])]
    )
    # For a deterministic simulator it is the right model however rough, and the others would only fit its error.
    alone = (is_hidden or hidden.deterministic) and len(parts) == len(hidden.noise)
    return [Fitted(head, folds, error if alone else None, bool(recipe.guide))]


def is_negligible(error: float, values: int, parameters: int) -> bool:
    """In a long series small errors add up, so together they must not exceed one value's noise per parameter."""
    return bool(error < np.clip(_NEGLIGIBLE * values, 1, parameters))


def _parts(
    layout: Layout, noise: tuple[Noise, ...], series: Array, values: Mapping[str, Any], count: int
) -> list[Part]:
    """For each channel with noise: the observed cells of these series, and the settings for `count` rows of values."""
    y, (low, high) = series, layout.censoring.intervals(series) if layout.censoring else (series, series)
    parts = []
    for c, (one, seen) in enumerate(zip(noise, layout.mask.T, strict=True)):
        if one.family:
            scale, k = (np.broadcast_to(setting, (count, 1)) for setting in one.settings(values))
            parts.append(Part(FAMILIES[one.family], y[:, seen, c], low[:, seen, c], high[:, seen, c], scale, k))
    return parts
