"""Whether a folder's result is the one that running again would give, so that there is nothing to do."""

import hashlib
from functools import cache
from pathlib import Path

import sre_core
from sre_core.files.places import find
from sre_core.run.experiment import Experiment
from sre_core.run.opening import recheck, redating
from sre_core.store.results import is_intact, read_summary
from sre_core.store.summary import Summary


def up_to_date(experiment: Experiment, retry_failed: bool) -> Summary | None:
    """Its summary, if so. A user's function may call anything, so only running it again shows what it gives."""
    study, path = experiment.study, experiment.folder.path
    if retry_failed or study.quantities or study.summary or (study.spec.measurement and study.spec.measurement.python):
        return None
    summary = read_summary(path)
    if not summary or redating.in_doubt(experiment) or recheck.doubts(experiment):
        return None
    return summary if is_intact(path, summary, basis(experiment)) else None


def basis(experiment: Experiment) -> str:
    """All that a result and its report are made from."""
    study, folder = experiment.study, experiment.folder
    runs = sorted((index, record.status, record.seconds) for index, record in experiment.records.items())
    damaged = [path.name for path in find(folder.path, "damaged/*/*")]
    asked = experiment.result_key(), study.questions_digest, study.to_json(), study.prior.quantiles()
    stored = str(folder.path), [plan.round for plan in folder.plans], runs, damaged
    return repr((asked, study.observation.clock.key(), stored, sorted(folder.manifest["versions"].items()), _code()))


@cache
def _code() -> str:
    """An installation from a repository changes without a new version number."""
    files = sorted(path for path in Path(sre_core.__file__).parent.rglob("*.*") if path.parent.name != "__pycache__")
    return hashlib.sha256(b"".join(path.read_bytes() for path in files if path.is_file())).hexdigest()
