"""Everything that can be refused before any budget is spent."""

from pathlib import Path

import numpy as np

from sre_core.errors import InputError
from sre_core.estimators import neural
from sre_core.kernels.sigkernel_backend import require_sigkernel
from sre_core.series.labelled import Misfit, Series, align
from sre_core.simulators.runner import Runner
from sre_core.store.folder import writing
from sre_core.study.session import Session
from sre_core.study.study import Study


def validate(study: Study, load_simulator: bool = True) -> None:
    """Read all that the study names, and load the simulator if this is the machine that will run it."""
    _ = study.prior, study.observation
    require_method(study, study.inference.method)
    if study.program is None:
        return
    study.check_budget()
    section = study.spec.simulator
    if section and (section.times or section.channels):
        times, channels = study.labels(study.observation.times, study.observation.channels)
        try:
            align(
                Series(times, channels, np.zeros((len(times), len(channels)))),
                study.observation,
                study.inference.ended_early,
            )
        except Misfit as misfit:
            raise InputError(f"{study.path}: by `times` and `channels`, the simulator {misfit}") from None
    if load_simulator and study.spec.cluster.local:
        with Runner(study.program) as runner:
            try:
                runner.load()
            except InputError as error:
                raise InputError(f"{study.path}: {error}") from None


def require_method(study: Study, method: str) -> None:
    if method.endswith("resnet"):
        neural.require_torch()
    if method == "bespoke-resnet":
        neural.require_summary(study.summary)
    if method == "signature-paper" and study.inference.backend == "sigkernel":
        require_sigkernel()


def preflight(study: Study, out: str | Path, accept_changes: bool = False) -> None:
    validate(study)
    with writing(study, out, accept_changes) as folder:
        session = Session(study, folder)
        session.review()
        if study.program is None and not session.finished():
            raise InputError(
                f"{study.path} has no [simulator], and {folder.path} holds no runs. Add a simulator, or make the runs "
                "elsewhere with `sre design` and `sre import`."
            )
