"""How a Gram matrix is cut up for `sweep.cu`: into tiles of pairs, and each pair's grid into bands of rows.

This is arithmetic only, and needs no device.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from math import isqrt

from sre_core.errors import InputError
from sre_core.kernels.solver import INCREMENT, INTEGRAL, MEAN

THREADS = 256
"""The largest team. A block of this size can have every register that a thread may use."""

_BLOCK = 128
"""Small teams share a block of about this many threads: a warp for each of a multiprocessor's schedulers."""

_CELLS = 2**34
"""Sub-cells in a tile, so that an interruption never waits long for the device."""

# These keep a thread's state within its registers.
_FINEST = 8
_STATE = 64
_MOST_ROWS = 8
_MOST_SETTINGS = 4
_MOST_CHANNELS = 8


@dataclass(frozen=True)
class Variant:
    """What the kernel is compiled for. `channels` is 0 if the count is left to each launch."""

    lift: int
    split: int
    settings: int
    channels: int

    @classmethod
    @lru_cache
    def of(cls, lift: int, split: int, settings: int, channels: int) -> "Variant":
        """The variant that takes as many of the settings as one sweep can."""
        split = 1 if lift == MEAN else split
        shared = min(settings, max(1, _MOST_SETTINGS // split))
        return cls(lift, split, shared, channels if channels <= _MOST_CHANNELS else 0)

    @property
    def fine(self) -> int:
        return min(self.split, _FINEST)

    @property
    def repeat(self) -> int:
        return self.split // self.fine

    @property
    def rows(self) -> int:
        """For each thread. A row takes a point of x, and for each setting a side of K and a value of κ."""
        return 1 if self.repeat > 1 else min(_MOST_ROWS, _STATE // (self.channels + self.settings * (self.fine + 1)))

    def cells(self, points: int) -> int:
        """Along a series of this length. Each has `fine` sub-cells a side."""
        return (points - (self.lift == INCREMENT)) * self.repeat

    def source(self) -> str:
        macros = {
            "INCREMENT": INCREMENT,
            "INTEGRAL": INTEGRAL,
            "MEAN": MEAN,
            "LIFT": self.lift,
            "SETTINGS": self.settings,
            "FINE": self.fine,
            "REPEAT": self.repeat,
            "ROWS": self.rows,
            "CHANNELS": self.channels,
            "THREADS": THREADS,
        }
        header = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        return header + files("sre_core.kernels").joinpath("sweep.cu").read_text("ascii")


@dataclass(frozen=True)
class Wavefront:
    """How one pair's grid is solved."""

    team: int
    """Threads for each pair."""
    bands: range
    """Each launch's first row. The last band ends with the grid, so the first may start before it."""
    edge: int
    """Doubles that a pair carries from one band to the next."""

    @classmethod
    @lru_cache
    def of(cls, variant: Variant, nx: int, ny: int, threads: int = THREADS) -> "Wavefront":
        rows = variant.cells(nx)
        count = -(-rows // (threads * variant.rows))
        team = -(-rows // (count * variant.rows))
        height = team * variant.rows
        edge = variant.cells(ny) * variant.settings * variant.fine if count > 1 else 0
        return cls(team, range(rows - count * height, rows, height), edge)

    def grid(self, pairs: int) -> tuple[tuple[int], tuple[int]]:
        """The number of blocks, and of threads in each."""
        teams = max(1, _BLOCK // self.team)
        return (-(-pairs // teams),), (teams * self.team,)


def tiles(
    variant: Variant, edge: int, x: tuple[int, ...], y: tuple[int, ...], symmetric: bool, room: int
) -> Iterator[tuple[slice, slice]]:
    """Rows and columns of the matrix for batches of the shapes x and y, each tile within `room` doubles.

    Settings and paths get half of the room; results and edges get the other half. Of a symmetric matrix,
    only tiles on and above the diagonal are given.
    """
    (n, nx, channels), (m, ny, _) = x, y
    half = room // 2 - 2 * variant.settings
    series, pairs = half // (2 * max(nx, ny) * channels), half // (variant.settings + edge)
    if not series or not pairs:
        raise InputError(
            f"Series of {max(nx, ny):,} points and {channels:,} channels are too large for backend 'cuda' at this "
            "dyadic order. Thin them, or leave `backend` out to use the CPU."
        )
    pairs = max(1, min(pairs, _CELLS // (nx * ny * variant.split**2)))
    height = min(n, series, isqrt(pairs) if symmetric else max(isqrt(pairs), pairs // m))
    width = height if symmetric else min(series, pairs // height)
    for i in range(0, n, height):
        for j in range(i if symmetric else 0, m, width):
            yield slice(i, i + height), slice(j, j + width)
