"""The benchmark flow: models × methods × budgets × seeds."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from prefect.states import Completed, State

from sre_core.benchmark import builtin
from sre_core.benchmark.charts import error_against_budget, medians
from sre_core.benchmark.grid import Case, Results
from sre_core.benchmark.request import Request
from sre_core.estimators.runs import Runs
from sre_core.files import atomic
from sre_core.files.places import locate
from sre_core.report.pictures import Picture
from sre_core.report.plots import data_uri
from sre_core.run.loop import spend_budget
from sre_core.run.opening.folder import opened
from sre_core.run.progress.observer import Observer
from sre_core.run.stages import Stages
from sre_core.store.lock import locked
from sre_flows import endings
from sre_flows.form import OptionalFile, OptionalText, Place, path_field, run_name
from sre_flows.served import served_flow
from sre_tasks import compare, wording
from sre_tasks.board import Board
from sre_tasks.executor import DaskExecutor
from sre_tasks.observer import PrefectObserver


def _request(out: str, study: Path | None, reference: Path | None, **rest: Any) -> Request:
    request = Request(locate(out), study=study and Path(study), reference=reference and Path(reference), **rest)
    request.check()
    return request


def _check(**arguments: Any) -> None:
    with locked(_request(**arguments).out):  # A folder that is in use is refused before a server starts.
        pass


@served_flow(_check, name="benchmark", flow_run_name=lambda: run_name("benchmark"))
def benchmark(
    out: Annotated[Place, path_field("The folder for results.parquet and error.png, or s3://bucket/prefix.")],
    models: list[str] | None = None,
    methods: list[str] | None = None,
    budgets: list[int] | None = None,
    seeds: int = 5,
    observed: Annotated[OptionalText, path_field("An observation file; {model} stands for each model's name.")] = None,
    study: Annotated[OptionalFile, path_field("A study file, to compare on instead of the built-in models.")] = None,
    reference: Annotated[OptionalFile, path_field("A file of reference draws, a column per parameter.")] = None,
    abc_runs: int | None = None,
    workers: int | None = None,
    scheduler: OptionalText = None,
) -> Any:
    """Compare methods on shared simulations, resuming from whatever the folder holds. Returns a row per fit.

    Args:
        models: From ou, ma2 and epidemic. Leave empty for all.
        methods: Leave empty for all. A suffix sets the negatives per series, as in k2-5.
        budgets: Leave empty for 50, 100, 200, 500 and 1000.
        seeds: How many times to repeat each fit, on new simulations.
        abc_runs: Make the reference by SMC-ABC, with this many simulator runs.
        workers: The size of a local Dask cluster.
        scheduler: The address of a running Dask scheduler.
    """
    return endings.observed(partial(_work, locals()))


def _work(arguments: dict[str, Any], observer: PrefectObserver) -> State:
    request = _request(**arguments)
    out = request.out
    with locked(out), DaskExecutor(request.cluster) as cluster:
        board = observer.board = Board(observer.courier, out.name, str(out))
        board.hold(out)
        results, cells = Results(out), request.cells()
        todo = [cell for cell in cells if cell not in results.rows]
        observer.log.info("Folder: %s. %d of %d fits are stored.", out, len(cells) - len(todo), len(cells))
        if todo:
            pairs = dict.fromkeys((cell.model, cell.seed) for cell in todo)
            runs = {(name, seed): _runs(request, cluster, observer, name, seed) for name, seed in pairs}
            cases = {name: _case(request, cluster, observer, name) for name in request.problems}
            observer.stage("fit and score", "", partial(compare.score, cluster, observer, todo, cases, runs, results))
        frame = results.frame(cells)
        atomic.write_bytes(out / "error.png", image := error_against_budget(frame))
    caption = "The median over seeds, with their middle half shaded. Lower is better."
    chart, table = Picture("chart", "Error against budget", caption, data_uri(image)), medians(frame)
    board.table(table)
    files = f"Results: {wording.code(out / 'results.parquet')}"
    board.page("chart", wording.blocks([wording.figure(chart), wording.table(table), files]), chart.title)
    return Completed(message=f"{len(frame)} fits. Results: {out / 'results.parquet'}", data=frame)


def _case(request: Request, cluster: DaskExecutor, observer: Observer, name: str) -> Case:
    if (draws := request.stored_reference(name)) is None:
        draws = observer.stage("reference", name, partial(compare.reference, request, cluster, observer, name))
        request.store_reference(name, draws)
    return Case(request.problems[name], draws)


def _runs(request: Request, cluster: DaskExecutor, observer: Observer, name: str, seed: int) -> Runs:
    """A study's runs go into a run folder, so that none is lost. The built-in models take microseconds."""
    if not request.study:
        return builtin.runs(name, request.sizes[-1], seed)
    study = request.study_at(seed)
    with opened(study, request.out / "runs" / f"{name}-{seed}") as experiment:
        spend_budget(Stages(experiment, cluster, observer))
        return experiment.runs()
