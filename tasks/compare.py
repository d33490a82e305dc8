"""The stages of a benchmark."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

import numpy as np
from distributed import as_completed

from sre_core import models
from sre_core.arrays import Array
from sre_core.benchmark import builtin
from sre_core.benchmark.grid import Case, Cell, Results, evaluate
from sre_core.benchmark.request import Request
from sre_core.estimators.runs import Runs
from sre_core.rounds.plan import seeds_for
from sre_core.run.experiment import measuring_of
from sre_core.run.progress.observer import Observer
from sre_core.run.progress.tally import Tally
from sre_core.run.progress.terminal import busy
from sre_core.run.simulating.records import Job, Recorder
from sre_core.sampling.abc import smc_abc
from sre_core.simulators.backlog import Backlog
from sre_core.simulators.program import Call
from sre_core.study.study import Study
from sre_tasks.executor import DaskExecutor

_DRAWS = 4000
_CHUNK = 2500


def reference(request: Request, cluster: DaskExecutor, observer: Observer, name: str) -> Array:
    """The user's draws, SMC-ABC's, or the exact posterior's."""
    problem = request.problems[name]
    assert problem.observed is not None
    if request.given_reference is not None:
        return request.given_reference
    if not request.abc_runs:
        with busy(f"Computing the exact posterior of {name}"):
            return models.get(name).exact_posterior(problem.observed[0], _DRAWS)
    measure = (
        _of_study(request.study_at(0), cluster) if request.study else _of_model(name, problem.observed[0], cluster)
    )
    with observer.progress(tally := Tally(f"SMC-ABC for {name}", request.abc_runs)) as report:

        def distances(theta: Array, seed: int) -> Array:
            found = measure(theta, seed)
            tally.done += len(theta)
            tally.failed += int((~np.isfinite(found)).sum())
            report()
            return found

        return smc_abc(problem.prior, distances, request.abc_runs).draws(_DRAWS, np.random.default_rng(0))


def score(
    cluster: DaskExecutor,
    observer: Observer,
    cells: Sequence[Cell],
    cases: Mapping[str, Case],
    runs: Mapping[tuple[str, int], Runs],
    results: Results,
) -> None:
    """A Dask task per fit. Every method gets the first `budget` of the same runs."""
    futures = {
        cluster.submit(evaluate, cell, cases[cell.model], runs[cell.model, cell.seed].first(cell.budget)): cell
        for cell in cells
    }
    with observer.progress(tally := Tally("Fitting", len(cells), "fits", reused=len(results.rows))) as report:
        for future in as_completed(futures, loop=cluster.client.loop):
            results.add(futures[future], future.result())
            tally.done += 1
            report()


def _of_model(name: str, observed: Array, cluster: DaskExecutor) -> Callable[[Array, int], Array]:
    def measure(theta: Array, seed: int) -> Array:
        chunks = (
            (name, observed, theta[start : start + _CHUNK], [seed, start]) for start in range(0, len(theta), _CHUNK)
        )
        return np.concatenate(list(cluster.map(builtin.distances, chunks)))

    return measure


def _of_study(study: Study, cluster: DaskExecutor) -> Callable[[Array, int], Array]:
    assert study.program
    observation, program, timeout = study.observation, study.program, study.timeout
    recorder = Recorder(study, study.labels(**study.default_labels()))
    measurement, columns = study.measurement, measuring_of(study).columns

    def measure(theta: Array, seed: int) -> Array:
        # A run for each series of a panel.
        theta = np.repeat(theta, len(observation.values), axis=0)
        calls = [
            Call(i, study.params(theta[i, columns]), s, timeout)
            for i, s in enumerate(seeds_for(seed, np.arange(len(theta))).tolist())
        ]
        outputs = {}
        with closing(cluster.simulate(program, Backlog(calls), lambda: True)) as arrivals:
            for i, outcome in (item for outcomes in arrivals for item in outcomes.items()):
                record = recorder.record(Job(i, 0, "fit", 0, (), None), outcome, any_succeeded=False)
                outputs[i] = record.series if record.status == "ok" else None
        latents = np.array([measurement.latent(outputs.get(i), study.inference.ended_early) for i in range(len(theta))])
        series = observation.layout.fill(
            measurement.draw(latents, study.prior.named(theta), np.random.default_rng(seed))
        )
        errors = (series.reshape(-1, *observation.values.shape) - observation.values)[:, :, observation.layout.mask]
        return np.sqrt((errors**2).sum(axis=(1, 2)))

    return measure
