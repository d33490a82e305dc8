"""Gram matrices beside pysiglib and, if it is installed, sigkernel: python benchmarks/gram.py

Increment lift, float64, dyadic order 1. The libraries take turns, and each keeps its best time.
"""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
import pysiglib
import torch
from numba import njit
from threadpoolctl import threadpool_limits

from sre_core import signature_gram
from sre_core.arrays import Array
from sre_core.kernels.lanes import WIDTH, fma, load, store

# (points, channels, series in x, series in y)
SHAPES = [(51, 2, 128, 128), (101, 3, 64, 64), (500, 5, 4, 32), (1000, 1, 2, 16)]
BATCHES = (1, 2, 4, 8, 16, 32, 64)


def operations(points: int, channels: int) -> int:
    """Floating-point operations per pair, with a multiply-add as two.

    A cell takes 3C − 1 for the distance, 24 for exp, 2 for differences, 7 for coefficients and 16 for sub-cells.
    """
    return (points - 1) ** 2 * (3 * channels + 48)


@njit
def multiply_adds(work: Array, steps: int) -> None:
    a, b, c = load(work, 0), load(work, 1), load(work, 2)
    for _ in range(steps):
        a, b, c = fma(a, 0.5, 0.5), fma(b, 0.5, 0.5), fma(c, 0.5, 0.5)
    store(work, 0, a + b + c)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak() -> float:
    """One core's operations per second: the better of a bare multiply-add loop and a BLAS matrix product."""
    steps, matrix = 20_000_000, np.ones((1500, 1500))
    with threadpool_limits(1):
        loop = min(seconds(partial(multiply_adds, np.zeros(3 * WIDTH), steps)) for _ in range(10))
        product = min(seconds(lambda: matrix @ matrix) for _ in range(5))
    return max(6 * WIDTH * steps / loop, 2 * len(matrix) ** 3 / product)


def compare(x: Array, y: Array, threads: int) -> dict[str, float]:
    """Each library's seconds per pair, after checking that they agree."""
    torch.set_num_threads(threads)
    ours = partial(signature_gram, x, y, threads=threads)
    settings = {"dyadic_order": 1, "static_kernel": pysiglib.RBFKernel(1.0), "n_jobs": threads}
    peer = partial(pysiglib.sig_kernel_gram, x, y, **settings)
    sizes = [size for size in BATCHES if size <= len(y)]
    peer = partial(peer, max_batch=min(sizes, key=lambda size: seconds(partial(peer, max_batch=size))))
    np.testing.assert_allclose(peer(), gram := ours(), rtol=1e-9)
    best = np.min([[seconds(ours), seconds(peer), seconds(ours)] for _ in range(4)], axis=0) / gram.size
    times = {"ours": min(best[0], best[2]), "pysiglib": best[1]}
    if threads == 1 and find_spec("sigkernel"):  # On a corner of the matrix, because it is slow.
        corner = gram[: len(x) // 4 + 1, : len(y) // 4]
        other = partial(signature_gram, x[: len(corner)], y[: corner.shape[1]], backend="sigkernel")
        np.testing.assert_allclose(other(), corner, rtol=1e-9)
        times["sigkernel"] = seconds(other) / corner.size
    return times


def main() -> None:
    rate, rng = peak(), np.random.default_rng(0)
    print(f"Peak: {rate / 1e9:.1f} GFLOP/s per core")
    for points, channels, *counts in SHAPES:
        x, y = (rng.normal(size=(n, points, channels)).cumsum(axis=1) / np.sqrt(points * channels) for n in counts)
        for threads in (1, 2):
            times = compare(x, y, threads)
            pair = times["ours"]
            ratios = "".join(f", {times[name] / pair:.1f}x {name}" for name in list(times)[1:])
            share = operations(points, channels) / pair / (threads * rate)
            print(f"{points} x {channels}, {threads} threads: {1e6 * pair:.1f} µs a pair, {share:.0%} of peak{ratios}")


if __name__ == "__main__":
    main()
