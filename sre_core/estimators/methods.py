"""The methods, by name, and what each needs."""

from collections.abc import Callable
from dataclasses import dataclass

from sre_core.estimators import neural, paper, pooled
from sre_core.estimators.training import HeldOut, Options, Ratio, Scorer, Training
from sre_core.kernels.sigkernel_backend import require_sigkernel


@dataclass(frozen=True)
class Method:
    train: Callable[[Training], tuple[Ratio, HeldOut]]
    reads: tuple[str, ...] = ()
    """The fields of `Options` that it uses."""
    needs_torch: bool = False

    def require(self, options: Options) -> None:
        """Refuse now what would otherwise fail after the budget is spent."""
        if self.needs_torch:
            neural.require_torch()
        if "summary" in self.reads:
            neural.require_summary(options.summary)
        if "backend" in self.reads and options.backend == "sigkernel":
            require_sigkernel()


METHODS = {
    "signature": Method(pooled.train),
    "signature-paper": Method(paper.train_signature, reads=("negatives", "backend")),
    "k2": Method(paper.train_k2, reads=("negatives",)),
    "gru-resnet": Method(neural.train_gru, needs_torch=True),
    "bespoke-resnet": Method(neural.train_bespoke, reads=("summary",), needs_torch=True),
}


def revive(ratio: Ratio, summary: Scorer | None) -> Ratio:
    """Give a loaded ratio the user's code that it needs."""
    return ratio.with_summary(summary) if isinstance(ratio, neural.Bespoke) else ratio
