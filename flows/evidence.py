"""The flow that compares the models of finished run folders."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from pydantic import BeforeValidator

from sre_core.run import comparing
from sre_core.run.result import Result
from sre_flows.server import served_flow
from sre_tasks.observer import literal

# Called from Python, the flow also takes results. A deployment's form can only offer paths.
FolderOrResult = Annotated[Path, BeforeValidator(lambda value: value.folder if isinstance(value, Result) else value)]


@served_flow(comparing.read, name="compare")
def compare(folders: list[FolderOrResult], out: Path | None = None) -> dict[str, Any]:
    """Give the probability of each model of the same data, from stored runs. Returns the comparison as JSON.

    Args:
        folders: A finished run folder for each model. Bayes factors are against the first.
        out: The file for the table: CSV, or Parquet if it ends in .parquet. Leave empty for none.
    """
    found = comparing.compare(folders, out).to_json()
    for warning in found["warnings"]:
        get_run_logger().warning("%s: %s", warning["code"], warning["message"])
    with suppress(httpx.HTTPError):  # The file is the result; these are a convenience.
        _publish(found)
    return found


def _publish(found: dict[str, Any]) -> None:
    rows = [{k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in row.items()} for row in found["table"]]
    create_table_artifact(rows, key="model-probabilities", description="Model probabilities")
    warnings = [f"- **{warning['code']}**: {_one_line(warning['message'])}" for warning in found["warnings"]]
    text = "\n\n".join([f"## {_one_line(found['verdict'])}", *warnings])
    create_markdown_artifact(text, key="model-verdict", description="Verdict")


def _one_line(text: str) -> str:
    """A line break in a folder's name would start new markdown."""
    return literal(" ".join(text.splitlines()))
