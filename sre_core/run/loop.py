"""The one calibration loop: what to simulate next, when to refit, and when to stop.

Every way in comes through here, and differs only in its executor and its observer. A decision is saved as a
plan before it is acted on, and depends on the folder alone, so an interruption changes nothing.
"""

from collections.abc import Iterable, Set
from functools import partial
from typing import Any

import numpy as np

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import fewest_valid
from sre_core.files import formats
from sre_core.files.places import Place
from sre_core.priors.gaussian import Mixture
from sre_core.rounds.design import Round
from sre_core.rounds.plan import BUDGETED, Plan, prior_draws, round_generator, seeds_for
from sre_core.rounds.schedule import extend, split
from sre_core.rounds.sobol import spread_over
from sre_core.run.experiment import Experiment
from sre_core.run.opening.folder import opened
from sre_core.run.opening.up_to_date import up_to_date
from sre_core.run.planning import scenarios
from sre_core.run.planning.focus import broad_size, valid_within
from sre_core.run.planning.overlap import lead
from sre_core.run.preflight import meaning, questions
from sre_core.run.preflight.requirements import require_runs
from sre_core.run.progress.observer import Observer
from sre_core.run.simulating.executor import Executor
from sre_core.run.simulating.records import PATIENCE, Job
from sre_core.run.stages import Stages
from sre_core.sampling.posterior import Posterior
from sre_core.store.results import read_summary, write_history
from sre_core.store.simulations import OUTAGE
from sre_core.store.summary import Summary
from sre_core.study.study import Study

_WELL_STOCKED = 4
"""A region needs no top-up once it holds this many times the fewest runs that can be fitted on."""


def calibrate(
    study: Study,
    out: str | Place,
    executor: Executor,
    observer: Observer,
    retry_failed: bool = False,
    accept_changes: bool = False,
) -> Summary:
    """Resume or extend whatever the folder holds, and give the result's summary."""
    questions.still_ahead(study)
    with opened(study, out, accept_changes) as experiment:
        (stages := Stages(experiment, executor, observer)).settle_doubts(accept_changes)
        if summary := up_to_date(experiment, retry_failed):
            return stages.recall(summary)
        spend_budget(stages, retry_failed)
        summary = _conclude(stages, stages.fit("all rounds"), retry_failed)
        if (experiment.folder.path / "history.csv").exists():
            write_history(experiment.folder.path)
        return summary


def update(
    study: Study,
    out: str | Place,
    executor: Executor,
    observer: Observer,
    top_up: int,
    retry_failed: bool = False,
    accept_changes: bool = False,
) -> Summary | None:
    """Follow an observation that grows, with at most `top_up` runs beyond the budget. None if nothing is new."""
    with opened(study, out, accept_changes) as experiment:
        stages, folder = Stages(experiment, executor, observer), experiment.folder
        stages.settle_doubts(accept_changes)
        previous = read_summary(folder.path)
        # Once a study is under way, a horizon that has moved past the runs' end only shortens the forecast.
        spend_budget(stages, retry_failed, whole_horizon=not previous)
        state = experiment.result_key(), study.questions_digest
        if previous and (previous.result, previous.questions or "") == state:
            write_history(folder.path)
            return None
        estimator = stages.fit("stored runs")
        # A plan aimed at this observation means that it has had its runs, perhaps before an interruption.
        served = any(one.native and one.plan.target == experiment.target for one in experiment.rounds)
        moved = previous and previous.observation.digest != study.observation.digest
        if moved and top_up and study.program and not served:
            region = stages.propose(estimator, "top-up")
            wanted = _WELL_STOCKED * limits.fewest_runs(len(study.simulated))
            if (size := min(top_up, wanted - valid_within(experiment, experiment.runs(), region))) > 0:
                _simulate(stages, [_aimed_round(experiment, size, "top-up", region)])
                estimator = stages.fit("top-up")
        summary = _conclude(stages, estimator, retry_failed)
        write_history(folder.path)
        return summary


def spend_budget(stages: Stages, retry_failed: bool = False, whole_horizon: bool = True) -> None:
    """Finish the rounds that are planned, then plan and simulate those that the budget still allows."""
    experiment = stages.experiment
    require_runs(experiment)
    sizes = _lay_out(experiment)
    with stages.simulating():
        label = None
        for one in experiment.rounds:
            label = _start(stages, one, retry_failed) or label
        for size in sizes if experiment.study.program else ():
            known = stages.wait(label, partial(lead, experiment)) if experiment.rounds else experiment
            with stages.sparing_runs():
                _require_answerable(known, whole_horizon)
                label = _start(stages, _next_round(stages, size, known))
        stages.finish(label)
    _require_answerable(experiment, whole_horizon)


def _require_answerable(experiment: Experiment, whole_horizon: bool) -> None:
    questions.derivable(experiment.study, successes := experiment.successes())
    meaning.require_of_runs(experiment.study, successes)
    if whole_horizon:
        questions.far_enough(experiment.study, successes)


def begin(stages: Stages, count: int) -> None:
    """Make the first `count` runs and no more. A first round that is not planned yet grows to hold them."""
    experiment = stages.experiment
    stages.settle_doubts()
    require_runs(experiment)
    if experiment.study.program and not experiment.rounds:
        size = max(count, _lay_out(experiment)[0])
        experiment.folder.manifest["schedule"] = [size]
        _lay_out(experiment)
        _next_round(stages, size, experiment)
    for one in experiment.rounds[:1] if experiment.study.program else ():
        if waiting := [job for job in jobs(experiment, one) if job.index in one.indices[:count]]:
            with stages.simulating():
                stages.start(waiting, "the first runs")
                stages.finish("the first runs")


def first_plan(study: Study) -> Plan:
    """What an empty folder would start with."""
    indices = np.arange(split(study.inference.budget, study.rounds)[0])
    return _plan(study, 1, "fit", indices, prior_draws(study.inference.seed, indices, len(study.simulated)))


def plan_for_export(study: Study, out: str | Place, executor: Executor, observer: Observer) -> Plan:
    """Runs to make elsewhere: the latest round if none of its runs is back yet, else a new one."""
    with opened(study, out) as experiment:
        (stages := Stages(experiment, executor, observer)).settle_doubts()
        sizes, rounds = _lay_out(experiment), _budgeted(experiment)
        if rounds and rounds[-1].native and not experiment.stored_runs(rounds[-1:]):
            return rounds[-1].plan
        if not sizes:
            raise InputError(
                f"{experiment.folder.path} has all {study.inference.budget} runs planned. "
                "Raise the budget for another round."
            )
        return _next_round(stages, sizes[0], experiment).plan


def jobs(experiment: Experiment, one: Round, retry_failed: bool = False, started: Set[int] = frozenset()) -> list[Job]:
    """The round's runs that are still to be made. A run that timed out gets at least twice as long.

    A failure counts as the model's only once the simulator has been seen to work. So those that stopped a study are
    made again, after enough new runs to get past them if they were the model's after all.
    """
    study, plan, found = experiment.study, one.plan.take(one.inside), []
    # Less than the plan only if the budget has been lowered, or spent under another prior.
    room = study.inference.budget - experiment.folder.spent(started) if plan.purpose in BUDGETED else len(plan.indices)
    any_succeeded = experiment.folder.has_success()
    for index, seed, theta in zip(plan.indices.tolist(), plan.seeds.tolist(), plan.theta.tolist(), strict=True):
        old, limit = experiment.records.get(index), study.timeout
        if old is None:
            wanted, room = room > 0, room - 1
        else:
            wanted = not old.series and (retry_failed or not any_succeeded or old.status == OUTAGE)
            limit = max(limit, 2 * old.seconds) if limit and old.status == "timeout" else limit
        if wanted:
            found.append(Job(index, plan.round, plan.purpose, seed, tuple(theta), limit, plan.changes))
    new = [job for job in found if job.index not in experiment.records]
    return [*new[:PATIENCE], *(job for job in found if job.index in experiment.records), *new[PATIENCE:]]


def _lay_out(experiment: Experiment) -> list[int]:
    """The sizes of the rounds still to be planned. They are saved, and kept on resuming, unless the prior has gaps."""
    study, folder, rounds = experiment.study, experiment.folder, _budgeted(experiment)
    sizes = [len(one.z) + experiment.outside([one]) for one in rounds]
    if gap := _gap(experiment):
        left = study.inference.budget - sum(sizes)
        sizes.append(
            gap if left - gap >= limits.fewest_runs(len(study.simulated)) else max(gap, left)
        )  # Too few to aim.
    else:
        sizes += folder.manifest["schedule"][len(rounds) :]
    outdated = sum(one.outdated for one in rounds)
    folder.manifest["schedule"] = extend(sizes, study.inference.budget, study.rounds, len(study.simulated), outdated)
    formats.write(folder.path / "manifest.json", folder.manifest)
    return folder.manifest["schedule"][len(rounds) :]


def _budgeted(experiment: Experiment) -> list[Round]:
    return [one for one in experiment.rounds if one.plan.purpose in BUDGETED]


def _gap(experiment: Experiment) -> int:
    """How many runs the prior lacks before a round may be aimed, since a mode with no runs near is never found."""
    if experiment.study.rounds == 1 or not experiment.rounds:
        return 0
    return experiment.design.shortfall(broad_size(experiment))


def _next_round(stages: Stages, size: int, known: Experiment) -> Round:
    """Aimed at the observation if the `known` runs allow it; else spread over the prior, where they are fewest."""
    experiment = stages.experiment
    study, number, indices = experiment.study, experiment.folder.next_round(), _new_indices(experiment, size)
    d, seed, gap = len(study.simulated), study.inference.seed, _gap(experiment)
    if study.rounds > 1 and not gap and valid_within(known, known.runs()) >= fewest_valid(d):
        region = stages.propose(stages.fit(f"round {number - 1}", known), f"round {number}")
        return _aimed_round(experiment, size, "fit", region)
    if gap or not all(one.native and one.plan.level is None for one in experiment.rounds):
        z, level = experiment.design.fill(size, round_generator(seed, indices))
        return _add(experiment, "fit", z, level=level)
    return _add(experiment, "fit", prior_draws(seed, indices, d))


def _aimed_round(experiment: Experiment, size: int, purpose: str, region: Mixture) -> Round:
    study = experiment.study
    z = spread_over(region, size, round_generator(study.inference.seed, _new_indices(experiment, size)))
    return _add(experiment, purpose, z, proposal=region, target=experiment.target)


def _new_indices(experiment: Experiment, size: int) -> Array:
    return experiment.folder.next_index() + np.arange(size)


def _add(experiment: Experiment, purpose: str, z: Array, **drawn: Any) -> Round:
    folder = experiment.folder
    folder.add(
        plan := _plan(experiment.study, folder.next_round(), purpose, _new_indices(experiment, len(z)), z, **drawn)
    )
    return experiment.round_of(plan)


def _plan(study: Study, number: int, purpose: str, indices: Array, z: Array, **drawn: Any) -> Plan:
    return Plan(
        number, purpose, indices, seeds_for(study.inference.seed, indices), study.simulated.from_normal(z), z, **drawn
    )


def _start(stages: Stages, one: Round, retry_failed: bool = False) -> str | None:
    """Gives the round's label, if it has runs to make."""
    experiment = stages.experiment
    if not (experiment.study.program and (waiting := jobs(experiment, one, retry_failed, stages.started))):
        return None
    stages.start(waiting, one.plan.label)
    return one.plan.label


def _simulate(stages: Stages, rounds: Iterable[Round], retry_failed: bool = False) -> None:
    """All are started at once, so that no worker waits for the slowest run of one."""
    with stages.simulating():
        started = [(label, one) for one in rounds if (label := _start(stages, one, retry_failed))]
        for label, one in started:
            stages.finish(label, one.plan.indices.max() + 1)
        stages.finish(None)


def _conclude(stages: Stages, estimator: Estimator, retry_failed: bool = False) -> Summary:
    if stages.experiment.problem.measuring:
        estimator = stages.refit_measurement(estimator)
    posterior = stages.sample(estimator)
    rounds = _predictive_rounds(stages.experiment, posterior)
    rounds += map(_whole, scenarios.plan(stages.experiment, posterior))
    _simulate(stages, rounds, retry_failed)
    return stages.report(estimator, posterior, stages.check(estimator, posterior), *stages.predict(posterior))


def _whole(plan: Plan) -> Round:
    """Although the values that a scenario sets may lie outside the prior."""
    return Round(plan, np.ones(len(plan.z), dtype=bool), plan.z, True, None)


def _predictive_rounds(experiment: Experiment, posterior: Posterior) -> list[Round]:
    have, wanted = sum(len(one.z) for one in experiment.predictive_rounds()), experiment.study.inference.predictive
    if experiment.study.program and wanted > have:
        z = posterior.scattered(np.arange(have, wanted))[:, experiment.problem.columns]
        _add(experiment, "predictive", z, target=experiment.result_key())
    return experiment.predictive_rounds()
