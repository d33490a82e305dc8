"""`sre check`."""

from pathlib import Path

import numpy as np
from joblib import cpu_count

from sre_core.errors import RunError
from sre_core.rounds.schedule import split
from sre_core.run.preflight import validate_here
from sre_core.run.records import Job, Recorder
from sre_core.simulators.runner import Runner
from sre_core.study.study import Study
from sre_flows.commands.display import duration, line, table
from sre_flows.commands.reading import show_observation


def check(path: Path, run: bool) -> None:
    study = Study.load(path)
    validate_here(study)
    prior, observation, settings = study.prior, study.observation, study.inference
    quantiles = np.quantile(prior.sample(20_000, 0), [0.05, 0.5, 0.95], axis=0).T.tolist()
    table(
        ["parameter", "5%", "median", "95%"],
        ([name, *row] for name, row in zip(prior.names, quantiles, strict=True)),
        "Prior",
    )
    if prior.fixed:
        line(f"Fixed: {', '.join(f'{name} = {value!r}' for name, value in prior.fixed.items())}\n")
    show_observation(observation)
    sizes = ", ".join(map(str, split(settings.budget, study.rounds)))
    line(f"Plan: {settings.budget} runs, in rounds of {sizes}; method {settings.method}; seed {settings.seed}")
    if study.program is None:
        line("No [simulator]: make the runs elsewhere, with `sre design` and `sre import`.")
    else:
        line(f"Simulator files: {', '.join(study.program.files) or 'none'}")
        if run:
            _try_once(study)
    line("The study is valid.", "green")


def _try_once(study: Study) -> None:
    """At the prior's centre, where a failure is least likely to be a corner case."""
    assert study.program
    theta = study.prior.from_normal(np.zeros((1, len(study.prior))))[0]
    job = Job(0, 0, "fit", 1, tuple(theta), study.timeout)
    with Runner(study.program) as runner:
        outcome = runner.run(study.prior.as_dict(theta), job.seed, job.timeout)
    recorder = Recorder(study, study.labels(study.observation.times, study.observation.channels))
    record = recorder.record(job, outcome, any_succeeded=False)
    recorder.require_shape(record)
    if record.status != "ok" or record.series is None:
        raise RunError(f"The simulator failed at {study.prior.as_dict(theta)} ({record.status}): {record.message}")
    times, total = record.series.times, record.seconds * study.inference.budget
    workers = study.spec.cluster.maximum or study.spec.cluster.workers or cpu_count()
    line(
        f"One run took {duration(record.seconds)}, and gave {', '.join(record.series.channels)} at "
        f"{len(times)} times from {times[0]:g} to {times[-1]:g}."
    )
    line(f"Estimated cost: {duration(total)} of simulator time, or {duration(total / workers)} on {workers} workers.")
