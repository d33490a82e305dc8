"""The paper's neural baselines. torch is imported only when one of them is used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.errors import InputError
from sre_core.estimators.training import HELD_OUT, HeldOut, Ratio, Scorer, Training
from sre_core.priors.prior import Prior
from sre_core.store.codec import stored


@stored("network")
@dataclass(frozen=True)
class Network:
    """A residual network on z-scored (inputs, θ). Inputs that are series first pass through a GRU."""

    input_mean: Array
    input_sd: Array
    theta_mean: Array
    theta_sd: Array
    weights: Array

    def bind(self, series: Array, prior: Prior) -> Scorer:
        score = _torch_part().scorer(self.weights, (series - self.input_mean) / self.input_sd, len(prior))
        return lambda z: score((prior.from_normal(z) - self.theta_mean) / self.theta_sd)


@stored("bespoke")
@dataclass(frozen=True)
class Bespoke:
    network: Network
    summarise: Callable[[Array], Array] | None = field(default=None, metadata={"stored": False})

    def bind(self, series: Array, prior: Prior) -> Scorer:
        return self.network.bind(_summaries(require_summary(self.summarise), series), prior)


def train_gru(training: Training) -> tuple[Ratio, HeldOut]:
    return _train(training, training.series)


def train_bespoke(training: Training) -> tuple[Ratio, HeldOut]:
    summarise = require_summary(training.options.summary)
    network, held_out = _train(training, _summaries(summarise, training.series))
    return Bespoke(network, summarise), held_out


def require_summary(summary: Callable[[Array], Array] | None) -> Callable[[Array], Array]:
    if summary is None:
        raise InputError(
            "bespoke-resnet needs a function from a series (time, channels) to a vector of summaries. Name it as "
            'summary = "model.py:summary" under [inference], or pass summary=... in Python.'
        )
    return summary


def require_torch() -> None:
    if find_spec("torch") is None:
        raise InputError("gru-resnet and bespoke-resnet need PyTorch. Install it with: pip install torch")


def _torch_part() -> ModuleType:
    require_torch()
    return import_module("sre_core.estimators.networks")


def _summaries(summarise: Callable[[Array], Array], series: Array) -> Array:
    try:
        values = np.array([np.ravel(summarise(one.copy())) for one in series], dtype=float)
    except Exception as error:
        raise InputError(f"The summary function failed on a series of shape {series.shape[1:]}: {error!r}") from error
    if not values.size or not np.isfinite(values).all():
        raise InputError("The summary function returned NaN, infinity or nothing; make it finite for every series.")
    return values


def _train(training: Training, inputs: Array) -> tuple[Network, HeldOut]:
    axes = tuple(range(inputs.ndim - 1))
    mean, sd = inputs.mean(axis=axes), spread(inputs, axes)
    theta_mean, theta_sd = training.theta.mean(axis=0), spread(training.theta)
    cut = int(training.cuts(max(4, len(training) // 10), 1)[0])
    weights = _torch_part().train((inputs - mean) / sd, (training.theta - theta_mean) / theta_sd, cut, training.seed)
    network = Network(mean, sd, theta_mean, theta_sd, weights)
    z = training.z[cut:][:HELD_OUT]
    return network, HeldOut(z, network.bind(inputs[cut:][:HELD_OUT], training.prior)(z).astype(np.float32))
