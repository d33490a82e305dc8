"""Gram matrices on a GPU, beside pysiglib on the same one: python benchmarks/gram_gpu.py

Increment lift, float64, dyadic order 1. The libraries take turns, and each gives its median time. Ours is timed
from NumPy arrays to a NumPy array; pysiglib's series are on the device already, and its result stays there.
"""

from functools import partial
from importlib.metadata import version

import numpy as np
import pysiglib
import torch
from gram import SHAPES, operations, seconds

from sre_core import signature_gram
from sre_core.arrays import Array
from sre_core.kernels.blocks import BLOCK

# A study's block at the default method's length, and a matrix large enough to hide every fixed cost.
LARGER = [(64, 3, BLOCK, BLOCK), (101, 3, 1024, 1024)]
TURNS = 15


def compare(x: Array, y: Array) -> Array:
    """Seconds for ours, pysiglib and ours on one CPU thread, after checking that the two on the GPU agree."""
    ours = partial(signature_gram, x, y, backend="cuda")
    tensors = [torch.tensor(paths, device="cuda") for paths in (x, y)]

    def peer(batch: int) -> torch.Tensor:
        gram = pysiglib.sig_kernel_gram(*tensors, dyadic_order=1, static_kernel=pysiglib.RBFKernel(1), max_batch=batch)
        torch.cuda.synchronize()
        return gram

    def trial(batch: int) -> float:
        try:
            return min(seconds(partial(peer, batch)) for _ in range(3))
        except torch.OutOfMemoryError:
            return np.inf

    longest = max(len(x), len(y))
    batch = min((longest >> halvings for halvings in range(5)), key=trial)
    np.testing.assert_allclose(peer(batch).cpu().numpy(), ours(), rtol=1e-9)
    times = np.median([[seconds(ours), seconds(partial(peer, batch))] for _ in range(TURNS)], axis=0)
    rows = x[:64]  # The CPU's time is proportional to the number of rows.
    cpu = min(seconds(partial(signature_gram, rows, y, threads=1)) for _ in range(3)) * len(x) / len(rows)
    return np.append(times, cpu)


def main() -> None:
    rng = np.random.default_rng(0)
    print(f"{torch.cuda.get_device_name()}, pysiglib {version('pysiglib')}")
    for points, channels, n, m in SHAPES + LARGER:
        x, y = (rng.normal(size=(k, points, channels)).cumsum(axis=1) / np.sqrt(points * channels) for k in (n, m))
        ours, peer, cpu = compare(x, y)
        rate = n * m * operations(points, channels) / ours
        print(
            f"{points} x {channels}, {n} x {m} pairs: {1e3 * ours:.2f} ms, {rate / 1e12:.1f} TFLOP/s; "
            f"pysiglib {1e3 * peer:.2f} ms, {peer / ours:.1f}x; {cpu / ours:.0f}x one CPU thread"
        )


if __name__ == "__main__":
    main()
