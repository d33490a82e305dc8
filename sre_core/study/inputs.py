"""A study's inputs, and its scenarios' other ones, held against the rest of the study."""

import hashlib
from collections.abc import Collection
from typing import Any

from sre_core.errors import InputError
from sre_core.series.horizon import Horizon
from sre_core.series.inputs import Inputs
from sre_core.series.observation import Observation

KEY = "inputs"
"""Of a scenario that names another file of them; and a command's placeholder for theirs."""
GROUP = "group"
_RESERVED = ("index", "seed", "output", "time", KEY, GROUP)


def require_own_names(inputs: Inputs, entries: Collection[str], has_groups: bool) -> None:
    """They share `params` with the prior's entries."""
    if taken := [name for name in inputs.names if name in (*entries, *_RESERVED)]:
        whose = "in [prior] too" if taken[0] in entries else "the name of a placeholder"
        raise InputError(f"[inputs] {taken[0]!r} is {whose}. Rename one of them.")
    if taken := [name for name in entries if name == KEY or (name == GROUP and has_groups)]:
        raise InputError(f"[prior] {taken[0]!r} is a name that [inputs] needs. Rename it.")


def require_span(inputs: Inputs, observation: Observation, horizon: Horizon | None) -> None:
    """For one series, and what [forecast] asks of it."""
    asked = (observation, "the data run"), (observation.later, "[validation] runs"), (horizon, "[forecast] runs")
    for part, need in asked if observation.time_name else ():
        if part:
            start = observation.times[0] if part is observation else observation.times[-1]
            inputs.require_span(observation.groups[0], start, part.times[-1], need, observation.clock)


def name_of(file: str, inputs: Inputs) -> str:
    """What stands for a scenario's inputs in its plans, so that runs of an edited file are not taken for its own."""
    content: Any = [(group, one.digests()) for group, one in sorted(inputs.groups.items())]
    return f"{file} ({hashlib.sha256(repr(content).encode()).hexdigest()[:8]})"
