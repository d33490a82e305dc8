"""The stages from a posterior to the files and artifacts that people read."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact

from sre_core.checks.assessment import Assessment, assess, summarise
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import fit_runs
from sre_core.report import page
from sre_core.report.verdict import verdict
from sre_core.sampling.posterior import Posterior
from sre_core.store.results import write_results
from sre_core.study.session import Session
from sre_tasks.cluster import Cluster
from sre_tasks.progress import busy, stage


@stage("check")
def check(session: Session, cluster: Cluster, estimator: Estimator, posterior: Posterior) -> Assessment:
    with session.timing("check"), busy("Checking"):
        return assess(session, estimator, posterior, partial(fit_runs, session.problem, mapper=cluster.map))


@stage("report")
def report(session: Session, estimator: Estimator, posterior: Posterior, found: Assessment) -> dict[str, Any]:
    with busy("Writing the report"):
        with session.timing("report"):
            images = page.figures(session, posterior, found)
        summary = summarise(session, estimator, posterior, found)
        write_results(
            session.folder.path,
            estimator,
            posterior.draws,
            summary,
            page.render(session, posterior, found, summary, images),
        )
        for warning in found.warnings:
            get_run_logger().warning("%s: %s", warning.code, warning.message)
        with suppress(httpx.HTTPError):  # The files are the result; these are a convenience.
            _publish(session.study.name, summary, images)
    return summary


def _publish(name: str, summary: Mapping[str, Any], images: Mapping[str, str]) -> None:
    key = "-".join(re.findall(r"[a-z0-9]+", name.lower())) or "study"
    rows = [
        {"parameter": p, **{k: float(f"{v:.4g}") for k, v in values.items()}}
        for p, values in summary["parameters"].items()
    ]
    create_table_artifact(rows, key=f"{key}-posterior", description="Posterior")
    warnings = [f"- **{warning['code']}**: {_literal(warning['message'])}" for warning in summary["warnings"]]
    create_markdown_artifact(
        "\n\n".join([f"## {verdict(summary)[1]}", *warnings]), key=f"{key}-verdict", description="Verdict"
    )
    # In markdown, because an image artifact also prints its whole address.
    create_markdown_artifact(
        "\n\n".join(f"![{label}]({uri})" for label, uri in images.items()), key=f"{key}-plots", description="Plots"
    )


def _literal(text: str) -> str:
    """Text that markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>&~|!$]", lambda match: f"&#{ord(match[0])};", text)
