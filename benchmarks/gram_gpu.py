"""Gram matrices on a GPU, beside pysiglib on the same one: python benchmarks/gram_gpu.py

Increment lift, float64, dyadic order 1. Both libraries are timed in the same two ways: the whole call, from NumPy
arrays to a NumPy array, and the device's work alone. They take turns, and each gives its median time.
"""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import numpy as np
import pysiglib
import torch
from gram import SHAPES, operations, seconds
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from sre_core import signature_gram
from sre_core.arrays import Array
from sre_core.kernels.blocks import BLOCK

# A study's block at the default method's length, and a matrix large enough to hide every fixed cost.
LARGER = [(64, 3, BLOCK, BLOCK), (101, 3, 1024, 1024)]

Work = Callable[[], object]
Clock = Callable[[Work], float]


def peer(x: Array, y: Array, batch: int) -> Array:
    tensors = [torch.from_numpy(paths).cuda() for paths in (x, y)]
    gram = pysiglib.sig_kernel_gram(*tensors, dyadic_order=1, static_kernel=pysiglib.RBFKernel(1), max_batch=batch)
    return gram.cpu().numpy()


def device_seconds(work: Work) -> float:
    """The summed durations of its kernels, whichever library launched them: no copies, and no waiting for the host."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        work()
    events = [event for event in trace.events() if event.device_type == DeviceType.CUDA]
    kernels = [event for event in events if not event.name.startswith(("Memcpy", "Memset"))]
    if not kernels:
        raise RuntimeError("The profiler saw no kernel.")
    return sum(kernel.time_range.elapsed_us() for kernel in kernels) / 1e6


def best_batch(x: Array, y: Array, clock: Clock) -> int:
    def trial(batch: int) -> float:
        try:
            return min(clock(partial(peer, x, y, batch)) for _ in range(2))
        except torch.OutOfMemoryError:
            return np.inf

    return min((max(len(x), len(y)) >> halvings for halvings in range(5)), key=trial)


def compare(x: Array, y: Array, clock: Clock, turns: int) -> Array:
    """Seconds for ours and for pysiglib, after checking that they agree."""
    ours, theirs = partial(signature_gram, x, y, backend="cuda"), partial(peer, x, y, best_batch(x, y, clock))
    np.testing.assert_allclose(theirs(), ours(), rtol=1e-9)
    return np.median([[clock(ours), clock(theirs)] for _ in range(turns)], axis=0)


def cpu_seconds(x: Array, y: Array) -> float:
    """On one thread, scaled from a few rows of the matrix."""
    rows = x[:64]
    return min(seconds(partial(signature_gram, rows, y, threads=1)) for _ in range(3)) * len(x) / len(rows)


def describe(x: Array, y: Array, ours: float, theirs: float) -> str:
    size = f"{x.shape[1]} x {x.shape[2]}, {len(x)} x {len(y)} pairs"
    return f"{size}: {1e3 * ours:.3f} ms; pysiglib {1e3 * theirs:.2f} ms, {theirs / ours:.1f}x"


def main() -> None:
    rng = np.random.default_rng(0)
    cases = [
        [rng.normal(size=(n, points, channels)).cumsum(axis=1) / np.sqrt(points * channels) for n in counts]
        for points, channels, *counts in SHAPES + LARGER
    ]
    print(f"{torch.cuda.get_device_name()}, pysiglib {version('pysiglib')}")
    print("NumPy to NumPy")  # First, because a profiler can slow launches even after it has stopped.
    for x, y in cases:
        ours, theirs = compare(x, y, seconds, turns=15)
        print(f"{describe(x, y, ours, theirs)}; {cpu_seconds(x, y) / ours:.0f}x one CPU thread")
    print("Device work alone")
    for x, y in cases:
        ours, theirs = compare(x, y, device_seconds, turns=5)
        rate = len(x) * len(y) * operations(*x.shape[1:]) / ours
        print(f"{describe(x, y, ours, theirs)}; {rate / 1e12:.1f} TFLOP/s")


if __name__ == "__main__":
    main()
