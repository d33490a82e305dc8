"""The `sigkernel` library as an alternative solver for the increment lift."""

from importlib import import_module
from types import ModuleType

from sre_core.arrays import Array
from sre_core.errors import InputError


def require_sigkernel() -> ModuleType:
    try:
        return import_module("sigkernel")
    except ImportError as error:
        raise InputError(
            f"The sigkernel backend is not installed ({error}). Leave `backend` out to use the built-in solver, "
            "or run: pip install torch cython setuptools && "
            "pip install --no-build-isolation git+https://github.com/crispitagorico/sigkernel.git"
        ) from None


def sigkernel_gram(x: Array, y: Array, bandwidth: float, dyadic_order: int) -> Array:
    """The Gram matrix (len x, len y), by sigkernel."""
    sigkernel, torch = require_sigkernel(), import_module("torch")
    kernel = sigkernel.SigKernel(sigkernel.RBFKernel(sigma=bandwidth), dyadic_order)
    return kernel.compute_Gram(torch.tensor(x), torch.tensor(y), sym=False, max_batch=16).numpy()
