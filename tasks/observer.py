"""The loop's stages as Prefect tasks, and its progress and result as artifacts."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import httpx
from prefect import get_run_logger, task
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE

from sre_core.report.tables import Table, tables
from sre_core.report.verdict import verdict
from sre_core.run.observer import T
from sre_core.run.terminal import Terminal, say


class PrefectObserver(Terminal):
    def stage(self, name: str, label: str, work: Callable[[], T]) -> T:
        """The run folder is the only cache: Prefect's would hash large inputs, and replay random results."""
        shown = partial(super().stage, name, label, work)
        title = f"{name}: {label}" if label else name

        @task(name=name, task_run_name=lambda: title, cache_policy=NO_CACHE, persist_result=False)
        def run() -> T:
            return shown()

        return run()

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        artifact: Any = None
        with suppress(httpx.HTTPError):  # A server that is down for a moment must not stop the simulations.
            artifact = create_progress_artifact(0.0, description=label)
        sent_at, sent = time.monotonic(), 0

        def report(done: int) -> None:
            nonlocal sent_at, sent
            draw(done)
            if artifact and done != sent and (done == total or time.monotonic() - sent_at > 1):
                with suppress(httpx.HTTPError):
                    update_progress_artifact(artifact, 100 * done / total)
                sent_at, sent = time.monotonic(), done

        with super().progress(label, total) as draw:
            yield report

    def warn(self, code: str, message: str) -> None:
        say(f"Warning ({code}): {message}")
        get_run_logger().warning("%s: %s", code, message)

    def finished(self, name: str, summary: Mapping[str, Any], images: Mapping[str, str]) -> None:
        for warning in summary["warnings"]:
            get_run_logger().warning("%s: %s", warning["code"], warning["message"])
        with suppress(httpx.HTTPError):  # The files are the result; these are a convenience.
            _publish(name, summary, images)


def _publish(name: str, summary: Mapping[str, Any], images: Mapping[str, str]) -> None:
    key = "-".join(re.findall(r"[a-z0-9]+", name.lower())) or "study"
    rows = [
        {"parameter": p, **{k: float(f"{v:.4g}") for k, v in values.items()}}
        for p, values in summary["parameters"].items()
    ]
    create_table_artifact(rows, key=f"{key}-posterior", description="Posterior")
    for table in tables(summary):
        publish_table(key, table)
    warnings = [f"- **{warning['code']}**: {literal(warning['message'])}" for warning in summary["warnings"]]
    create_markdown_artifact(
        "\n\n".join([f"## {verdict(summary)[1]}", *warnings]), key=f"{key}-verdict", description="Verdict"
    )
    # In markdown, because an image artifact also prints its whole address.
    create_markdown_artifact(
        "\n\n".join(f"![{label}]({uri})" for label, uri in images.items()), key=f"{key}-plots", description="Plots"
    )


def publish_table(key: str, table: Table) -> None:
    rows = [dict(zip(table.header, row, strict=True)) for row in table.rows]
    create_table_artifact(rows, key=f"{key}-{table.key}", description=f"{table.title}. {literal(table.note)}")


def literal(text: str) -> str:
    """Text that markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>&~|!$]", lambda match: f"&#{ord(match[0])};", text)
