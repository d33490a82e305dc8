"""The flow that compares the models of finished run folders."""

from typing import Annotated, Any

from prefect.states import Completed, State

from sre_core.files.places import locate
from sre_core.report.tables import models
from sre_core.report.verdict import plain
from sre_core.run.reusing import comparing
from sre_flows.endings import NAMES, observed
from sre_flows.form import OptionalPlace, Place, path_field
from sre_flows.served import served_flow
from sre_tasks import wording
from sre_tasks.board import Board
from sre_tasks.observer import PrefectObserver


@served_flow(comparing.read, name="compare")
def compare(
    folders: Annotated[
        list[Place], path_field("A finished run folder for each model. Bayes factors are against the first.")
    ],
    out: Annotated[OptionalPlace, path_field("A file for the table, if you want one: CSV, or .parquet.")] = None,
) -> Any:
    """Give the probability of each model of the same data, from stored runs. Returns the comparison as JSON."""

    def work(observer: PrefectObserver) -> State:
        found = comparing.compare(folders, out).record
        places = [str(locate(folder)) for folder in folders]
        warnings = [wording.for_form(plain(warning.message), observer.fields) for warning in found.warnings]
        for warning in warnings:
            observer.log.warning(warning)
        board, table = Board(observer.courier, "models", places), models(found)
        board.table(table)
        page = [f"## {wording.literal(found.verdict)}", *map(wording.literal, warnings)]
        page += [wording.table(table._replace(note="")), f"Run folders: {', '.join(map(wording.code, places))}"]
        board.page("verdict", wording.blocks(page), found.verdict)
        name = NAMES["bad" if found.none_fits else "caution" if warnings else "good"]
        return Completed(
            name=name, message=f"{found.verdict}." + (f" Table: {locate(out)}" if out else ""), data=found.to_json()
        )

    return observed(work)
