"""The commands that give a result again, worked out from the folder's plans and its earlier results.

Each extension aims its rounds with what came before, and every run's seed follows from its index. So one command with
the last budget is not enough: the commands must plan the very rounds that the folder holds, which is checked here.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from operator import itemgetter
from typing import NamedTuple

from sre_core.report import commands
from sre_core.rounds.plan import CHEAP, UNFITTED, Plan
from sre_core.rounds.schedule import extend
from sre_core.store.folder import RunFolder
from sre_core.store.results import stored_results
from sre_core.store.summary import Summary

_MOST_ROUNDS = 100


class Recipe(NamedTuple):
    commands: list[str]
    obstacle: str
    """Why no commands can make the same runs afresh, if so. The command then fits the stored runs again."""


def recipe(folder: RunFolder, summary: Summary) -> Recipe:
    earlier = [one for _, one in stored_results(folder.path) if one.result != summary.result]
    results = [*earlier, summary]
    steps = _steps(folder, results)
    if obstacle := _obstacle(folder, results, steps):
        return Recipe([commands.run(summary, folder.path)], obstacle)
    return Recipe([commands.run(summary, f"{folder.path}-again", **step) for step in steps], "")


def _steps(folder: RunFolder, results: Sequence[Summary]) -> list[dict[str, int]]:
    """How each command's settings differ from the last one's; none if they would not plan these rounds."""
    plans, sizes, steps = [plan for plan in folder.plans if plan.purpose != CHEAP], list[int](), list[dict[str, int]]()
    if any(one.study.settings["inference"].get("precision") for one in results):
        # Such a study plans as it goes, so only one that was run in one go is known to do the same again.
        alone = len(results) == 1 and all(plan.purpose == "fit" or plan.target == results[0].result for plan in plans)
        return [{}] * alone
    for one in results:
        budget, rounds = itemgetter("budget", "rounds")(commands.options(one))
        # A command that changes only `rounds` plans nothing, and leaves no trace of the earlier value but the sizes.
        for laid_out in [rounds, *range(2, _MOST_ROUNDS if rounds > 1 else 0)]:
            added = extend(sizes, budget, laid_out, len(folder.manifest["parameters"]))[len(sizes) :]
            if [(plan.purpose, len(plan.indices) + plan.cheap) for plan in plans[: len(added)]] == [
                ("fit", n) for n in added
            ]:
                break
        else:
            return []
        extra = _made_for(one.result, plans[len(added) :])
        plans, sizes = plans[len(added) + len(extra) :], sizes + added
        counts = Counter(plan.purpose for plan in extra for _ in plan.indices)
        step = {"budget": budget, "rounds": rounds, "predictive": counts["predictive"]}
        steps += [step | {"rounds": laid_out}] * (laid_out != rounds)
        if one is not results[-1] and (added or extra):
            if counts["scenario"] != _scenario_runs(results[-1]):  # They take indices, and so move later seeds.
                return []
            steps.append(step)
    return [] if plans or folder.missing_rounds() or sum(sizes) != budget else [*steps, {}]


def _made_for(result: str, plans: Sequence[Plan]) -> list[Plan]:
    """The leading plans of runs at that result's draws."""
    return list(takewhile(lambda plan: plan.target == result, plans))


def _scenario_runs(summary: Summary) -> int:
    """With the baseline's."""
    return max((one.runs for one in summary.scenarios.values()), default=0) * (len(summary.scenarios) + 1)


def _obstacle(folder: RunFolder, results: Sequence[Summary], steps: Sequence[object]) -> str:
    manifest, last, purposes = folder.manifest, results[-1], {plan.purpose for plan in folder.plans}
    aimed = {plan.target for plan in folder.plans if plan.purpose not in UNFITTED and plan.proposal}
    target = f"{last.observation.digest}-{last.measurement.digest}".removesuffix("-")
    refitted = len({one.simulations.fitted for one in results}) < len(results)
    refitted |= len(manifest.get("fits", ())) > 1 or len({one.method for one in results}) > 1
    found = {
        "the cheap runs changed along the way": len(
            {repr(one.study.settings.get("simulator", {}).get("cheap")) for one in results}
        )
        > 1,
        "some were imported": "import" in purposes,
        "; ".join(entry["change"] for entry in manifest["accepted"]) + " along the way": manifest["accepted"],
        "some were aimed at earlier data, or with another measurement": aimed - {target},
        "some were aimed by a fit that has since changed": aimed and refitted,
        "the study or its commands changed in ways that the folder does not record": not steps,
    }
    return next((reason for reason, holds in found.items() if holds), "")
