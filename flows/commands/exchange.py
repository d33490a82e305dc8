"""`sre design` and `sre import`."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from sre_core.checks.warnings import poor_coverage
from sre_core.errors import InputError
from sre_core.files.places import Place
from sre_core.rounds.plan import UNFITTED
from sre_core.run import loop
from sre_core.run.exchange import imports, merging
from sre_core.run.opening.folder import opened
from sre_core.run.planning.in_rounds import first_plan
from sre_core.run.progress.observer import Observer
from sre_core.run.simulating.executor import LocalExecutor
from sre_core.series.settings import TextFormat
from sre_core.store.folder import planned_indices
from sre_core.store.tables import write_table
from sre_core.study.study import Study
from sre_flows.commands.display import line, warning


def design(path: Path, out: Place, after: Place | None, **overrides: int | None) -> None:
    study = Study.load(path, **overrides)
    study.check_groups()
    study.check_budget()
    if study.cheap:
        raise InputError(f"{study.source}: cheap runs cannot be made elsewhere. Delete [simulator.cheap].")
    plan = loop.plan_for_export(study, after, LocalExecutor(), Observer()) if after else first_plan(study)
    write_table(out, imports.design_table(plan, study))
    line(
        f"Wrote {len(plan.indices)} runs, round {plan.round}, to {out}. Make them, and bring them in with `sre import`."
    )
    if (varying := imports.inputs_table(study)) is not None:
        write_table(beside := out.parent / f"{out.name.removesuffix(out.suffix)}-inputs{out.suffix}", varying)
        line(f"The inputs that vary over time are in {beside}, on the simulator's clock.")
    if study.rounds > plan.round:
        line("For the next round, add --after with the folder that you imported into.")


def import_runs(
    path: Path,
    runs: Path,
    out: Place,
    accept_changes: bool,
    same_index: str | None,
    index: str | None,
    time: Sequence[str],
    **options: object,
) -> None:
    """`options` are those keys of [observed] that say how to read a table."""
    if same_index not in (None, "replace", "add"):
        raise InputError(f"--same-index must be replace or add, not {same_index!r}.")
    study, planned = Study.load(path), planned_indices(out.resolve())
    # Read here, so that their errors, which advise keys of the study, are left as they are.
    _ = study.simulated, study.wanted, study.inputs
    try:
        records = imports.read_runs(runs, study, planned, _text_format(options), index, time)
    except InputError as error:
        raise InputError(_with_flags(str(error))) from None
    with opened(study, out, accept_changes) as experiment:
        result = merging.import_runs(experiment, records, same_index)
    folder, z = experiment.folder, [z for _, z in experiment.stored_runs()]
    held = [record for record in experiment.records.values() if record.purpose not in UNFITTED]
    failed = sum(record.status != "ok" for record in held)
    line(f"Imported {result.added} runs. {folder.path} now holds {len(held)}, of which {failed} failed.")
    if result.known:
        line(f"{result.known} runs were there already.")
    if result.replaced:
        line(
            f"{result.replaced} runs replaced their earlier versions, which are in {folder.path / 'archive' / 'runs'}."
        )
    if result.renumbered:
        line(f"{result.renumbered} runs got new indices, since theirs were taken.")
    for found in poor_coverage(np.array(z), study.simulated.names) if z else ():
        warning(found.code, found.message)
    line("To fit: " + shlex.join(["sre", "run", str(path), "--out", str(out)]))


def _text_format(options: Mapping[str, object]) -> TextFormat:
    given = {key: "\t" if value == r"\t" else value for key, value in options.items() if value is not None}
    try:
        return TextFormat.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"`{problem['loc'][0]}`: {problem['msg'].lower()}.") from None


def _with_flags(message: str) -> str:
    """The reader advises keys of [observed]. For an import, each is an option."""
    keys = "|".join([*TextFormat.model_fields, "index", "time"])
    message = re.sub(r"\btime = \[(.*?)\]", lambda found: "--time " + found[1].replace('", "', '" --time "'), message)
    return re.sub(rf"`({keys})`|\b({keys}) =", lambda found: "--" + (found[1] or found[2]).replace("_", "-"), message)
