"""The calibration flow, and its scheduled twin. They hand the loop Dask and Prefect, and decide nothing."""

from pathlib import Path
from typing import Annotated, Any

from prefect import runtime
from prefect.states import Completed
from pydantic import Field, WrapValidator

from sre_core.estimators.settings import MethodName
from sre_core.run import loop
from sre_core.run.preflight import preflight, validate, validate_here
from sre_core.store.lock import Busy
from sre_core.study.study import Study, name_of
from sre_flows.server import served_flow
from sre_tasks.executor import DaskExecutor
from sre_tasks.observer import PrefectObserver

# Called from Python, a flow also takes a Study. A deployment's form can only offer a path.
StudyOrPath = Annotated[
    Path, WrapValidator(lambda value, as_path: value if isinstance(value, Study) else as_path(value))
]


def _run_name() -> str:
    study = runtime.flow_run.parameters["study"]
    return study.name if isinstance(study, Study) else name_of(Path(study).resolve())


def _check_calibrate(study: Path, out: Path, retry_failed: bool, accept_changes: bool, **overrides: Any) -> None:
    preflight(Study.given(study, **overrides), out, accept_changes)


@served_flow(_check_calibrate, name="calibrate", flow_run_name=_run_name)
def calibrate(
    study: StudyOrPath,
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
        accept_changes: Keep the stored runs although the simulator or the seed has changed.
    """
    loaded = Study.given(
        study,
        budget=budget,
        rounds=rounds,
        seed=seed,
        method=method,
        predictive=predictive,
        workers=workers,
        scheduler=scheduler,
    )
    validate(loaded)
    with DaskExecutor(loaded.spec.cluster) as executor:
        return loop.calibrate(loaded, out, executor, PrefectObserver(), retry_failed, accept_changes)


def _check_monitor(study: Path, scheduler: str | None, **_: Any) -> None:
    validate_here(Study.given(study, scheduler=scheduler))


@served_flow(_check_monitor, name="monitor", flow_run_name=_run_name)
def monitor(
    study: StudyOrPath, out: Path, top_up: Annotated[int, Field(ge=0)] = 100, scheduler: str | None = None
) -> Any:
    """Update the posterior if the observation has changed, and keep a dated history.

    Args:
        study: The study file.
        out: The run folder. If it is new, the whole budget is spent first.
        top_up: At most this many new runs per update, if too few stored ones lie near the observation.
        scheduler: The address of a running Dask scheduler.
    """
    loaded = Study.given(study, scheduler=scheduler)
    validate(loaded)
    try:
        with DaskExecutor(loaded.spec.cluster) as executor:
            summary = loop.update(loaded, out, executor, PrefectObserver(), top_up)
    except Busy as busy:
        return Completed(name="Skipped", message=str(busy))
    return summary or Completed(name="Unchanged", message="Nothing has changed since the last update.")
