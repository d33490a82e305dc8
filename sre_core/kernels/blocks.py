"""A Gram matrix assembled from blocks, by whoever maps over them."""

from typing import Protocol

import numpy as np

from sre_core.arrays import Array, Mapper

BLOCK = 256
"""Series per side of a block. It never depends on the cluster, so neither does any result."""


class SeriesKernel(Protocol):
    def __call__(self, x: Array, y: Array | None = None, /) -> Array:
        """Gram blocks (settings, len x, len y); y=None means x against itself."""


def landmark_gram(kernel: SeriesKernel, paths: Array, landmarks: int, mapper: Mapper, block: int = BLOCK) -> Array:
    """k(every path, the first `landmarks` paths), as (settings, n, landmarks).

    Each call receives only its own paths, and each block of the symmetric part is computed once.
    """
    n = len(paths)
    columns = [slice(start, min(start + block, landmarks)) for start in range(0, landmarks, block)]
    rows = columns + [slice(start, min(start + block, n)) for start in range(landmarks, n, block)]
    pairs = [(row, column) for row in rows for column in columns if column.start <= row.start]
    blocks = mapper(kernel, ((paths[row], None if row == column else paths[column]) for row, column in pairs))
    gram = np.empty((0, n, landmarks))
    for (row, column), values in zip(pairs, blocks, strict=True):
        if not len(gram):
            gram = np.empty((len(values), n, landmarks))
        gram[:, row, column] = values
        if row.stop <= landmarks:
            gram[:, column, row] = values.transpose(0, 2, 1)
    return gram
