"""Summing up and judging predictions. Each score is proper, in the data's unit, and better when smaller."""

from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.store.summary import Coverage, Estimate

_POOR = 0.8
"""90% intervals that cover less than this, and surely less than they claim, are too narrow to use."""


def crps(draws: Array, truth: Array) -> Array:
    """E|X − y| − E|X − X′| / 2, without bias, for draws (m, …) and the truth (…)."""
    m, ordered = len(draws), np.sort(draws, axis=0)
    return np.abs(draws - truth).mean(axis=0) - np.tensordot(2 * np.arange(m) + 1 - m, ordered, 1) / (m * (m - 1))


def interval_score(low: Array, high: Array, truth: Array, level: float = 0.9) -> Array:
    """The interval's width, plus 2 / (1 − level) times the distance by which it misses (Gneiting and Raftery, 2007)."""
    return high - low + 2 / (1 - level) * (np.maximum(low - truth, 0) + np.maximum(truth - high, 0))


def coverage(low: Array, high: Array, truth: Array) -> Coverage:
    """Each is (cases, steps), with NaN for no truth. The steps of one case are no independent tests."""
    slack = 1e-9 * np.abs(truth)
    hits = np.nanmean(np.where(np.isnan(truth), np.nan, (low - slack <= truth) & (truth <= high + slack)), axis=1)
    # Had they been independent, this error would be the right one; it is the least that can be claimed.
    error = max(hits.std() / np.sqrt(len(hits)), np.sqrt(0.09 / np.isfinite(truth).sum()))
    score, share = float(np.nanmean(interval_score(low, high, truth))), float(hits.mean())
    return Coverage(coverage_90=share, interval_score=score, too_narrow=bool(share < min(_POOR, 0.9 - 2.5 * error)))


def coverage_of_draws(draws: Array, truth: Array) -> Coverage:
    return coverage(quantiles(draws, 0.05), quantiles(draws, 0.95), truth)


def quantiles(draws: Array, levels: Any) -> Array:
    """Over the first axis. Each is one of the draws, so that counts stay whole."""
    return np.nanquantile(draws, levels, axis=0, method="inverted_cdf")


def estimate_of(draws: Array) -> Estimate:
    low, middle, high = quantiles(draws, [0.05, 0.5, 0.95]).tolist()
    return Estimate(mean=float(np.nanmean(draws)), sd=float(np.nanstd(draws)), q05=low, q50=middle, q95=high)
