"""The methods, by name."""

from collections.abc import Callable
from dataclasses import replace

from sre_core.estimators import neural, paper, pooled
from sre_core.estimators.training import HeldOut, Ratio, Scorer, Training

Method = Callable[[Training], tuple[Ratio, HeldOut]]

METHODS: dict[str, Method] = {
    "signature": pooled.train,
    "signature-paper": paper.train_signature,
    "k2": paper.train_k2,
    "gru-resnet": neural.train_gru,
    "bespoke-resnet": neural.train_bespoke,
}


def revive(ratio: Ratio, summary: Scorer | None) -> Ratio:
    """Give a loaded ratio the user's code that it needs."""
    if isinstance(ratio, neural.Bespoke):
        return replace(ratio, summarise=neural.require_summary(summary))
    return ratio
