"""Signature kernels between batches of series."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

import numpy as np
from joblib import cpu_count
from numpy.typing import ArrayLike

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.kernels import solver
from sre_core.kernels.cuda_backend import cuda_gram
from sre_core.kernels.lanes import BYTES, WIDTH
from sre_core.kernels.sigkernel_backend import sigkernel_gram

MAX_DYADIC_ORDER = 10
_LIFTS = {"increment": solver.INCREMENT, "integral": solver.INTEGRAL, "mean": solver.MEAN}


@dataclass(frozen=True)
class SignatureKernel:
    """One lift at several (bandwidth, gain) settings, which share a sweep over the distances.

    - increment: g = gain · [κ(x[i+1], y[j+1]) + κ(x[i], y[j]) − κ(x[i+1], y[j]) − κ(x[i], y[j+1])]
    - integral: g = gain · κ(x[i], y[j]) / (len x · len y)
    - mean: no grid, only gain · the mean of κ, which is the integral lift's first level

    Dyadic order λ splits each cell into 2^λ × 2^λ cells, each with g / 4^λ.
    """

    lift: str
    settings: Sequence[tuple[float, float]]
    dyadic_order: int = 0
    backend: str = "numba"
    single: bool = False
    """Whether the built-in solver works in float32, which is twice as fast. Diagonals never do."""

    def __call__(self, x: Array, y: Array | None = None, threads: int = 1) -> Array:
        """Gram blocks (settings, len x, len y) of paths (n, time, channels); y=None means x against itself."""
        if self.backend == "sigkernel":
            other = x if y is None else y
            return np.stack([sigkernel_gram(x, other, width, self.dyadic_order) for width, _ in self.settings])
        if self.backend == "cuda":
            return cuda_gram(x, y, *self._grid(x, x if y is None else y))
        if y is None:
            out = self._solve(x, x, "upper", threads)
            for i in range(1, len(x)):
                out[:, i, :i] = out[:, :i, i]
            return out
        if len(y) < min(len(x), WIDTH):  # The lanes run along y, so the longer batch goes there.
            return self._solve(y, x, "all", threads).transpose(0, 2, 1)
        return self._solve(x, y, "all", threads)

    def diagonal(self, x: Array) -> Array:
        """k(x_i, x_i), as (settings, n). On the CPU, since it is little work and a driver may have no GPU."""
        return self._solve(x, x, "paired", 1)[:, 0]

    def _grid(self, x: Array, y: Array) -> tuple[int, int, Array, Array]:
        """The solvers' lift, split, scales and gains."""
        split = 2 ** int(self.dyadic_order)
        bandwidths, gains = np.array(self.settings, dtype=float).T
        gains = gains / split**2 / (1 if self.lift == "increment" else x.shape[1] * y.shape[1])
        return _LIFTS[self.lift], split, -1 / np.log(2) / bandwidths, gains

    def _solve(self, x: Array, y: Array, pairs: Literal["all", "upper", "paired"], threads: int) -> Array:
        paired = pairs == "paired"
        if self.single and not paired:  # Squared distances must stay finite.
            x, y = (np.ascontiguousarray(paths.clip(-1e15, 1e15), np.float32) for paths in (x, y))
        else:
            x, y = (np.require(paths, np.float64, ["C", "W"]) for paths in (x, y))  # One compiled signature.
        (lift, split, scales, gains), width = self._grid(x, y), BYTES // x.itemsize
        out = np.empty((len(scales), 1 if paired else len(x), len(y)))

        def fill(first: int, start: int, stop: int) -> None:
            if pairs == "upper":
                stop = min(stop, first + width)
            solver.solve(x, y, lift, split, scales, gains, paired, first, start, stop, out)

        # Threads share out rows as well as lanes, so that a narrow matrix keeps them all busy.
        height = out.shape[1]
        step = max(1, -(-height // threads))
        jobs = [(j, i, min(i + step, height)) for j in range(0, len(y), width) for i in range(0, height, step)]
        with ThreadPoolExecutor(threads) as pool:
            list((pool.map if threads > 1 else map)(lambda job: fill(*job), jobs))
        return out


def signature_gram(
    x: ArrayLike,
    y: ArrayLike | None = None,
    bandwidth: float = 1.0,
    dyadic_order: int = 1,
    threads: int | None = None,
    *,
    lift: Literal["increment", "integral"] = "increment",
    gain: float = 1.0,
    backend: Literal["numba", "sigkernel", "cuda"] = "numba",
) -> Array:
    """The Gram matrix (n, m) of the signature kernel over κ(a, b) = exp(−‖a − b‖² / bandwidth).

    x is (n, time, channels) and y is (m, time′, channels); a 2-D batch has one channel, and y=None gives
    the symmetric matrix of x. `threads` defaults to every core that this process may use.
    `SignatureKernel` defines the lifts and the gain. backend="cuda" uses an NVIDIA GPU, and no threads.
    """
    first = _paths(x, "x")
    second = None if y is None else _paths(y, "y")
    if second is not None and second.shape[2] != first.shape[2]:
        raise InputError(f"x has {first.shape[2]} channels and y has {second.shape[2]}; they must agree.")
    if not 1e-300 < bandwidth < np.inf:
        raise InputError(f"bandwidth must be a positive number, not {bandwidth}.")
    if not isinstance(dyadic_order, Integral) or not 0 <= dyadic_order <= MAX_DYADIC_ORDER:
        raise InputError(f"dyadic_order must be a whole number from 0 to {MAX_DYADIC_ORDER}, not {dyadic_order}.")
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    if lift not in ("increment", "integral"):
        raise InputError(f"lift must be 'increment' or 'integral', not {lift!r}.")
    if backend not in ("numba", "cuda") and (backend, lift, gain) != ("sigkernel", "increment", 1):
        raise InputError("backend must be 'numba', 'cuda', or 'sigkernel' for the increment lift with a gain of 1.")
    kernel = SignatureKernel(lift, [(bandwidth, gain)], dyadic_order, backend)
    # Counting the cores takes about as long as a GPU needs for a small matrix.
    return require_finite(kernel(first, second, 1 if backend == "cuda" else threads or cpu_count())[0])


def require_finite(gram: Array) -> Array:
    """Pass a Gram matrix on, unless it overflowed."""
    if gram.size and not np.isfinite([gram.min(), gram.max()]).all():
        raise InputError(
            "The signature kernel overflowed: the series are too long or too rough for this bandwidth. "
            "Raise the bandwidth, thin the series, or use the integral lift (the default method does)."
        )
    return gram


def _paths(batch: ArrayLike, name: str) -> Array:
    paths = np.asarray(batch, dtype=float)
    if paths.ndim not in (2, 3) or 0 in paths.shape[1:]:
        raise InputError(f"{name} must have the shape (series, time, channels), not {paths.shape}.")
    if not np.isfinite(paths).all():
        raise InputError(f"{name} holds NaN or infinite values; fill or drop them first.")
    return np.atleast_3d(paths)
