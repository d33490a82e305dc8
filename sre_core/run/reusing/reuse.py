"""Using a run folder without changing it: `sre infer`, `sre status` and `sre replay`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sre_core.checks.model_error import summarised
from sre_core.checks.warnings import sampler_trouble, unsettled
from sre_core.errors import InputError
from sre_core.estimators.estimator import Estimator
from sre_core.files.places import Place
from sre_core.run.concluding.assessing import disagreeing, refitted, unexplored
from sre_core.run.concluding.oddity import about_the_model, as_fitted, oddity
from sre_core.run.experiment import Experiment
from sre_core.run.opening import identity, reads, recheck, redating
from sre_core.run.preflight import meaning
from sre_core.run.preflight.advice import same_output
from sre_core.run.simulating.executor import LocalExecutor
from sre_core.run.simulating.records import Job
from sre_core.sampling.posterior import Posterior
from sre_core.simulators.runner import Runner
from sre_core.store.folder import RunFolder
from sre_core.store.results import require_summary
from sre_core.store.simulations import Record
from sre_core.store.summary import Caution
from sre_core.study.study import Study


@dataclass(frozen=True)
class Replay:
    stored: Record | None
    again: Record
    changes: list[str]

    @property
    def same(self) -> bool:
        return same_output(self.stored.series if self.stored else None, self.again.series)


def infer(path: Place, observed: Path, seed: int | None = None) -> tuple[Posterior, list[Caution]]:
    """The posterior for another observation, read as the study's own was. New times or gaps cost a fit, but no run."""
    folder = RunFolder(path)
    summary = require_summary(folder.path)
    if summary.groups or "inputs" in summary.study.settings:
        raise InputError(
            f"{folder.path} was fitted to groups or inputs of its own, so it serves no other observation. Put the new "
            "data in the study's file, as a new group if their inputs differ, and `sre run` again: the runs are kept."
        )
    stored = summary.study.to_json()
    stored["objects"] = [name for name in summary.study.objects if name != "observed"]
    section = stored["settings"]["observed"]
    section |= {
        "file": str(observed.resolve()),
        "channels": section.get("channels", summary.observation.channels),
    }
    if summary.serves_any_observation:  # No forecast is made here, so no row need be held out.
        stored["settings"].pop("validation", None)
    study = Study.from_json(stored)
    observation, experiment = study.observation, Experiment(study, folder)
    if study.is_grouped:
        raise InputError(
            f"The series in {observed} differ in their times or gaps. Name that file in the study and `sre run` again, "
            "which reuses the runs."
        )
    estimator = Estimator.load(folder.path, study.prior, experiment.problem.options.summary)
    if study.measurement_digest != summary.measurement.digest:
        raise InputError(
            f"The measurement has changed since {folder.path} was fitted. `sre run` again; it needs no run."
        )
    if estimator.region and observation.digest != summary.observation.digest:
        raise InputError(
            f"{folder.path} was fitted in several rounds, on runs aimed at its own observation, so it knows too little "
            f"of the rest of the prior to serve {observed}. "
            "Name that file in the study and `sre run` again, which reuses "
            "the runs; or use rounds = 1, which serves any observation."
        )
    _date_old_runs(experiment)
    experiment.runs()  # Refuses an observation that they do not cover.
    meaning.require_of_runs(study, experiment.successes())
    moved = experiment.is_dated and summary.observation.clock != observation.clock.key()
    # Which runs are absurd depends on the data: those of one observation may be just like another.
    changed = moved or summary.absurd_runs or experiment.absurd() or not estimator.layout.matches(observation.layout)
    if changed or estimator.source is None:
        estimator = refitted(experiment, estimator)
    estimator = replace(estimator, model_error=study.inference.model_error)
    inference = estimator.infer(observation.values, study.inference.seed if seed is None else seed)
    posterior, error = inference.posterior, summarised(inference, observation, cut_off=False)
    odd = oddity(experiment, estimator, inference, as_fitted(experiment, estimator))
    return posterior, [
        *about_the_model(experiment, odd, error),
        *unsettled(inference.unsettled),
        *disagreeing(estimator, observation, inference),
        *sampler_trouble(posterior),
        *unexplored(experiment, posterior),
    ]


def _date_old_runs(experiment: Experiment) -> None:
    """In memory, since the folder is not ours to change."""
    study, folder = experiment.study, experiment.folder
    if folder.manifest["undated"] == "unknown":
        folder.manifest["undated"] = redating.survey(study, folder)
    if redating.in_doubt(experiment):
        at_hand = False
        with suppress(InputError):
            at_hand = study.program is not None
        with LocalExecutor(1) as executor:
            dated = redating.redated(experiment, recheck.remaking(experiment, executor) if at_hand else None, False)
        folder.simulations.records |= {record.index: record for record in dated}


def replay(path: Place, index: int) -> Replay:
    """Run one simulation again with its output on the terminal. Nothing is stored."""
    folder = RunFolder(path)
    study = Study.from_json(folder.manifest["study"])
    plan = next((plan for plan in folder.plans if index in plan.indices), None)
    if plan is None:
        raise InputError(f"{folder.path} has no run {index}; its indices are below {folder.next_index()}.")
    row = plan.indices.tolist().index(index)
    if "simulator" in study.objects:
        values = dict(zip(folder.manifest["parameters"], plan.theta[row].tolist(), strict=True))
        values |= {name: own[int(values[name])] for name, own in folder.manifest["identity"].get("choices", {}).items()}
        values |= folder.manifest["identity"].get("fixed", {}) | (plan.changes or {})
        values |= {"group": plan.group(row)} if plan.group(row) else {}
        raise InputError(
            f"{folder.path} was made by a Python function, which it does not store. To see run {index}, call that "
            f"with {values}{', its inputs' * bool(study.spec.inputs)} and numpy.random.default_rng({plan.seeds[row]})."
        )
    if study.program is None:
        raise InputError(f"{study.source} has no [simulator], so there is nothing to replay.")
    job = Job.of(plan, row, study.timeout)
    experiment = Experiment(study, folder)
    with Runner(study.program, echo=True) as runner:
        outcome = runner.run(experiment.call(job).params, job.seed, job.timeout)
    again = experiment.recorder.record(job, outcome, folder.has_success())
    before, now = folder.manifest["identity"], identity.for_folder(study)
    certain, possible = reads.changes(study, folder.manifest["reads"])
    changes = [*identity.conflicts(before, now, [job.group]), *certain, *possible]
    return Replay(folder.simulations.records.get(index), again, changes)
