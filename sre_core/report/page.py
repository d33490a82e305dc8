"""Filling in the templates: the report, and a result as a notebook shows it."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sre_core.checks.assessment import Assessment
from sre_core.checks.calibration import Calibration
from sre_core.predictions.answers import Answers
from sre_core.priors.prior import Prior
from sre_core.report import commands, diagnostics, failures, parameters, series
from sre_core.report.charts import Figure
from sre_core.report.checklist import checklist
from sre_core.report.reproducing import recipe
from sre_core.report.tables import models, posterior, tables
from sre_core.report.templates import template
from sre_core.report.verdict import findings, left_out, next_step, verdict
from sre_core.rounds.plan import UNFITTED
from sre_core.sampling.posterior import Posterior
from sre_core.store.folder import RunFolder
from sre_core.store.simulations import MISSING
from sre_core.study.study import Study, name_of

_PRIOR_DRAWS = 100_000
"""Few of them fall where a narrow posterior is drawn."""


def figures(study: Study, drawn: Posterior, found: Assessment, answers: Answers) -> list[Figure]:
    ahead = [series.forecast(study.observation, answers.files()["forecast.csv"])] if answers.forecast else []
    return [
        series.fit(study.observation, found.predictive, found.misspecification),
        *of_parameters(study.prior, drawn, found.calibration),
        diagnostics.learning(found.learning.runs, found.learning.scores, found.learning.errors),
        *ahead,
        *([series.scenarios(answers)] if ahead and answers.scenarios else []),
    ]


def of_parameters(prior: Prior | None, drawn: Posterior, calibration: Calibration) -> list[Figure]:
    """The prior is None if it was code that is no longer at hand."""
    names = list(drawn.draws)
    found = [parameters.pairs(drawn.draws), diagnostics.coverage(calibration), diagnostics.ranks(names, calibration)]
    if prior is None:
        return [parameters.marginals(drawn, None), *found]
    recovery = diagnostics.recovery(names, *map(prior.from_normal, (calibration.truth, calibration.estimate)))
    return [parameters.marginals(drawn, prior.sample(_PRIOR_DRAWS // len(prior), 0)), *found, recovery]


def render(folder: RunFolder, summary: Mapping[str, Any], drawn: Sequence[Figure], notes: Sequence[str] = ()) -> str:
    """`notes` say what the page lacks."""
    study, names, counts = summary["study"], folder.manifest["parameters"], summary["simulations"]
    records = [record for _, record in sorted(folder.simulations.records.items())]
    fitted = [record for record in records if record.purpose not in UNFITTED]
    if (later := len(fitted) - counts["ok"] - counts["failed"]) > 0:
        fitted, notes = fitted[:-later], [*notes, f"The folder has gained {later} runs since this result."]
    failed = failures.failures(fitted, names)
    drawn = [*drawn, *([failures.figure(fitted, names)] if failed.failed else [])]
    step = next_step(summary, folder.path)
    if step.changes:  # For a study that was made in Python, this is Python.
        step = step._replace(command=commands.run(summary, folder.path, **step.changes))
    return template("report.html").render(
        name=name_of(Path(study["path"])) if study["path"] else Path(study["home"]).name or "study",
        summary=summary,
        notes=[*notes, *left_out(summary)],
        verdict=verdict(summary),
        findings=findings(summary),
        step=step,
        checklist=checklist(summary),
        tables={table.key: table for table in [posterior(summary), *tables(summary)]},
        figures={figure.key: figure for figure in drawn if figure.charts},
        failures=failed,
        others={kind: failures.failures([r for r in records if r.purpose == kind], names) for kind in UNFITTED},
        missing=any(record.status in MISSING for record in fitted),
        rounds=list(Counter(record.round for record in fitted).values()),
        recipe=recipe(folder, summary),
        manifest=folder.manifest,
        settings=_as_toml(study["settings"]),
    )


def fragment(summary: Mapping[str, Any], report: str) -> str:
    """The verdict and the tables, with the figures of a rendered report. It styles nothing outside itself."""
    # The reports of format 1 have images instead.
    found = re.findall(r'(?s)<figure .*?</figure>|<img src="data:image/png;base64,[\w+/=]+" alt="[^"]*">', report)
    shown = [posterior(summary), *tables(summary)]
    return template("fragment.html").render(
        verdict=verdict(summary), findings=findings(summary), summary=summary, tables=shown, figures=found
    )


def with_comparison(report: str, comparison: Mapping[str, Any] | None) -> str | None:
    """A rendered report, with this in its section on models; None if it has none. No user's text can hold the tags."""
    table = template("table.html").render(table=models(comparison)) if comparison else ""
    found, count = re.subn(r'(?s)(<section id="models">).*?(?=</section>)', lambda match: match[1] + table, report)
    return found if count else None


def _as_toml(settings: Mapping[str, Mapping[str, Any]]) -> str:
    """As the user would have written them, for reading."""

    def written(value: Any) -> str:
        if isinstance(value, dict):
            return f"{{ {', '.join(lines(value))} }}"
        return json.dumps(value, ensure_ascii=False)

    def lines(table: Mapping[str, Any]) -> list[str]:
        return [f"{key} = {written(value)}" for key, value in table.items() if value not in (None, [], {})]

    return "\n\n".join("\n".join([f"[{name}]", *lines(section)]) for name, section in settings.items())
