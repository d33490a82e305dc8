"""A result's failed runs in words, and as a figure of where they lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.checks.failures import Cause, causes, is_clear, shortened, sides
from sre_core.checks.rounding import to_width
from sre_core.report.charts import Axis, Chart, Figure, Key, scale_for, used
from sre_core.store.simulations import Record

_LISTED, _LOG, _SHOWN = 8, 900, 1000
_TONES = ("odd", "other", "third")
_STATUSES = {
    "error": "raised an error",
    "crash": "crashed",
    "nonfinite": "gave no finite value",
    "shape": "gave output of the wrong shape",
    "timeout": "timed out",
    "killed": "ran out of memory, or got killed",
    "lost": "went down with a worker",
}


class Told(NamedTuple):
    headline: str
    reason: str
    where: str
    example: int
    log: str
    """What that run printed last."""


class Failures(NamedTuple):
    runs: int
    failed: int
    causes: list[Told]
    unlisted: int
    """Runs with rarer causes."""


def failures(records: Sequence[Record], names: Sequence[str]) -> Failures:
    found, theta = causes(records), np.array([record.theta for record in records])
    counts = [len(cause.records) for cause in found]
    told = [_told(cause, _where(theta, _among(records, [cause]), names)) for cause in found[:_LISTED]]
    return Failures(len(records), sum(counts), told, sum(counts[_LISTED:]))


def figure(records: Sequence[Record], names: Sequence[str]) -> Figure:
    """On the two parameters that tell most about the commonest causes; or on the only one, against the run's number."""
    found, theta = causes(records), np.array([record.theta for record in records])
    ranked = [side for cause in found[: len(_TONES)] for side in sides(theta, _among(records, [cause]))]
    order = list(
        dict.fromkeys([*(side.parameter for side in sorted(ranked, key=lambda s: -s.gain)), *range(len(names))])
    )
    x = theta[:, order[0]]
    title, y = (names[order[1]], theta[:, order[1]]) if order[1:] else ("run", np.array([r.index for r in records]))
    chart = Chart(title, Axis.around([x], scale_for(x), names[order[0]]), Axis.around([y], scale_for(y)), [])
    groups = [(Key("dots", "faint", "succeeded"), ~_among(records, found))]
    for number, (tone, cause) in enumerate(zip(_TONES, found, strict=False), 1):
        groups.append((Key("dots", tone, f"cause {number}"), _among(records, [cause])))
    groups.append((Key("dots", "data", "other causes"), _among(records, found[len(_TONES) :])))
    for key, rows in groups:
        step = 1 + len(records) // _SHOWN
        chart.add(key.shape, key.tone, (x[rows][::step], y[rows][::step]))
    legend = used([key for key, _ in groups], [chart])
    return Figure("failures", "Where runs failed", "Each point is a run, at its parameters.", "wide", legend, [chart])


def _among(records: Sequence[Record], found: Sequence[Cause]) -> Array:
    return np.isin([record.index for record in records], [record.index for cause in found for record in cause.records])


def _told(cause: Cause, where: str) -> Told:
    count, first = len(cause.records), cause.records[0]
    headline = f"{count} run{'s' * (count > 1)} {_STATUSES.get(cause.status, 'failed')}"
    lines = [shortened(line, _LOG // 3) for line in first.message.splitlines()[1:]]
    kept = int(np.searchsorted(np.cumsum([len(line) + 20 for line in reversed(lines)]), _LOG))
    return Told(headline, cause.reason, where, first.index, "\n".join(lines[len(lines) - kept :]))


def _where(theta: Array, failed: Array, names: Sequence[str]) -> str:
    side = next(iter(sides(theta, failed)), None)
    if side is None or not is_clear(side, len(names)):
        return "No one parameter sets them apart." * int(failed.sum() > 1)
    cut = to_width((side.last + side.first_beyond) / 2, 5 * abs(side.last - side.first_beyond))
    if not (theta[:, side.parameter] % 1).any():
        place = f"is {side.last:.0f} or {'more' if side.above else 'less'}"
    else:
        place = f"is {'above' if side.above else 'below'} about {cut}"
    return (
        f"Where {names[side.parameter]} {place}, {side.failed} of {side.runs} runs failed in this way; "
        f"elsewhere, {failed.sum() - side.failed} of {len(failed) - side.runs}."
    )
