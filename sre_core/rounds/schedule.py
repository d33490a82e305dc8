"""How a budget is split into rounds."""

from collections.abc import Sequence

from sre_core import limits


def smallest_round(parameters: int) -> int:
    """The least that the defaults spend on a round: enough to fit on by itself, even if half of it misses."""
    return 2 * limits.fewest_runs(parameters)


def default_rounds(budget: int, parameters: int) -> int:
    """About √budget / 4 rounds, at most 8."""
    return max(1, min(8, round(budget**0.5 / 4), budget // smallest_round(parameters)))


def split(budget: int, rounds: int) -> list[int]:
    """Sizes that differ by at most one."""
    return [budget // rounds + (i < budget % rounds) for i in range(rounds)]


def extend(sizes: Sequence[int], budget: int, rounds: int, parameters: int, outdated: int = 0) -> list[int]:
    """The rounds for `budget`, keeping those already laid out: a larger budget appends, a smaller one cuts.

    `outdated` of them were aimed under another prior, so they use up budget but do not count as rounds.
    """
    extra = budget - sum(sizes)
    if extra <= 0:
        left = [budget - sum(sizes[:i]) for i in range(len(sizes))]
        return [min(size, room) for size, room in zip(sizes, left, strict=True) if room > 0]
    wanted = max(rounds - len(sizes) + outdated, round(extra * rounds / budget))
    return [*sizes, *split(extra, max(1, min(wanted, extra // limits.fewest_runs(parameters))))]
