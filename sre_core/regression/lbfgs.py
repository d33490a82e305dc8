"""scipy's L-BFGS for the classifiers' weights, which are matrices in single precision."""

from collections.abc import Callable

from scipy.optimize import minimize

from sre_core.arrays import Array

_HISTORY = 4
"""Steps that are remembered. With thousands of weights, scipy's usual ten cost more than the loss does."""


def descend(objective: Callable[[Array], tuple[float, Array]], x: Array, curvature: Array, steps: int) -> Array:
    """Minimise a convex function, given its value and gradient, in units where its rough `curvature` is 1."""
    unit = curvature**-0.5

    def flat(y: Array) -> tuple[float, Array]:
        value, gradient = objective((y.reshape(x.shape) * unit).astype(x.dtype))
        return value, (gradient * unit).ravel().astype(float)

    # Smaller gains than `ftol` are lost in the rounding of single precision.
    options = {"maxiter": steps, "maxcor": _HISTORY, "ftol": 1e-6, "gtol": 0}
    found = minimize(flat, (x / unit).ravel().astype(float), jac=True, method="L-BFGS-B", options=options)
    return (found.x.reshape(x.shape) * unit).astype(x.dtype)
