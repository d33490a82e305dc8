"""Why runs failed, and where in the prior."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from sre_core.arrays import Array
from sre_core.store.simulations import Record

_LONGEST = 240
_PLACE = re.compile(r" \([^()]+, line \d+\)")
_ENDED = re.compile(r"exited with code \d+$|ended by signal ")
_COMPLAINT = re.compile(r"(?i)error|exception|fatal|panic|assert")
_PARTICULARS = re.compile(r"(?i)\S*/\S+|(?:\b(?:0x)?[\da-f]*\d[\da-f]*|\d+|\bnan\b|\binf\b)[\de.,+\s-]*|-")
_CLEAR = 6.0
"""Nats, beyond the log of the number of parameters. The best cut through failures at random seldom gains as much."""


class Cause(NamedTuple):
    status: str
    reason: str
    """One line, in the words of the first of these runs."""
    records: list[Record]


class Side(NamedTuple):
    """The runs on one side of a cut through one parameter."""

    parameter: int
    above: bool
    last: float
    first_beyond: float
    """The parameter's values on either side of the cut."""
    runs: int
    failed: int
    gain: float
    """In log likelihood, of one rate of failure on each side over one for all runs."""


def causes(records: Iterable[Record]) -> list[Cause]:
    """The failed runs among these, the commonest cause first. Messages that differ only in numbers or paths are one."""
    groups = defaultdict(list)
    for record in sorted(records, key=lambda record: record.index):
        if record.status != "ok":
            groups[record.status, _kind(record.message)].append(record)
    found = [Cause(status, shortened(": ".join(_said(own[0].message))), own) for (status, _), own in groups.items()]
    return sorted(found, key=lambda cause: -len(cause.records))


def shortened(text: str, longest: int = _LONGEST) -> str:
    """Without its middle, since an exception's name comes first and its place last."""
    return text if len(text) <= longest else f"{text[: longest * 2 // 3]} … {text[-longest // 3 + 3 :]}"


def _said(message: str) -> list[str]:
    """The first line. A program's exit code says little, so its last complaint goes with that."""
    first, *log = [line.strip() for line in message.splitlines() if line.strip()] or ["no message"]
    if not (_ENDED.match(first) and log):
        return [first]
    # R prints a trace of its calls after the error, and puts a long error on a line of its own.
    start = max((i for i, line in enumerate(log) if _COMPLAINT.search(line) and line[:6] != "Calls:"), default=-1)
    if start < 0:
        return [first] if first.startswith("ended") else [first, log[-1]]
    return [first, " ".join(log[start : start + 1 + log[start].endswith(":")])]


def _kind(message: str) -> tuple[str, ...]:
    *ending, words = _said(message)
    if _ENDED.match(words):
        return (words,)
    name, _, rest = _PLACE.sub("", words).partition(":")
    # Only the start, since a long message is mostly data.
    masked = (re.sub("#+", "#", _PARTICULARS.sub("#", text[:2000]))[:100] for text in (name, rest))
    return *ending, *_PLACE.findall(words), *masked


def sides(theta: Array, failed: Array) -> list[Side]:
    """For each parameter of the runs (n, d), the side of a cut that best sets the failed ones apart; the best first."""
    found = [side for i, values in enumerate(theta.T) if (side := _best_side(i, values, failed))]
    return sorted(found, key=lambda side: -side.gain)


def is_clear(side: Side, parameters: int) -> bool:
    return side.gain > _CLEAR + np.log(parameters)


def _best_side(parameter: int, values: Array, failed: Array) -> Side | None:
    order, n, total = np.argsort(values), len(values), int(failed.sum())
    values, hits = values[order], np.cumsum(failed[order])
    if not len(cuts := np.flatnonzero(np.diff(values))):
        return None
    gains = _fit(hits[cuts], cuts + 1) + _fit(total - hits[cuts], n - cuts - 1) - _fit(total, n)
    i = int(cuts[gains.argmax()])
    if hits[i] / (i + 1) > total / n:
        return Side(parameter, False, values[i], values[i + 1], i + 1, int(hits[i]), gains.max())
    return Side(parameter, True, values[i + 1], values[i], n - i - 1, total - int(hits[i]), gains.max())


def _fit(hits: Array | int, runs: Array | int) -> Array:
    return xlogy(hits, hits / runs) + xlogy(runs - hits, 1 - hits / runs)
