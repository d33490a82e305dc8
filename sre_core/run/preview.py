"""`sre check --runs`: the prior's first runs, measured, and drawn against the data."""

from dataclasses import dataclass

import numpy as np

from sre_core.checks.prior_runs import outside_runs
from sre_core.errors import InputError
from sre_core.files import atomic
from sre_core.files.places import Place
from sre_core.report import plots
from sre_core.run import loop
from sre_core.run.grouped.fitting import Fitter
from sre_core.run.grouped.grid import Grid
from sre_core.run.grouped.members import Members
from sre_core.run.opening.folder import opened
from sre_core.run.progress.observer import Observer
from sre_core.run.simulating.executor import Executor
from sre_core.run.stages import Stages
from sre_core.store.summary import Caution
from sre_core.study.study import Study


@dataclass(frozen=True)
class Preview:
    runs: int
    valid: int
    seconds: float
    """The simulator's mean time."""
    is_random: bool
    picture: Place
    warnings: list[Caution]
    """Those that the observer has not been told of."""


def preview(study: Study, out: str | Place, executor: Executor, observer: Observer, count: int) -> Preview:
    """The runs are the study's own first ones, so `sre run` goes on from them."""
    if count > study.inference.budget:
        raise InputError(f"--runs {count} is more than the budget of {study.source}, {study.inference.budget}.")
    with opened(study, out) as experiment:
        loop.begin(stages := Stages(experiment, executor, observer), count)
        rounds = [one for one in experiment.rounds if one.plan.target is None]
        shown = experiment
        if study.is_grouped:  # The longest series, against the runs that reach its end.
            fitter = Fitter(experiment, Grid.of(study))
            shown = Members(fitter).of(list(study.members.values()).index(study.member()))
        observation, made = shown.study.observation, experiment.stored_runs(rounds)
        series = (runs := shown.runs(rounds).first(count)).series[observation.layout.valid(runs.series)]
        if not len(series):
            said = "".join(f" {caution.message}" for caution in experiment.refusals.cautions())
            raise InputError(f"{experiment.folder.path} holds no valid run from the prior; see `sre status`.{said}")
        picture = experiment.folder.path / "prior_runs.png"
        atomic.write_bytes(picture, plots.prior_runs(observation, series))
        found = [*outside_runs(series, observation), *experiment.advice(), *experiment.refusals.cautions()]
        seconds = float(np.mean([record.seconds for record, _ in made]))
        counts = min(len(made), count), sum(record.status == "ok" for record, _ in made[:count])
        counts = counts if study.is_grouped else (len(runs), len(series))
        return Preview(
            *counts,
            seconds,
            not experiment.is_deterministic,
            picture,
            [one for one in found if one.code not in stages.told],
        )
