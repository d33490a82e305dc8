"""What declared noise costs, by the number of values: python benchmarks/values.py

Each line is a whole calibration of 100 runs in 2 rounds, beyond the simulator, and its ratio to the first.
"""

import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from sre_core import Study, run_study
from sre_core.arrays import Array

PRIOR = {"size": stats.lognorm(0.5, scale=100), "peak": stats.uniform(0.3, 0.4), "width": stats.uniform(0.1, 0.1)}
TRUTH = {"size": 120, "peak": 0.45, "width": 0.14}
SHAPES = ((300, 1), (3000, 1), (100, 30))


def waves(times: int, channels: int, params: dict[str, float], rng: np.random.Generator | None = None) -> Array:
    lag = np.linspace(0, 1, times)[:, None] - params["peak"] - 0.005 * np.arange(channels)
    return 1 + params["size"] * np.exp(-((lag / params["width"]) ** 2) / 2)


def calibrate(times: int, channels: int) -> tuple[float, float]:
    """CPU seconds, and the worst mean's distance from the truth in posterior sds."""
    observed = pd.DataFrame(np.random.default_rng(0).poisson(waves(times, channels, TRUTH))).add_prefix("x")
    noise = {name: {"noise": "poisson"} for name in observed}
    study = Study(partial(waves, times, channels), PRIOR, observed, measurement=noise, budget=100, rounds=2)
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        draws = run_study(study, folder, workers=1).draws
    return time.process_time() - start, ((draws.mean() - pd.Series(TRUTH)) / draws.std()).abs().max()


if __name__ == "__main__":
    calibrate(30, 1)  # So that no line pays for imports and compilation.
    found = {shape: calibrate(*shape) for shape in SHAPES}
    for (times, channels), (seconds, off) in found.items():
        print(
            f"{times} × {channels}: {seconds:.1f} s, {seconds / found[SHAPES[0]][0]:.1f}×, {off:.1f} sd from the truth"
        )
