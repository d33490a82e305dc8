"""L-BFGS with a diagonal preconditioner, in the precision of its input.

On the classifiers' thousands of single-precision weights, scipy's L-BFGS-B spends longer on its own
bookkeeping than on the loss.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from sre_core.arrays import Array


def descend(
    objective: Callable[[Array], tuple[float, Array]],
    x: Array,
    inverse_curvature: Array,
    steps: int,
    tolerance: float = 1e-5,
) -> Array:
    """Minimise a convex function, given its value and gradient, until a step promises less than `tolerance`."""
    value, gradient = objective(x)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=6)
    scale = 1.0
    for _ in range(steps):
        direction, shares = -gradient, []
        for step, change, product in reversed(history):
            shares.append(np.vdot(step, direction) / product)
            direction -= shares[-1] * change
        direction *= scale * inverse_curvature
        for (step, change, product), share in zip(history, reversed(shares), strict=True):
            direction += (share - np.vdot(change, direction) / product) * step
        for _ in range(30):
            promised = -float(np.vdot(gradient, direction))
            if promised < tolerance:
                return x
            new_value, new_gradient = objective(x + direction)
            if new_value <= value - 1e-4 * promised:
                break
            direction *= 0.3
        else:
            return x
        change = new_gradient - gradient
        if (product := float(np.vdot(direction, change))) > 0:
            history.append((direction, change, product))
            scale = product / float(np.vdot(change, inverse_curvature * change))
        x, value, gradient = x + direction, new_value, new_gradient
    return x
