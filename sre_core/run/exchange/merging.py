"""Storing imported runs beside a folder's own: as new ones, as copies, or as corrections."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sre_core.errors import InputError
from sre_core.files import atomic, formats
from sre_core.rounds.plan import Plan
from sre_core.run.exchange.imports import ROUNDING
from sre_core.run.experiment import Experiment
from sre_core.run.planning.in_rounds import first_plan
from sre_core.store.folder import RunFolder, now
from sre_core.store.simulations import Record, encoded


@dataclass(frozen=True)
class Imported:
    added: int
    known: int
    renumbered: int
    replaced: int


def import_runs(experiment: Experiment, records: list[Record], same_index: str | None = None) -> Imported:
    """Store runs under the plan that asked for them, or else under a new one. Importing twice adds nothing.

    A run with a stored one's index, parameters and seed is a correction. With no seed it may also be a repeat, so
    `same_index` must say: "replace" or "add".
    """
    folder, records = experiment.folder, _reviewed(experiment, records)
    plans = folder.plans or [first_plan(experiment.study)]
    stored = {_content(record) for record in experiment.records.values() if record.series}
    by_theta: dict[tuple[float, ...], list[Record]] = {}
    for old in experiment.records.values():
        by_theta.setdefault(old.theta, []).append(old)
    shifts = {plan.round: plan.shift for plan in plans}
    planned, unplanned, corrected = list[Record](), list[Record](), list[Record]()
    for given, plan in zip(records, _plans_of(records, plans), strict=True):
        record = _under(plan, given) if plan else given
        twins = [old for old in by_theta.get(record.theta, ()) if _is_twin(given, old, shifts[old.round])]
        stale = [old for old in twins if old.status == "ok" and _content(old) != _content(record)]
        if _content(record) in stored and not (stale and (given.seed or same_index == "replace")):
            continue
        if stale and same_index != "add":
            if not (given.seed or same_index or all(_values(old) == _values(record) for old in stale)):
                raise _ambiguous(folder, given)
            corrected += [
                replace(old, status=record.status, message=record.message, series=record.series) for old in stale
            ]
        elif failed := [old for old in twins if old.status != "ok"]:
            old = failed[0]
            planned.append(replace(record, index=old.index, round=old.round, purpose=old.purpose, seed=old.seed))
        elif plan and record.index not in experiment.records:
            planned.append(record)
        else:
            unplanned.append(record)
    if planned and not folder.plans:
        folder.add(plans[0])
    shift = max(0, folder.next_index() - unplanned[0].index) if unplanned else 0
    added = planned + (_newly_planned(folder, unplanned, shift) if unplanned else [])
    _note(folder, added, corrected)
    folder.simulations.put(added + corrected)
    replaced = len({(record.theta, _content(record)) for record in corrected})
    return Imported(len(added), len(records) - len(added) - replaced, len(unplanned) * bool(shift), replaced)


def _reviewed(experiment: Experiment, records: list[Record]) -> list[Record]:
    review = experiment.recorder.review
    any_succeeded = experiment.folder.has_success() or any(review(record, False).status == "ok" for record in records)
    records = [review(record, any_succeeded) for record in records]
    for record in records:
        if record.status == "shape":
            raise InputError(f"The imported run {record.index} {record.message}")
    return records


def _plans_of(records: list[Record], plans: list[Plan]) -> Iterator[Plan | None]:
    wanted = {
        (index, plan.group(row)): (plan, plan.theta[row])
        for plan in plans
        for row, index in enumerate(plan.indices.tolist())
    }
    for record in records:
        plan, theta = wanted.get((record.index, record.group), (None, np.nan))
        yield plan if np.allclose(record.theta, theta, rtol=ROUNDING, atol=0) else None


def _under(plan: Plan, record: Record) -> Record:
    row = int(np.searchsorted(plan.indices, record.index))
    seed, theta = record.seed or int(plan.seeds[row]), tuple(plan.theta[row].tolist())
    return replace(record, round=plan.round, purpose=plan.purpose, seed=seed, theta=theta)


def _is_twin(given: Record, old: Record, shift: int) -> bool:
    """Of two runs with the same parameters. A seed of 0 is none."""
    if given.group != old.group:
        return False
    if given.seed and old.seed:
        return given.seed == old.seed and (old.purpose == "import" or given.index == old.index)
    return given.index in (old.index, old.index - shift)


def _ambiguous(folder: RunFolder, record: Record) -> InputError:
    return InputError(
        f"{folder.path} holds run {record.index} already, with the same parameters but other results, and there is no "
        "`seed` column to tell a correction from a repeat. Nothing was imported. Pass --same-index replace, or "
        "--same-index add."
    )


def _newly_planned(folder: RunFolder, records: list[Record], shift: int) -> list[Record]:
    number = folder.next_round()
    records = [replace(record, index=record.index + shift, round=number, purpose="import") for record in records]
    indices, seeds, theta = (np.array([getattr(r, name) for r in records]) for name in ("index", "seed", "theta"))
    groups = np.array([record.group for record in records], dtype=object) if records[0].group else None
    # They were drawn under no prior that we know of, so their z is worked out whenever they are used.
    folder.add(Plan(number, "import", indices, seeds, theta, np.zeros_like(theta), shift=shift, groups=groups))
    return records


def _note(folder: RunFolder, added: list[Record], corrected: list[Record]) -> None:
    """Keep what is about to be replaced, outdate the result, and leave these runs out of any recheck."""
    manifest, moment = folder.manifest, now()
    if corrected:
        old = encoded([folder.simulations.records[record.index] for record in corrected], manifest["parameters"])
        name = f"replaced-{moment.replace(':', '')}-{len(manifest['accepted'])}.parquet"
        atomic.write_bytes(folder.path / "archive" / "runs" / name, old)
        manifest["accepted"] += [{"at": moment, "change": f"an import corrected {len(corrected)} runs"}]
    manifest["comparable_from"] = max([manifest["comparable_from"], *(r.index + 1 for r in added + corrected)])
    formats.write(folder.path / "manifest.json", manifest)


def _content(record: Record) -> int:
    assert record.series
    return hash((record.theta, record.group, record.series.labels or record.series.times.tobytes(), _values(record)))


def _values(record: Record) -> bytes:
    return record.series.values.tobytes() if record.series else b""
