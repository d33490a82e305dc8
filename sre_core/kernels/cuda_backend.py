"""The signature kernel on an NVIDIA GPU, through CuPy.

Nothing here touches CuPy until a Gram matrix is asked for, so a kernel can be built where there is no GPU
and sent to a worker that has one.
"""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.kernels import solver
from sre_core.kernels.wavefront import THREADS, Variant, Wavefront, tiles

ROOM = 2**24
"""Doubles of device memory for a process: 128 MiB, which holds a pair at the limits and the highest dyadic order."""

_TOLERANCE = 1e-8
"""Leaves room for rounding over the millions of sub-cells of the highest dyadic order."""

_TURN = threading.Lock()
"""Threads take turns with the one workspace. A single call fills the device anyway."""


def require_cuda() -> None:
    """Refuse unless this process has a GPU that agrees with the CPU."""
    with _TURN, _explained():
        _checked_kernel(Variant.of(solver.INCREMENT, 1, 1, 2))


def cuda_gram(x: Array, y: Array | None, lift: int, split: int, scales: Array, gains: Array) -> Array:
    """Gram blocks (settings, len x, len y), with the arguments of `solver.solve`; y=None means x against itself."""
    settings = np.column_stack([scales, gains])
    out = np.empty((len(settings), len(x), len(x if y is None else y)))
    done = 0
    with _TURN, _explained():
        while done < len(settings):
            variant = Variant.of(lift, split, len(settings) - done, x.shape[2])
            shared = slice(done, done := done + variant.settings)
            _fill(_checked_kernel(variant), variant, settings[shared], x, y, out[shared])
    return out


def _fill(
    kernel: Any, variant: Variant, settings: Array, x: Array, y: Array | None, out: Array, threads: int = THREADS
) -> None:
    other = x if y is None else y
    if not (out.size and variant.cells(x.shape[1]) and variant.cells(other.shape[1])):
        out[:] = 1  # A single point has no increments.
        return
    front = Wavefront.of(variant, x.shape[1], other.shape[1], threads)
    for rows, columns in tiles(variant, front.edge, x.shape, other.shape, y is None, ROOM):
        diagonal = y is None and rows == columns
        tile = out[:, rows, columns]
        _solve_tile(kernel, front, settings, x[rows], other[columns], diagonal, tile)
        if y is None and not diagonal:
            out[:, columns, rows] = tile.transpose(0, 2, 1)


def _solve_tile(
    kernel: Any, front: Wavefront, settings: Array, x: Array, y: Array, symmetric: bool, out: Array
) -> None:
    (n, nx, channels), (m, ny, _) = x.shape, y.shape
    memory, staging = _workspace()
    # One copy each way, because for a small matrix a copy takes as long as the arithmetic.
    size = _pack(staging, settings, x.transpose(0, 2, 1), y.transpose(0, 2, 1))
    memory[:size].set(staging[:size])
    grid = front.grid(n * (n + 1) // 2 if symmetric else n * m)
    for first in front.bands:
        kernel(*grid, (memory, *np.array([n, m, nx, ny, channels, symmetric, front.team, first], np.int32)))
    out.fill(0)  # The first write to fresh pages is slow, so it is done while the device works.
    out[:] = memory[size : size + out.size].get(out=staging[: out.size]).reshape(out.shape)


def _pack(buffer: Array, *parts: Array) -> int:
    """Lay the parts end to end and give their size. np.concatenate would copy each transposed part twice."""
    end = 0
    for part in parts:
        buffer[end : end + part.size].reshape(part.shape)[:] = part
        end += part.size
    return end


@cache
def _workspace() -> tuple[Any, Array]:
    """The device's memory, and page-locked host memory for the copies, which the device reads and writes directly.

    A tile's paths and its results each fit half of the room, and use the host's buffer in turn.
    """
    cupy = import_module("cupy")
    memory = cupy.empty(ROOM, np.float64)
    return memory, np.ndarray(ROOM // 2, np.float64, cupy.cuda.alloc_pinned_memory(memory.nbytes // 2))


@contextmanager
def _same_locale() -> Iterator[None]:
    """NVRTC leaves the calling thread in the C locale, after which Python would read text files as ASCII."""
    use = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(("uselocale", ctypes.CDLL(None)))
    before = use(None)
    try:
        yield
    finally:
        use(before)


@cache
@_same_locale()
def _checked_kernel(variant: Variant) -> Any:
    """Compile a variant, and compare it with the CPU solver: in one band, and symmetric in several."""
    _workspace()  # First, since with no device this gives a plainer message than the compiler does.
    kernel = import_module("cupy").RawKernel(variant.source(), "sweep")
    points, channels = 5 * variant.rows - 1, variant.channels or 11
    walks = np.random.default_rng(0).normal(size=(5, points, channels)).cumsum(axis=1) / np.sqrt(points * channels)
    scales = -np.linspace(1, 2, variant.settings)
    gains = -scales / variant.split**2 / (1 if variant.lift == solver.INCREMENT else points**2)
    for y, threads in ((walks[:3, 1:].copy(), THREADS), (None, 2 * variant.repeat)):
        other = walks if y is None else y
        expected, found = np.empty((2, variant.settings, len(walks), len(other)))
        solver.solve(walks, other, variant.lift, variant.split, scales, gains, False, 0, 0, len(walks), expected)
        _fill(kernel, variant, np.column_stack([scales, gains]), walks, y, found, threads)
        if not (error := np.abs(found - expected).max() / np.abs(expected).max()) < _TOLERANCE:
            raise _refusal(f"its values differ from the CPU's by {error:.1e}", "Check the GPU and its driver")
    return kernel


@contextmanager
def _explained() -> Iterator[None]:
    """CuPy's errors share no base class, and not all of them survive the trip back from a worker."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise _refusal(f"memory is short ({error})", "Use fewer workers for each GPU") from None
    except ImportError as error:
        raise _refusal(f"CuPy does not load ({error})", "Run pip install 'signature-sre[cuda]' there") from None
    except Exception as error:
        raise _refusal(f"CUDA failed ({error})", "Give it an NVIDIA GPU, with a driver that suits CuPy") from None


def _refusal(cause: str, remedy: str) -> InputError:
    return InputError(
        f"backend 'cuda' cannot run on {platform.node()}: {' '.join(cause.split())}. "
        f"{remedy}, or leave `backend` out to use the CPU."
    )
