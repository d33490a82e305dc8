"""The calibration flow, and its scheduled twin."""

from pathlib import Path
from typing import Annotated, Any

from prefect import runtime
from prefect.states import Completed
from pydantic import Field

from sre_core.estimators.estimator import Estimator
from sre_core.rounds.focus import can_aim, shortfall
from sre_core.rounds.plan import Plan
from sre_core.sampling.posterior import Posterior
from sre_core.store.folder import Busy, writing
from sre_core.store.results import read_summary, write_history
from sre_core.study.preflight import preflight, validate
from sre_core.study.schema import MethodName
from sre_core.study.session import Session
from sre_core.study.study import Study, name_of
from sre_flows.server import served_flow
from sre_tasks.cluster import Cluster
from sre_tasks.estimate import fit, propose, sample
from sre_tasks.publish import check, report
from sre_tasks.simulate import simulate

_PREDICTIVE_STRIDE = 997  # Prime, so that fresh runs come from all over the sampler's chains.


def _run_name() -> str:
    return name_of(Path(runtime.flow_run.parameters["study"]).resolve())


def _check_calibrate(study: Path, out: Path, retry_failed: bool, accept_changes: bool, **overrides: Any) -> None:
    preflight(Study.load(study, **overrides), out, accept_changes)


@served_flow(_check_calibrate, name="calibrate", flow_run_name=_run_name)
def calibrate(
    study: Path,
    out: Path,
    budget: int | None = None,
    rounds: int | None = None,
    seed: int | None = None,
    method: MethodName | None = None,
    predictive: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    retry_failed: bool = False,
    accept_changes: bool = False,
) -> dict[str, Any]:
    """Calibrate a study, resuming or extending whatever the run folder holds. Returns its summary.

    Args:
        study: The study file.
        out: The run folder.
        budget: Simulator runs in all. Leave empty for the study's.
        rounds: 1 gives an estimator for any observation. Leave empty for the study's.
        seed: Leave empty for the study's.
        method: Leave empty for the study's.
        predictive: Extra runs at posterior draws, for the predictive bands.
        workers: The size of a local Dask cluster.
        scheduler: The address of a running Dask scheduler.
        retry_failed: Rerun the runs that gave no output; those that timed out get longer.
        accept_changes: Keep the stored runs although the simulator, prior or seed has changed.
    """
    loaded = Study.load(
        study,
        budget=budget,
        rounds=rounds,
        seed=seed,
        method=method,
        predictive=predictive,
        workers=workers,
        scheduler=scheduler,
    )
    validate(loaded, load_simulator=False)
    with writing(loaded, out, accept_changes) as folder, Cluster(loaded.spec.cluster) as cluster:
        session = Session(loaded, folder)
        spend_budget(session, cluster, retry_failed)
        return _conclude(session, cluster, fit(session, cluster, "all rounds"))


def _check_monitor(study: Path, scheduler: str | None, **_: Any) -> None:
    validate(Study.load(study, scheduler=scheduler))


@served_flow(_check_monitor, name="monitor", flow_run_name=_run_name)
def monitor(study: Path, out: Path, top_up: Annotated[int, Field(ge=0)] = 100, scheduler: str | None = None) -> Any:
    """Update the posterior if the observation has changed, and keep a dated history.

    Args:
        study: The study file.
        out: The run folder. If it is new, the whole budget is spent first.
        top_up: At most this many new runs per update, if too few stored ones lie near the observation.
        scheduler: The address of a running Dask scheduler.
    """
    loaded = Study.load(study, scheduler=scheduler)
    validate(loaded, load_simulator=False)
    try:
        with writing(loaded, out) as folder, Cluster(loaded.spec.cluster) as cluster:
            session = Session(loaded, folder)
            spend_budget(session, cluster)
            previous = read_summary(folder.path)
            if previous and previous["result"] == session.result_key():
                return Completed(name="Unchanged", message="Nothing has changed since the last update.")
            estimator = fit(session, cluster, "stored runs")
            # A plan aimed at this observation means that it has had its runs, perhaps before an interruption.
            if (
                previous
                and top_up
                and loaded.program
                and all(plan.target != loaded.observation.digest for plan in folder.plans)
            ):
                region = propose(session, estimator, "top-up")
                if size := min(top_up, shortfall(session, region)):
                    _simulate(session, cluster, session.add_plan(size, "top-up", region))
                    estimator = fit(session, cluster, "top-up")
            summary = _conclude(session, cluster, estimator)
            write_history(folder.path)
            return summary
    except Busy as busy:
        return Completed(name="Skipped", message=str(busy))


def spend_budget(session: Session, cluster: Cluster, retry_failed: bool = False) -> None:
    """Finish the rounds that are planned, then propose and simulate those that the budget still allows."""
    session.review()
    for plan in session.training_plans():
        _simulate(session, cluster, plan, retry_failed)
    while session.study.program and (size := session.next_size()):
        done = len(session.folder.plans)
        region = (
            propose(session, fit(session, cluster, f"round {done}"), f"round {done + 1}") if can_aim(session) else None
        )
        _simulate(session, cluster, session.add_plan(size, "fit", region))


def _simulate(session: Session, cluster: Cluster, plan: Plan, retry_failed: bool = False) -> None:
    if jobs := session.jobs(plan, retry_failed):
        simulate(session, cluster, jobs, f"round {plan.round}" if plan.purpose == "fit" else f"{plan.purpose} runs")


def _conclude(session: Session, cluster: Cluster, estimator: Estimator) -> dict[str, Any]:
    posterior = sample(session, estimator)
    _simulate_predictive(session, cluster, posterior)
    return report(session, estimator, posterior, check(session, cluster, estimator, posterior))


def _simulate_predictive(session: Session, cluster: Cluster, posterior: Posterior) -> None:
    have, wanted = sum(len(plan.indices) for plan in session.predictive_plans()), session.study.inference.predictive
    if session.study.program and wanted > have:
        z = posterior.z[[i * _PREDICTIVE_STRIDE % len(posterior.z) for i in range(have, wanted)]]
        session.add_plan(len(z), "predictive", target=session.result_key(), z=z)
    for plan in session.predictive_plans():
        _simulate(session, cluster, plan)
