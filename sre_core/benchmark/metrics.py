"""Distances between two sets of draws."""

import numpy as np
import ot
from scipy.spatial.distance import cdist

from sre_core.arrays import Array


def wasserstein(a: Array, b: Array, draws: int = 500) -> float:
    """The Euclidean Wasserstein-1 distance between `draws` evenly spaced rows of each."""
    a, b = (x[np.linspace(0, len(x) - 1, min(draws, len(x))).astype(int)] for x in (a, b))
    return float(ot.emd2([], [], cdist(a, b), numItermax=1_000_000))


def mean_distance(a: Array, b: Array) -> float:
    return float(np.linalg.norm(a.mean(axis=0) - b.mean(axis=0)))
