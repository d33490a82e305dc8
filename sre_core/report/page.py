"""Filling in the report's template."""

import json
import shlex
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sre_core.checks.assessment import Assessment
from sre_core.checks.warnings import informed
from sre_core.report import plots
from sre_core.report.verdict import verdict
from sre_core.sampling.posterior import Posterior
from sre_core.store.simulations import Record
from sre_core.study.session import Session


def figures(session: Session, posterior: Posterior, found: Assessment) -> dict[str, str]:
    """Data URIs by name."""
    prior, calibration = session.study.prior, found.calibration
    images = {
        "posterior": plots.corner(
            prior.names, posterior.draws.to_numpy(float), prior.sample(20_000, 0), prior.discrete
        ),
        "fit": plots.fit_to_data(session.study.observation, found.predictive, found.misspecification),
        "coverage": plots.coverage_and_learning(calibration, found.learning),
        "recovery": plots.recovery(
            prior.names, calibration, prior.from_normal(calibration.truth), prior.from_normal(calibration.estimate)
        ),
    }
    return {name: plots.data_uri(image) for name, image in images.items()}


def render(
    session: Session, posterior: Posterior, found: Assessment, summary: Mapping[str, Any], images: Mapping[str, str]
) -> str:
    environment = Environment(loader=PackageLoader("sre_core.report", ""), autoescape=True, undefined=StrictUndefined)
    environment.filters["figure"] = "{:.4g}".format
    failures: dict[str, list[Record]] = defaultdict(list)
    for _, record in sorted(session.records.items()):
        if record.status != "ok":
            failures[record.status].append(record)
    study, settings = session.study, summary["study"]["settings"]
    options = [
        part for key in ("budget", "rounds", "seed", "method") for part in (f"--{key}", str(settings["inference"][key]))
    ]
    return environment.get_template("report.html").render(
        name=study.name,
        verdict=verdict(summary),
        summary=summary,
        found=found,
        informed=dict(zip(study.prior.names, informed(posterior), strict=True)),
        images=images,
        failures=failures,
        rounds=len(session.training_plans()),
        manifest=session.folder.manifest,
        command=shlex.join(["sre", "run", str(study.path), "--out", str(session.folder.path), *options]),
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
    )
