"""The methods, by name, and what each needs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import starmap

from sre_core.arrays import Mapper
from sre_core.errors import InputError
from sre_core.estimators.paper import kernel_ratio, neural
from sre_core.estimators.pool import pooling
from sre_core.estimators.training import Options, Ratio, Scorer, Trained, Training
from sre_core.kernels.cuda_backend import require_cuda
from sre_core.kernels.sigkernel_backend import require_sigkernel


@dataclass(frozen=True)
class Method:
    train: Callable[[Training], Trained]
    reads: tuple[str, ...] = ()
    """The fields of `Options` that it uses, apart from `backend`."""
    needs_torch: bool = False
    backends: tuple[str, ...] = ()
    """The values of `backend` that it follows. With any other it uses the built-in solver, if it needs one."""
    gram_bytes: float = 0
    """For each run that it is fitted on, where that is much."""
    mcmc: bool = True
    """Whether emcee draws its posterior from the start, as MCMC does in the paper."""

    def require(self, options: Options) -> None:
        """Refuse now what would otherwise fail after the budget is spent."""
        if self.needs_torch:
            neural.require_torch()
        if "summary" in self.reads:
            neural.require_summary(options.summary)
        if options.backend == "sigkernel" and "sigkernel" in self.backends:
            require_sigkernel()

    def require_device(self, options: Options, mapper: Mapper = starmap) -> None:
        """Likewise for a GPU, which is needed only where `mapper` will compute the Gram blocks."""
        if options.backend == "cuda" and "cuda" in self.backends:
            list(mapper(require_cuda, [()]))


METHODS = {
    "signature": Method(pooling.train, backends=("cuda",), gram_bytes=60e3, mcmc=False),
    "signature-paper": Method(kernel_ratio.train_signature, reads=("negatives",), backends=("sigkernel", "cuda")),
    "k2": Method(kernel_ratio.train_k2, reads=("negatives",), backends=("cuda",)),
    "gru-resnet": Method(neural.train_gru, needs_torch=True),
    "bespoke-resnet": Method(neural.train_bespoke, reads=("summary",), needs_torch=True),
}


def named(method: str) -> Method:
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}; choose from {', '.join(METHODS)}.")
    return METHODS[method]


def revive(ratio: Ratio, summary: Scorer | None) -> Ratio:
    """Give a loaded ratio the user's code that it needs."""
    return ratio.with_summary(summary) if isinstance(ratio, neural.Bespoke) else ratio
