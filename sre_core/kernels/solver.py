"""The signature kernel's grid, solved for several pairs of series at once, in the precision of the series.

With κ(a, b) = exp(−‖a − b‖² / bandwidth), k(x, y) is the last corner of a grid that is 1 on its first edges:

    K[i+1, j+1] = (K[i+1, j] + K[i, j+1]) (1 + g/2 + g²/12) − K[i, j] (1 − g²/12)

(Salvi et al., "The Signature Kernel is the solution of a Goursat PDE", 2021). The grid is swept in strips
of columns narrow enough to stay in the first-level cache. Everything lives in one scratch array of
(slots, lanes), and the integer arguments below are offsets into it.
"""

import numpy as np
from numba import njit

from sre_core.arrays import Array
from sre_core.kernels.compiling import compiled
from sre_core.kernels.lanes import BYTES, exp2, fma, load, store

INCREMENT, INTEGRAL, MEAN = range(3)
"""What drives the grid: κ's second difference, or κ itself. MEAN skips the grid and only adds κ up."""

STRIP = 32
_inlined = njit(nogil=True, forceinline=True, error_model="numpy")


@_inlined
def _distances(work: Array, point: int, path: int, channels: int, count: int, out: int) -> None:
    for j in range(count):
        step = load(work, point) - load(work, path + j * channels)
        total = step * step
        for c in range(1, channels):
            step = load(work, point + c) - load(work, path + j * channels + c)
            total = fma(step, step, total)
        store(work, out + j, total)


@_inlined
def _static(work: Array, distances: int, scale: float, count: int, out: int) -> None:
    for j in range(count):
        store(work, out + j, exp2(load(work, distances + j) * scale))


@_inlined
def _increments(work: Array, distances: int, scale: float, count: int, above: int, out: int) -> None:
    """κ's second difference; `above` holds the previous row's first difference and receives this row's."""
    left = exp2(load(work, distances) * scale)
    for j in range(count):
        right = exp2(load(work, distances + j + 1) * scale)
        step = right - left
        store(work, out + j, step - load(work, above + j))
        store(work, above + j, step)
        left = right


@_inlined
def _advance(work: Array, drive: int, gain: float, count: int, split: int, row: int, edge: int) -> None:
    """Move `row` down by one cell, in `split` steps; `edge` passes K from one strip to the next."""
    half, twelfth = gain / 2, gain * gain / 12
    for step in range(split):
        corner, left = load(work, row), load(work, edge + step)
        store(work, row, left)
        for j in range(count):
            g = load(work, drive + j)
            minus = fma(g * g, twelfth, -1.0)
            plus = fma(g, fma(g, twelfth, half), 1.0)
            for at in range(row + 1 + j * split, row + 1 + (j + 1) * split):
                up = load(work, at)
                left = fma(left + up, plus, corner * minus)
                store(work, at, left)
                corner = up
        store(work, edge + step, left)


@_inlined
def _advance_by_rises(work: Array, drive: int, gain: float, count: int, row: int, edge: int) -> None:
    """`_advance` for split = 1 and few digits. It holds K − 1, and its rise from row to row, to spare them:

    D[j+1] = D[j]·(1 + a) + (K[i, j] + K[i, j+1])·a + K[i, j]·b,   with b = g²/12 and a = g/2 + b.
    """
    half, twelfth = gain / 2, gain * gain / 12
    rise, corner = load(work, edge) - load(work, row), load(work, row) + 1.0
    store(work, row, load(work, edge))
    for j in range(count):
        g, up = load(work, drive + j), load(work, row + 1 + j)
        b, whole = g * g * twelfth, up + 1.0
        a = fma(g, half, b)
        rise = fma(rise, a + 1.0, fma(corner + whole, a, corner * b))
        store(work, row + 1 + j, up + rise)
        corner = whole
    store(work, edge, load(work, row + count))


@_inlined
def _advance_halved(work: Array, drive: int, gain: float, count: int, row: int, edge: int) -> None:
    """`_advance` for split = 2, with a cell's four sub-cells finished in registers."""
    half, twelfth = gain / 2, gain * gain / 12
    corner, upper, lower = load(work, row), load(work, edge), load(work, edge + 1)
    store(work, row, lower)
    for j in range(count):
        g = load(work, drive + j)
        minus = fma(g * g, twelfth, -1.0)
        plus = fma(g, fma(g, twelfth, half), 1.0)
        for k in range(2):
            at = row + 1 + 2 * j + k
            up = load(work, at)
            middle = fma(upper + up, plus, corner * minus)
            lower = fma(lower + middle, plus, upper * minus)
            store(work, at, lower)
            corner, upper = up, middle
    store(work, edge, upper)
    store(work, edge + 1, lower)


@_inlined
def _fill(work: Array, start: int, count: int, value: float) -> None:
    for slot in range(start, start + count):
        store(work, slot, value)


@compiled(nogil=True, error_model="numpy")
def _sweep(work: Array, nx: int, ny: int, channels: int, lift: int, split: int, scales: Array, gains: Array) -> None:
    """Solve every setting for the paths packed in `work`, sharing distances. Slot s receives setting s."""
    overlap = 1 if lift == INCREMENT else 0
    x = len(scales)
    y = x + nx * channels
    distances = y + ny * channels
    drive = distances + STRIP + 1
    states, size = drive + STRIP, _state_size(nx, split)
    rises = _by_rises(work, lift, split)
    one = 0.0 if rises else 1.0
    _fill(work, 0, len(scales), 0.0 if lift == MEAN else one)
    _fill(work, states, len(scales) * size, one)
    for start in range(0, ny - overlap, STRIP):
        count = min(STRIP, ny - overlap - start)
        for i in range(nx):
            _distances(work, x + i * channels, y + start * channels, channels, count + overlap, distances)
            for s in range(len(scales)):
                above = states + s * size
                row = above + STRIP
                edge = row + STRIP * split + 1 + (i - overlap) * split
                if i == 0:
                    _fill(work, row, count * split + 1, one)
                if lift == INCREMENT:
                    _increments(work, distances, scales[s], count, above, drive)
                elif s == 0 or scales[s] != scales[s - 1]:
                    _static(work, distances, scales[s], count, drive)
                if lift == MEAN:
                    for j in range(count):
                        store(work, s, fma(load(work, drive + j), gains[s], load(work, s)))
                elif i >= overlap:
                    if rises:
                        _advance_by_rises(work, drive, gains[s], count, row, edge)
                    elif split == 1:  # A literal, so that the inner loops compile away.
                        _advance(work, drive, gains[s], count, 1, row, edge)
                    elif split == 2:
                        _advance_halved(work, drive, gains[s], count, row, edge)
                    else:
                        _advance(work, drive, gains[s], count, split, row, edge)
                    if i == nx - 1:
                        store(work, s, load(work, row + count * split))


@_inlined
def _by_rises(work: Array, lift: int, split: int) -> bool:
    return work.itemsize == 4 and split == 1 and lift != MEAN


@_inlined
def _state_size(nx: int, split: int) -> int:
    """Slots per setting: a row of κ's differences, a row of K and a column of K."""
    return STRIP + (STRIP * split + 1) + nx * split


@compiled(nogil=True, error_model="numpy")
def solve(
    x: Array,
    y: Array,
    lift: int,
    split: int,
    scales: Array,
    gains: Array,
    paired: bool,
    first: int,
    start: int,
    stop: int,
    out: Array,
) -> None:
    """Fill `out[setting, i, first : first + lanes]` with k(x[i], y[j]) for i from `start` to `stop`.

    If `paired`, fill `out[setting, 0, j]` with k(x[j], y[j]) instead. κ = 2^(scale · distance²), and
    g = gain × the lift's drive.
    """
    (_, nx, channels), ny, settings = x.shape, y.shape[1], len(scales)
    slots = settings * (1 + _state_size(nx, split)) + (nx + ny) * channels + 2 * STRIP + 1
    width = BYTES // x.itemsize
    memory = np.zeros((slots + 1) * width, x.dtype)
    work = memory[(-np.intp(memory.ctypes.data)) % 64 // x.itemsize :]  # Aligned, so no load straddles cache lines.
    used = min(width, len(y) - first)
    for lane in range(used):
        for c in range(channels):
            for t in range(ny):
                work[(settings + (nx + t) * channels + c) * width + lane] = y[first + lane, t, c]
            for t in range(nx if paired else 0):
                work[(settings + t * channels + c) * width + lane] = x[first + lane, t, c]
    for i in range(start, stop):
        for t in range(0 if paired else nx):
            for c in range(channels):
                store(work, settings + t * channels + c, x[i, t, c])
        _sweep(work, nx, ny, channels, lift, split, scales, gains)
        for s in range(settings):
            for lane in range(used):
                out[s, i, first + lane] = work[s * width + lane] + (1.0 if _by_rises(work, lift, split) else 0.0)
