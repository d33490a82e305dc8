"""What a fit says of runs that it has not seen. The checks, and each observation's temperature, come from here."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from sre_core.arrays import Array
from sre_core.files.codec import stored


@stored("lines")
@dataclass(frozen=True)
class Lines:
    """log r along a few lines through each run's z. The middle point of each is z itself.

    A sharp ratio tells every run from every other at any temperature. Points this near it cannot tell apart.
    """

    offsets: Array
    """(points,), in sds of the runs."""
    axes: Array
    """(runs, lines): which whitened axis each line follows."""
    logits: Array
    base: Array
    """(runs, lines, points), like `logits`: the log of the runs' density, times the width that a point stands for."""
    folds: Array
    """(runs,). Runs of one fold were scored by one fit, and so share its errors."""

    def gains(self, temperature: float = 1.0) -> Array:
        """(runs, lines): the nats by which a series raises the density of its true z, along each line."""
        after, before = (log_softmax(x, axis=2) for x in (temperature * self.logits + self.base, self.base))
        return (after - before)[:, :, len(self.offsets) // 2]

    def derivatives(self) -> tuple[Array, Array]:
        """log r's slope at the true z, and minus its second derivative, each (runs, lines)."""
        ahead = np.searchsorted(self.offsets, 0.1)  # A tenth of an sd: well above the rounding of single precision.
        step, up, down = self.offsets[ahead], self.logits[:, :, ahead].astype(float), self.logits[:, :, -1 - ahead]
        return (up - down) / (2 * step), -(up + down) / step**2


@stored("held-out")
@dataclass(frozen=True)
class HeldOut:
    """logits[i, j] = log r(x_i, z_j), from a fit that never saw x_i. Series i was simulated at z_i."""

    z: Array
    logits: Array
    lines: Lines | None = None
    """Only the default method has them."""

    def take(self, rows: Array) -> "HeldOut":
        parts = ("axes", "logits", "base", "folds")
        lines = self.lines and replace(self.lines, **{name: getattr(self.lines, name)[rows] for name in parts})
        return HeldOut(self.z[rows], self.logits[np.ix_(rows, rows)], lines)


def is_unresolved(logits: Array) -> bool:
    """Whether, on a quarter of the lines (…, points), the ratio falls by 2 nats between the truth and its neighbours.

    Then it is narrower than the points are apart, and any sharpening looks like a gain. The sharp direction is part of
    every line, so nothing tests the others.
    """
    middle = logits.shape[-1] // 2
    return bool(np.quantile(logits[..., [middle - 1, middle + 1]].mean(axis=-1), 0.25) < -2)


def information(logits: Array) -> Array:
    """f_ii − log mean_j e^f_ij for each series: how much better than chance it picks out its own z, in nats."""
    return np.diagonal(log_softmax(logits, axis=1)) + np.log(logits.shape[1], dtype=logits.dtype)
