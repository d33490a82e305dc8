"""The `sigkernel` library as an alternative solver for the increment lift."""

from sre_core.arrays import Array
from sre_core.errors import InputError


def sigkernel_gram(x: Array, y: Array, bandwidth: float, dyadic_order: int) -> Array:
    """The Gram matrix (len x, len y), by sigkernel."""
    try:
        import sigkernel
        import torch
    except ImportError as error:
        raise InputError(
            f"The sigkernel backend is not installed ({error}). Leave `backend` out to use the built-in solver, "
            "or run: pip install torch cython setuptools && "
            "pip install --no-build-isolation git+https://github.com/crispitagorico/sigkernel.git"
        ) from None
    kernel = sigkernel.SigKernel(sigkernel.RBFKernel(sigma=bandwidth), dyadic_order)
    return kernel.compute_Gram(torch.tensor(x), torch.tensor(y), sym=False, max_batch=16).numpy()
