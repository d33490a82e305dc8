"""How a budget is split into rounds."""

from collections.abc import Sequence

from sre_core import limits


def smallest_round(parameters: int) -> int:
    """The least that the defaults spend on a round: enough to fit on by itself, even if half of it misses."""
    return 2 * limits.fewest_runs(parameters)


def least_round(parameters: int, declared: bool) -> int:
    """Under declared noise an emulator moves with the posterior, and a few runs at a time move it furthest."""
    return min(limits.fewest_runs(parameters), max(12, 3 * parameters) if declared else limits.BUDGET)


def default_rounds(budget: int, parameters: int, declared: bool, cheap: bool = False) -> int:
    """About √budget / 4 rounds, at most 8. Under declared noise, three for each parameter past the second, up to 12.

    Cheap runs let even the smallest rounds aim, so there are then four if they fit.
    """
    usual = max(1, min(8, round(budget**0.5 / 4), budget // smallest_round(parameters)))
    usual = max(usual, min(4, budget // limits.fewest_runs(parameters))) if cheap else usual
    room = 1 + (budget - limits.fewest_runs(parameters)) // least_round(parameters, declared)
    return max(usual, min(12, 3 * (parameters - 2), room)) if declared else usual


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
    least = min(fewest := limits.fewest_runs(parameters), budget // rounds)
    if not sizes and least < fewest < budget:  # The first round must be enough to fit on by itself.
        return [fewest, *split(budget - fewest, rounds - 1)]
    wanted = max(rounds - len(sizes) + outdated, round(extra * rounds / budget))
    return [*sizes, *split(extra, max(1, min(wanted, extra // max(least, 1))))]


def growing(sizes: Sequence[int], budget: int, parameters: int, declared: bool) -> list[int]:
    """As `extend`, for a study that may stop after any round: each adds a share of the runs before it."""
    if sum(sizes) >= budget:
        return extend(sizes, budget, 1, parameters)
    found, least = list(sizes), least_round(parameters, declared)
    while (left := budget - (spent := sum(found))) > 0:
        size = max(least, spent // (4 if declared else 2)) if found else smallest_round(parameters)
        found.append(size if size + least <= left else left)
    return found
