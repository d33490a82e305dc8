"""The commands that give a result again, worked out from the folder's plans and its earlier results.

Each extension aims its rounds with what came before, and every run's seed follows from its index. So one command with
the last budget is not enough: the commands must plan the very rounds that the folder holds, which is checked here.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sre_core.report import commands
from sre_core.rounds.plan import UNFITTED, Plan
from sre_core.rounds.schedule import extend
from sre_core.store.folder import RunFolder
from sre_core.store.results import stored_results

_Summary = Mapping[str, Any]


class Recipe(NamedTuple):
    commands: list[str]
    obstacle: str
    """Why no commands can make the same runs afresh, if so. The command then fits the stored runs again."""


def recipe(folder: RunFolder, summary: _Summary) -> Recipe:
    earlier = [one for _, one in stored_results(folder.path) if one["result"] != summary["result"]]
    results = [*earlier, summary]
    steps = _steps(folder, results)
    if obstacle := _obstacle(folder, results, steps):
        return Recipe([commands.run(summary, folder.path)], obstacle)
    return Recipe([commands.run(summary, f"{folder.path}-again", **step) for step in steps], "")


def _steps(folder: RunFolder, results: Sequence[_Summary]) -> list[dict[str, int]]:
    """The settings of each command that added runs, and of the last; none if they would not plan these rounds."""
    planned, steps = [_Planned.of(plan) for plan in folder.plans if plan.purpose != "scenario"], []
    sizes, index = list[int](), 0
    for one in results:
        settings = commands.options(one)
        added = extend(sizes, settings["budget"], settings["rounds"], len(folder.manifest["parameters"]))[len(sizes) :]
        for size in added:
            if not planned or planned.pop(0)[:3] != ("fit", index, size):
                return []
            sizes, index = [*sizes, size], index + size
        before = index
        while planned and (planned[0].purpose, planned[0].target) == ("predictive", one["result"]):
            index += planned.pop(0).size
        if added or index > before or one is results[-1]:
            fresh = (
                {"predictive": index - before}
                if index > before or "predictive" in commands.options(results[-1])
                else {}
            )
            steps.append({"budget": settings["budget"], "rounds": settings["rounds"], **fresh})
    return [] if planned or sum(sizes) != steps[-1]["budget"] else steps


class _Planned(NamedTuple):
    purpose: str
    first: int
    size: int
    target: str | None

    @classmethod
    def of(cls, plan: Plan) -> "_Planned":
        return cls(plan.purpose, int(min(plan.indices, default=-1)), len(plan.indices), plan.target)


def _obstacle(folder: RunFolder, results: Sequence[_Summary], steps: Sequence[object]) -> str:
    manifest, last, purposes = folder.manifest, results[-1], {plan.purpose for plan in folder.plans}
    aimed = {plan.target for plan in folder.plans if plan.purpose not in UNFITTED and plan.proposal}
    target = f"{last['observation']['digest']}-{last.get('measurement', {}).get('digest', '')}".removesuffix("-")
    refitted = len({one["simulations"]["ok"] + one["simulations"]["failed"] for one in results}) < len(results)
    refitted |= len(manifest.get("fits", ())) > 1 or len({one["method"] for one in results}) > 1
    found = {
        "some were imported": "import" in purposes,
        "; ".join(entry["change"] for entry in manifest["accepted"]) + " along the way": manifest["accepted"],
        "some were aimed at earlier data, or with another measurement": aimed - {target},
        "some were aimed by a fit that has since changed": aimed and refitted,
        "their rounds were laid out by commands that the folder does not record": not steps or "top-up" in purposes,
        "scenarios' runs would come between their rounds": len(steps) > 1 and "scenarios" in last["study"]["settings"],
    }
    return next((reason for reason, holds in found.items() if holds), "")
