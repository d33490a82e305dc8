"""The paper's neural baselines. torch is imported only when one of them is used."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.errors import InputError
from sre_core.estimators.held_out import HeldOut
from sre_core.estimators.training import HELD_OUT, Scorer, Trained, Training
from sre_core.files.codec import stored
from sre_core.priors.prior import Prior


@stored("network sizes")
@dataclass(frozen=True)
class Sizes:
    units: int
    blocks: int
    gru_units: int
    gru_layers: int
    summaries: int


_SIZES = Sizes(units=50, blocks=2, gru_units=32, gru_layers=2, summaries=3)
"""Small, for a few hundred runs."""
_EXAMPLES = 3
"""Series that are kept to know the summary function by. Two different ones hardly agree on all."""


@stored("network")
@dataclass(frozen=True)
class Network:
    """A residual network on z-scored (inputs, θ). Inputs that are series first pass through a GRU."""

    input_mean: Array
    input_sd: Array
    theta_mean: Array
    theta_sd: Array
    weights: Array
    sizes: Sizes

    def bind(self, series: Array, prior: Prior) -> Scorer:
        inputs = (series - self.input_mean) / self.input_sd
        score = _torch_part().scorer(self.weights, inputs, len(prior), asdict(self.sizes))
        return lambda z: score((prior.from_normal(z) - self.theta_mean) / self.theta_sd)


@stored("bespoke")
@dataclass(frozen=True)
class Bespoke:
    network: Network
    example: Array | None
    example_summaries: Array | None
    """What the summary function gave for a few series, by which to know it again."""
    summarise: Callable[[Array], Array] | None = field(default=None, metadata={"stored": False})

    def bind(self, series: Array, prior: Prior) -> Scorer:
        return self.network.bind(_summaries(require_summary(self.summarise), series), prior)

    def with_summary(self, summary: Callable[[Array], Array] | None) -> "Bespoke":
        summary = require_summary(summary)
        if self.example is not None and self.example_summaries is not None:
            again, before = _summaries(summary, self.example), self.example_summaries
            if again.shape != before.shape or (np.abs(again - before) > 1e-6 * self.network.input_sd).any():
                raise InputError(
                    "The summary function is not the one that this estimator was fitted with. "
                    "Restore that one, or fit again, which needs no new runs."
                )
        return replace(self, summarise=summary)


def train_gru(training: Training) -> Trained:
    return Trained(*_train(training, training.series))


def train_bespoke(training: Training) -> Trained:
    summarise = require_summary(training.options.summary)
    summaries = _summaries(summarise, training.series)
    network, held_out = _train(training, summaries)
    return Trained(Bespoke(network, training.series[:_EXAMPLES], summaries[:_EXAMPLES], summarise), held_out)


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
    return import_module("sre_core.estimators.paper.networks")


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
    cut = int(training.cuts(max(4, len(training) // 10), 1)[0])  # A tenth is held out.
    theta = (training.theta - theta_mean) / theta_sd
    weights = _torch_part().train((inputs - mean) / sd, theta, cut, training.seed, asdict(_SIZES))
    network = Network(mean, sd, theta_mean, theta_sd, weights, _SIZES)
    z = training.z[cut:][:HELD_OUT]
    return network, HeldOut(z, network.bind(inputs[cut:][:HELD_OUT], training.prior)(z).astype(np.float32))
