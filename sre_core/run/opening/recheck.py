"""Making a stored run again, to learn whether the simulator is still the one that made it."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError, RunError
from sre_core.files import formats
from sre_core.run.experiment import Experiment
from sre_core.run.opening import reads
from sre_core.run.opening.identity import REMEDY
from sre_core.run.simulating.executor import Executor
from sre_core.series.labelled import Series
from sre_core.series.tables.table import matching
from sre_core.simulators.backlog import Backlog
from sre_core.simulators.blame import in_brief
from sre_core.store.simulations import MISSING, Record

Remake: TypeAlias = Callable[[Record], Record]

_DIFFERED = "the simulator's output changed"
_LATEST = 50
"""The run is one of so many, which lie nearest to the posterior."""
_ROUNDING = 1e-5
"""Of a value, or of its channel's typical one: more than processors differ by, and less than data could show."""


def remaking(experiment: Experiment, executor: Executor, ledger: reads.Ledger | None = None) -> Remake:
    def remake(record: Record) -> Record:
        assert experiment.study.program
        job = experiment.job_of(record)
        arrived = executor.simulate(experiment.study.program, Backlog([experiment.call(job)]), lambda: False)
        (outcome,) = [outcome for outcomes in arrived for outcome in outcomes.values()]
        if ledger and outcome.status == "ok":
            ledger.note(outcome.reads)
        return experiment.recorder.record(job, outcome, any_succeeded=True)

    return remake


def doubts(experiment: Experiment) -> list[str]:
    """Reasons to make a run again even if none is to be added. Each continues "runs made before …"."""
    manifest = experiment.folder.manifest
    if not experiment.study.program:
        return []
    return [_DIFFERED] * manifest["differs"] + reads.changes(experiment.study, manifest["reads"]).possible


def witness(experiment: Experiment) -> Record | None:
    """The quickest of the latest runs with a varied output. One that died out at once would show no change."""
    first = experiment.folder.manifest["comparable_from"]
    made = [r for r, _ in experiment.stored_runs() if r.status == "ok" and r.index >= first and r.is_made_here]
    made = made[-_LATEST:]
    variety = [len(np.unique(record.series.values)) if record.series else 0 for record in made]
    varied = (record for record, count in zip(made, variety, strict=True) if 2 * count >= max(variety))
    return min(varied, key=lambda record: record.seconds, default=None)


def recheck(experiment: Experiment, executor: Executor) -> None:
    """Refuse the folder unless the simulator repeats a run, or is known not to and nothing else is in doubt."""
    study, folder, found = experiment.study, experiment.folder, doubts(experiment)
    before, stored, differs = folder.manifest, witness(experiment), None
    if stored and before["reproducible"]:
        remake = remaking(experiment, executor, reads.Ledger(study, folder))
        differs = _difference(stored, remake, study.wanted.channels)
    if stored and differs:
        formats.write(folder.path / "manifest.json", before | {"differs": True})
        cause = "; ".join(one for one in found if one != _DIFFERED) or "something that it uses has changed"
        raise InputError(
            f"{folder.path} holds runs that the simulator no longer gives: run {stored.index}, made again with the "
            f"same parameters and seed, {differs}. It seems that {cause}. {REMEDY}"
        )
    if stored and differs is None and found:
        raise InputError(
            f"{folder.path} holds runs made before {'; '.join(found)}, and making one again cannot show whether that "
            f"matters. {REMEDY}"
        )
    settled = {"reads": reads.current(study, folder.manifest["reads"]), "differs": False}
    folder.manifest = folder.manifest | settled | ({"reproducible": differs is not None} if stored else {})
    formats.write(folder.path / "manifest.json", folder.manifest)


def _difference(stored: Record, remake: Remake, wanted: tuple[str, ...]) -> str | None:
    """In words; empty if there is none. None if the simulator does not repeat itself, so that nothing can be told."""
    attempts = [remake(stored)]
    if _same(stored.series, attempts[0].series) >= (shared := _shared(stored.series, attempts[0].series)) and shared:
        return ""
    while len(outputs := [one.series for one in attempts if one.series]) < 2 and len(attempts) < 2 + len(outputs):
        attempts.append(remake(stored))
    if any(_same(stored.series, output) >= set(output.channels) for output in outputs):
        return ""
    if len(outputs) < 2:
        failed = next(one for one in attempts if not one.series)
        if failed.status == "shape":
            return failed.message.splitlines()[0].removesuffix(".")
        cause = "Raise `timeout`, or give it more memory" if failed.status in MISSING else "Mend that"
        raise RunError(
            f"Run {stored.index}, which once succeeded, now fails ({failed.status}): {in_brief(failed.message)}. "
            f"{cause}, and run again: the stored runs are kept."
        )
    steady, kept, shared = _same(*outputs), _same(stored.series, outputs[0]), _shared(stored.series, outputs[0])
    # A channel such as a stopwatch may differ every time, while those that matter do not. If those do, any other that
    # came out twice alike may have done so by chance.
    if not (steady and all(matching(name, list(steady)) for name in wanted if matching(name, outputs[0].channels))):
        return None
    if changed := sorted((steady & shared) - kept):
        return f"differs in {changed[0]}"
    return "" if kept else "has other channels"


def _shared(one: Series | None, other: Series | None) -> set[str]:
    return set(one.channels) & set(other.channels) if one and other else set()


def _same(one: Series | None, other: Series | None) -> set[str]:
    """The channels in which they agree."""
    if not (one and other and _close(one.times, other.times)):
        return set()
    mine, theirs = (dict(zip(run.channels, run.values.T, strict=True)) for run in (one, other))
    return {name for name in _shared(one, other) if _close(mine[name], theirs[name])}


def _close(a: Array, b: Array) -> bool:
    scale = np.median(np.abs(a[np.isfinite(a)])) if np.isfinite(a).any() else 0
    return a.shape == b.shape and np.allclose(a, b, _ROUNDING, _ROUNDING * scale, equal_nan=True)
