"""Cheap runs as a guide to the emulator's mean (Kennedy and O'Hagan, 2000):

    μ(z) = ρ·μ_cheap(z) + δ(z)

ρ, one for each channel, and the smooth δ are fitted to the full runs, and every error is theirs. So a guide that is
biased shifts nothing, and one that says nothing gets no weight.
"""

from dataclasses import dataclass, replace

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.channels import Channels
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian
from sre_core.regression.directions import AlongDirections
from sre_core.regression.gaussian_process import Regression
from sre_core.regression.ridge import Affine

_STEEPEST = 2.0


@stored("guide")
@dataclass(frozen=True)
class Guide:
    frame: Gaussian
    """Of the cheap runs, which lie further apart than the full ones."""
    mean: Regression | AlongDirections
    axes: Affine

    def components(self, x: Array) -> Array:
        return self.mean(self.frame.whiten(x))

    def __call__(self, x: Array) -> Array:
        return self.axes(self.components(x))

    def scaled_to(self, x: Array, u: Array, weights: Array, channels: Channels) -> "Guide":
        """Times ρ, by least squares on the full runs' values u."""
        own, theirs = (values - np.average(values, axis=0, weights=weights) for values in (self(x), u))
        ratios = channels.mean(weights @ (own * theirs)) / (channels.mean(weights @ own**2) + 1e-300)
        factors = channels.each(ratios.clip(0, _STEEPEST))
        return replace(self, axes=Affine(self.axes.weights * factors, self.axes.bias * factors))

    def beside(self, mean: Regression | AlongDirections, axes: Affine) -> tuple["Guided", Affine]:
        """The same two parts of μ, from those of δ."""
        return Guided(mean, self), Affine(np.r_[axes.weights, self.axes.weights], axes.bias + self.axes.bias)


@stored("guided")
@dataclass(frozen=True)
class Guided:
    """δ's components, and then the guide's."""

    own: Regression | AlongDirections
    guide: Guide

    @property
    def inputs(self) -> int:
        return self.own.inputs

    def __call__(self, x: Array) -> Array:
        return np.c_[self.own(x), self.guide.components(x)]
