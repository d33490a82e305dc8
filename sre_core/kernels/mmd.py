"""The maximum mean discrepancy between two series' sets of points."""

from dataclasses import dataclass

from sre_core.arrays import Array
from sre_core.kernels.signature import SignatureKernel


@dataclass(frozen=True)
class SquaredMMD:
    """Unbiased MMD² = mean_{i≠j} κ(x_i, x_j) + mean_{i≠j} κ(y_i, y_j) − 2·mean κ(x_i, y_j); it can be negative."""

    bandwidth: float
    backend: str = "numba"

    def __call__(self, x: Array, y: Array | None = None) -> Array:
        mean = SignatureKernel("mean", [(self.bandwidth, 1)], backend=self.backend)

        def within(paths: Array) -> Array:
            return (mean.diagonal(paths) * paths.shape[1] - 1) / (paths.shape[1] - 1)

        return within(x)[:, :, None] + within(x if y is None else y)[:, None, :] - 2 * mean(x, y)
