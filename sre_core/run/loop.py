"""The one calibration loop: it asks a policy what to simulate next, does that, and concludes once it is told to stop.

Every way in comes through here, and differs only in its executor and its observer. A decision is saved as a
plan before it is acted on, and depends on the folder alone, so an interruption changes nothing.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from sre_core.checks.model_error import LIKELY
from sre_core.errors import InputError
from sre_core.estimators.allowing.inference import Inference
from sre_core.files import formats
from sre_core.files.places import Place
from sre_core.report import page
from sre_core.rounds.design import Round
from sre_core.rounds.plan import Plan
from sre_core.run.concluding.drivers import Drivers
from sre_core.run.concluding.predicting import Questions, answer
from sre_core.run.concluding.redrawing import stored_figures
from sre_core.run.concluding.summary import Concluded
from sre_core.run.experiment import Experiment
from sre_core.run.grouped.concluding import conclude as conclude_groups
from sre_core.run.grouped.concluding import judged
from sre_core.run.grouped.policy import AmongGroups, TopUpGroups
from sre_core.run.opening.folder import opened
from sre_core.run.opening.up_to_date import up_to_date
from sre_core.run.planning import scenarios
from sre_core.run.planning.in_rounds import InRounds, budgeted
from sre_core.run.planning.policy import Known, Policy, plan_at
from sre_core.run.planning.precision import UntilPrecise
from sre_core.run.planning.top_up import TopUp
from sre_core.run.preflight import meaning, questions
from sre_core.run.preflight.requirements import require_runs
from sre_core.run.progress.observer import Observer
from sre_core.run.simulating.executor import Executor
from sre_core.run.stages import Stages
from sre_core.sampling.posterior import Posterior
from sre_core.store.results import earlier_forecasts, read_summary, write_history
from sre_core.store.summary import Summary
from sre_core.study.study import Study


def calibrate(
    study: Study,
    out: str | Place,
    executor: Executor,
    observer: Observer,
    retry_failed: bool = False,
    accept_changes: bool = False,
    policy: Callable[[Experiment], Policy] | None = None,
) -> Summary:
    """Resume or extend whatever the folder holds, and give the result's summary."""
    questions.still_ahead(study)
    with opened(study, out, accept_changes) as experiment:
        (stages := Stages(experiment, executor, observer)).settle_doubts(accept_changes)
        if summary := up_to_date(experiment, retry_failed):
            observer.finished(summary, stored_figures(experiment.folder, summary) or [])
            return summary
        spend_budget(stages, retry_failed, policy=policy)
        summary = (conclude_groups if study.is_grouped else _conclude)(stages, retry_failed)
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
        moved = previous and previous.observation.digest != study.observation.digest
        if study.is_grouped:
            _follow(stages, TopUpGroups(experiment, top_up if moved else 0), whole_horizon=False)
            summary = conclude_groups(stages, retry_failed)
        else:
            if moved:
                _follow(stages, TopUp(experiment, stages.fit("stored runs"), top_up), whole_horizon=False)
            summary = _conclude(stages, retry_failed)
        write_history(folder.path)
        return summary


def spend_budget(
    stages: Stages,
    retry_failed: bool = False,
    whole_horizon: bool = True,
    policy: Callable[[Experiment], Policy] | None = None,
) -> None:
    """Finish the rounds that are planned, and then make those that the policy asks for."""
    experiment = stages.experiment
    require_runs(experiment)
    _follow(
        stages,
        (policy or _in_rounds)(experiment),
        whole_horizon,
        [*experiment.rounds, *experiment.cheap_rounds],
        retry_failed,
    )
    _require_answerable(experiment, whole_horizon)


def _in_rounds(experiment: Experiment, at_least: int = 0) -> Policy:
    study = experiment.study
    policy = (AmongGroups if study.is_grouped else InRounds)(experiment, at_least)
    judge = (lambda stages: judged(stages).checked.assessment) if study.is_grouped else Stages.check
    return UntilPrecise(policy, judge) if study.inference.precision else policy


def _follow(
    stages: Stages, policy: Policy, whole_horizon: bool, planned: Iterable[Round] = (), retry_failed: bool = False
) -> None:
    """It is asked while the latest runs go on, so that no worker waits for it."""
    experiment = stages.experiment

    def wait() -> Experiment:
        known = stages.wait_for_lead() if experiment.rounds else experiment
        _require_answerable(known, whole_horizon)
        return known

    with stages.simulating():
        stages.start(planned, retry_failed)
        while experiment.study.program and (plan := policy.next_batch(Known(stages, wait))):
            experiment.folder.add(plan)
            stages.start([experiment.round_of(plan)])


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
    if not experiment.study.program:
        return
    if not experiment.rounds and (plan := _in_rounds(experiment, count).next_batch(Known(stages))):
        experiment.folder.add(plan)
    with stages.simulating():
        stages.start(experiment.rounds[:1], only=experiment.rounds[0].indices[:count].tolist())


def plan_for_export(study: Study, out: str | Place, executor: Executor, observer: Observer) -> Plan:
    """Runs to make elsewhere: the latest round if none of its runs is back yet, else a new one."""
    with opened(study, out) as experiment:
        (stages := Stages(experiment, executor, observer)).settle_doubts()
        policy, rounds = _in_rounds(experiment), budgeted(experiment)
        if rounds and rounds[-1].native and not experiment.stored_runs(rounds[-1:]):
            return rounds[-1].plan
        if not (plan := policy.next_batch(Known(stages))):
            raise InputError(
                f"{experiment.folder.path} has all {study.inference.budget} runs planned. "
                "Raise the budget for another round."
                if experiment.folder.spent() >= study.inference.budget or not study.inference.precision
                else f"{experiment.folder.path} needs no more runs for that `precision`. Lower it for another round."
            )
        experiment.folder.add(plan)
        return plan


def _conclude(stages: Stages, retry_failed: bool) -> Summary:
    experiment, study, (estimator, inference) = stages.experiment, stages.experiment.study, stages.inferred()
    posterior = inference.posterior
    _note_overturned(experiment, inference)
    with stages.simulating():  # All at once, so that no worker waits for the slowest run of one round.
        fresh = _predictive_rounds(experiment, posterior)
        changed = scenarios.rounds(
            experiment, lambda draws: (posterior.scattered(draws)[:, experiment.problem.columns], None)
        )
        stages.start([*fresh, *changed], retry_failed)
    found = stages.check()
    earlier = earlier_forecasts(experiment.folder.path, study.observation.digest)
    predict = partial(answer, Questions(experiment, inference), earlier)
    # A stage of its own only for a study that asks for something.
    answers, cautions = stages.timed("predict", "", predict) if study.questions_digest else predict()
    found = replace(found, warnings=[*found.warnings, *cautions])
    declared = inference.declared.draws if inference.allowance else None
    drivers, shares = Drivers(experiment, np.empty(0)), None
    if study.quantities or study.inputs or not (study.prior.describe() and len(study.observation.values) == 1):
        shares = drivers.table(posterior.draws, answers)  # Any other can be worked out from the folder, when asked for.
    figures = partial(page.figures, study, inference, found, answers, drivers.courses, shares)
    parts = posterior, posterior.draws, declared, found, answers, figures, estimator
    return stages.report(Concluded(*parts, sensitivity=shares))


def _note_overturned(experiment: Experiment, inference: Inference) -> None:
    """If a stored result that took the model as exact has this one's key, and this one finds it wrong."""
    folder, previous = experiment.folder, read_summary(experiment.folder.path)
    is_wrong = inference.error and inference.error.probability > LIKELY
    if is_wrong and previous and not previous.model_error and previous.result == experiment.result_key():
        folder.manifest["overturned"] = True
        formats.write(folder.path / "manifest.json", folder.manifest)


def _predictive_rounds(experiment: Experiment, posterior: Posterior) -> list[Round]:
    have, wanted = sum(len(one.z) for one in experiment.predictive_rounds()), experiment.study.inference.predictive
    if experiment.study.program and wanted > have:
        z = posterior.scattered(np.arange(have, wanted))[:, experiment.problem.columns]
        experiment.folder.add(plan_at(experiment, "predictive", z, target=experiment.result_key()))
    return experiment.predictive_rounds()
