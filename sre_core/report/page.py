"""Filling in the templates: the report, and a result as a notebook shows it."""

import json
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from sre_core.checks.assessment import Assessment
from sre_core.checks.warnings import informed
from sre_core.predictions.answers import Answers
from sre_core.report import fans, plots
from sre_core.report.tables import models, tables
from sre_core.report.verdict import verdict
from sre_core.rounds.plan import UNFITTED
from sre_core.sampling.posterior import Posterior
from sre_core.store.folder import RunFolder
from sre_core.store.simulations import Record
from sre_core.study.study import Study


def figures(study: Study, posterior: Posterior, found: Assessment, answers: Answers) -> dict[str, str]:
    """Data URIs by name."""
    prior, calibration = study.prior, found.calibration
    images = {
        "posterior": plots.corner(
            prior.names, posterior.draws.to_numpy(float), prior.sample(20_000, 0), prior.discrete
        ),
        "fit": plots.fit_to_data(study.observation, found.predictive, found.misspecification),
        "coverage": plots.coverage_and_learning(calibration, found.learning),
        "recovery": plots.recovery(
            prior.names, calibration, prior.from_normal(calibration.truth), prior.from_normal(calibration.estimate)
        ),
    }
    if answers.forecast:
        images["forecast"] = fans.forecast(answers)
        images |= {"scenarios": fans.scenarios(answers)} if answers.scenarios else {}
    return {name: plots.data_uri(image) for name, image in images.items()}


def render(
    study: Study,
    folder: RunFolder,
    posterior: Posterior,
    found: Assessment,
    summary: Mapping[str, Any],
    images: Mapping[str, str],
) -> str:
    failures: dict[str, list[Record]] = defaultdict(list)
    for _, record in sorted(folder.simulations.records.items()):
        if record.status != "ok":
            failures[record.status].append(record)
    settings = summary["study"]["settings"]
    options = [
        part for key in ("budget", "rounds", "seed", "method") for part in (f"--{key}", str(settings["inference"][key]))
    ]
    return _template("report.html").render(
        name=study.name,
        verdict=verdict(summary),
        summary=summary,
        tables=tables(summary),
        found=found,
        informed=dict(zip(study.prior.names, informed(posterior), strict=True)),
        narrowing=-math.expm1(-(found.learning.next_gain or 0) / len(study.prior)),
        images=images,
        failures=failures,
        rounds=[len(plan.indices) for plan in folder.plans if plan.purpose not in UNFITTED],
        manifest=folder.manifest,
        command=study.path and shlex.join(["sre", "run", str(study.path), "--out", str(folder.path), *options]),
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
    )


def fragment(summary: Mapping[str, Any], report: str) -> str:
    """The verdict and the table, with the figures of a rendered report. It styles nothing outside itself."""
    images = re.findall(r'<img src="(data:image/png;base64,[\w+/=]+)" alt="([^"]*)">', report)
    return _template("fragment.html").render(
        verdict=verdict(summary), summary=summary, tables=tables(summary), images=images
    )


def with_comparison(report: str, comparison: Mapping[str, Any]) -> str | None:
    """A rendered report, with this in its section on models; None if it has none. No user's text can hold the tags."""
    table = _template("table.html").render(table=models(comparison))
    found, count = re.subn(r'(?s)(<section id="models">).*?(?=</section>)', lambda match: match[1] + table, report)
    return found if count else None


def _template(name: str) -> Template:
    environment = Environment(loader=PackageLoader("sre_core.report", ""), autoescape=True, undefined=StrictUndefined)
    environment.filters["figure"] = "{:.4g}".format
    return environment.get_template(name)
