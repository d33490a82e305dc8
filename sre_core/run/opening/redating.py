"""Runs of formats 1 and 2, which kept only the numbers that a simulator's dates came to on the clock of the day.

While the clock is the one that they were stored under, those numbers are right. Once it is not, making a run again
shows whether they were dates, and which.
"""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from typing import Any

from sre_core.errors import InputError
from sre_core.predictions.evidence.observations import clock_of
from sre_core.run.experiment import Experiment
from sre_core.run.opening.recheck import Remake
from sre_core.series.labelled import Series
from sre_core.store.folder import RunFolder
from sre_core.store.results import stored_results
from sre_core.store.simulations import Record
from sre_core.store.summary import Summary
from sre_core.study.study import Study

_NO_DATES = "none"
_STARTS = 5
"""Runs that start alike were stored under one clock, and one of them is made again. So many kinds are worth that."""


def survey(study: Study, folder: RunFolder) -> dict[str, Any] | None:
    """For the manifest: the runs in question, and the clock that all were stored under, if the results show one."""
    records, results = folder.simulations.records, [summary for _, summary in stored_results(folder.path)]
    clocks = {_clock_of(summary, study) for summary in results}
    if clocks <= {_NO_DATES} and not isinstance(study.observation.clock.origin, datetime):
        return None
    counts = results[-1].simulations if results else None
    complete = counts and counts.fitted + counts.predictive + counts.scenario >= len(records)
    runs = sorted(index for index, record in records.items() if record.series)
    return {"clock": clocks.pop() if complete and len(clocks) == 1 else None, "runs": runs} if runs else None


def _clock_of(summary: Summary, study: Study) -> str | None:
    now, section = study.observation, summary.study.settings["observed"]
    if kept := summary.observation.kept:
        return clock_of(kept).key() if isinstance(kept.origin, str) else _NO_DATES
    if not isinstance(now.clock.origin, datetime):
        return _NO_DATES
    same = all(section.get(key) == study.to_json()["settings"]["observed"].get(key) for key in ("origin", "unit"))
    return now.clock.key() if same and ("origin" in section or summary.observation.digest == now.digest) else None


def in_doubt(experiment: Experiment) -> bool:
    undated = experiment.folder.manifest["undated"]
    return bool(undated and undated["runs"]) and undated["clock"] != experiment.study.observation.clock.key()


def redated(experiment: Experiment, remake: Remake | None, accepted: bool) -> list[Record]:
    """The runs in doubt with their dates; none if the simulator counts its own time."""
    kinds = defaultdict[tuple[float, ...], list[Record]](list)
    for record in map(experiment.records.get, experiment.folder.manifest["undated"]["runs"]):
        if record and record.series and not record.series.labels:
            kinds[tuple(record.series.times[:2].tolist())].append(record)
    ours = all(record.is_made_here for alike in kinds.values() for record in alike)
    if kinds and not (remake and ours):
        if accepted:
            return []
        imported = "Import them again; or, if they count their own time, `sre run` with --accept-changes"
        raise _refusal(experiment, "Run the study with these data, where its simulator is" if ours else imported)
    found: list[Record] = []
    for alike in sorted(kinds.values(), key=len, reverse=True):
        assert remake
        longest = max(alike, key=lambda record: (record.status == "ok", len(_series(record).times), -record.seconds))
        if (again := remake(longest).series) and not again.labels and not found:
            return []
        if not again or len(kinds) > _STARTS or len(again.labels) != len(_series(longest).times):
            raise _refusal(experiment, "Choose a new --out folder")
        dates = dict(zip(_series(longest).times.tolist(), again.labels, strict=True))
        for record in alike:
            if not dates.keys() >= set(times := _series(record).times.tolist()):
                raise _refusal(experiment, "Choose a new --out folder")
            series = replace(_series(record), labels=tuple(dates[time] for time in times))
            found.append(replace(record, series=series.on(experiment.study.observation.clock)))
    return found


def _series(record: Record) -> Series:
    assert record.series
    return record.series


def _refusal(experiment: Experiment, remedy: str) -> InputError:
    return InputError(
        f"{experiment.folder.path} holds runs that an earlier version stored without their dates, and the "
        "observation's first date, `origin` or `unit` may have changed since. If the runs gave dates, they would now "
        f"be shifted. {remedy}."
    )
