"""`sre design` and `sre import`."""

import shlex
from pathlib import Path

import numpy as np

from sre_core.checks.warnings import poor_coverage
from sre_core.store.folder import writing
from sre_core.store.results import write_table
from sre_core.study import exchange
from sre_core.study.session import Session
from sre_core.study.study import Study
from sre_flows.commands.display import line, warning


def design(path: Path, out: Path, after: Path | None, **overrides: int | None) -> None:
    study = Study.load(path, **overrides)
    study.check_budget()
    if after is None:
        plan = exchange.first_plan(study)
    else:
        with writing(study, after) as folder:
            plan = exchange.next_plan(Session(study, folder))
    write_table(out, exchange.design_table(plan, study.prior))
    line(
        f"Wrote {len(plan.indices)} runs, round {plan.round}, to {out}. Make them, and bring them in with `sre import`."
    )
    if study.rounds > plan.round:
        line("For the next round, add --after with the folder that you imported into.")


def import_runs(path: Path, runs: Path, out: Path, accept_changes: bool) -> None:
    study = Study.load(path)
    records = exchange.read_runs(runs, study)
    with writing(study, out, accept_changes) as folder:
        session = Session(study, folder)
        result = exchange.import_runs(session, records)
        finished = session.finished()
    failed = sum(record.status != "ok" for record, _ in finished)
    line(f"Imported {result.added} runs. {folder.path} now holds {len(finished)}, of which {failed} failed.")
    if result.known:
        line(f"{result.known} runs were there already.")
    if result.renumbered:
        line(f"{result.renumbered} runs got new indices, since theirs were taken.")
    for found in poor_coverage(np.array([z for _, z in finished]), study.prior.names):
        warning(found.code, found.message)
    line("To fit: " + shlex.join(["sre", "run", str(path), "--out", str(out)]))
