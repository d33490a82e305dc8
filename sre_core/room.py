"""Whether runs will fit in memory, judged before they are paid for."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from sre_core.errors import InputError, RunError

_BASE = 500e6
"""Bytes for the libraries, and for the work that does not grow with the runs."""
_COPIES = 3
"""Of the series at the observation's times, that a fit holds besides those it is given."""
_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def require_room(runs: int, observed: int, held: int, extra: float, subject: str) -> None:
    """Refuse runs that cannot fit. Each has so many values at the observation's times, and `held` as they are kept.

    The method needs `extra` bytes for each. The estimate is low, so as to refuse nothing that might have worked.
    """
    each, limit = 8 * (held + _COPIES * observed) + extra, allowed()
    if (needed := _BASE + runs * each) > limit:
        size, room = max(observed, held - observed), max(0, limit - _BASE) // each
        raise InputError(
            f"{subject}: {runs:,} runs of {size:,} values need at least {needed / 1e9:.1f} GB of memory. This process "
            f"may use {limit / 1e9:.1f} GB, too little for more than {room:,.0f}. Use fewer runs, times or channels."
        )


@contextmanager
def short_of_memory(remedy: str) -> Iterator[None]:
    """For what the estimate let through."""
    try:
        yield
    except MemoryError:
        raise RunError(f"Out of memory: this process may use {allowed() / 1e9:.1f} GB. {remedy}") from None


def allowed() -> float:
    """The least of the machine's memory and swap, `ulimit -v`, and the limits of a container or a cluster's job."""
    found = [psutil.virtual_memory().total + psutil.swap_memory().total, resource.getrlimit(resource.RLIMIT_AS)[0]]
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, kinds, group = line.split(":", 2)
            root, name = (_GROUPS / "memory", "memory.limit_in_bytes") if kinds else (_GROUPS, "memory.max")
            if kinds in ("", "memory"):
                found += [_number(root / own / name) for own in (Path(f".{group}"), *Path(f".{group}").parents)]
    return min(limit for limit in found if limit > 0)


def _number(path: Path) -> int:
    with suppress(OSError, ValueError):  # There is no such limit, or it says "max".
        return int(path.read_text())
    return 0
