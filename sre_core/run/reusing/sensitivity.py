"""`sre sensitivity` and `Result.sensitivity`."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sre_core.errors import InputError
from sre_core.files.places import Place
from sre_core.run.concluding.drivers import Drivers
from sre_core.run.experiment import Experiment
from sre_core.run.reusing.stored_result import StoredResult
from sre_core.store.folder import read_manifest
from sre_core.store.results import read_draws, require_summary
from sre_core.store.tables import optional_table

FILE = "drivers.csv"


def stored_table(folder: Place) -> pd.DataFrame | None:
    """A result has one if it rests on more than the folder holds: a user's function, inputs or groups."""
    return optional_table(folder / FILE, ("quantity", "parameter"))


def sensitivity(path: Place, over: str, stored: pd.DataFrame | None = None) -> pd.DataFrame:
    if over not in ("prior", "posterior"):
        raise InputError(f"Sensitivity is over the prior or the posterior, not {over!r:.80}.")
    if stored is None:
        read_manifest(path)  # Refuses what is no run folder, without reading its runs.
        require_summary(path)
        stored = stored_table(path)
    if stored is not None:
        return stored[stored["over"] == over].drop(columns="over").reset_index(drop=True)
    result = StoredResult(path)
    if result.summary.groups or (observation := result.observation()) is None:
        raise InputError(f"{path} lacks {FILE} or its data. Run the study again, which needs no new runs.")
    result.study.observation = observation
    drivers = Drivers(Experiment(result.study, result.folder), np.empty(0))
    with threadpool_limits(1):
        return (
            drivers.over_prior()
            if over == "prior"
            else drivers.over_posterior(read_draws(path, result.summary.parameters))
        )
