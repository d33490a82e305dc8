"""Comparing models of several series. Their evidences are integrals of densities, so no classifier is needed."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from sre_core.errors import InputError
from sre_core.estimators.grouped.evidence import log_evidence
from sre_core.predictions.evidence.factors import Factor, Ranking
from sre_core.run.experiment import Experiment
from sre_core.run.grouped.concluding import posterior_of
from sre_core.run.grouped.fitting import Fitter
from sre_core.run.grouped.grid import Grid
from sre_core.run.reusing.stored_result import StoredResult


def digest_of(stored: StoredResult) -> str:
    """Of its data with their labels. A panel gets its observation back."""
    if stored.summary.groups:
        return stored.summary.groups.data
    if (observation := stored.observation()) is None:
        raise InputError(
            f"{stored.name} does not hold its observation, and {stored.study.spec.observed.file} is gone or has "
            "changed. Put the file as it was beside the folder, or run the study again, which needs no new runs."
        )
    stored.study.observation, stored.study.is_grouped = observation, True
    stored.require_measurement()
    return observation.labelled_digest


def rank(stored: Sequence[StoredResult]) -> Ranking:
    values, errors, exact = np.transpose([_evidence(one) for one in stored])

    def against(j: int) -> list[Factor]:
        pairs = enumerate(zip(values - values[j], np.hypot(errors, errors[j]), strict=True))
        return [Factor(float(value), float(error * (i != j))) for i, (value, error) in pairs]

    return Ranking(against(int(values.argmax())), against(0), "exact likelihood" if exact.all() else "learnt density")


def _evidence(stored: StoredResult) -> tuple[float, float, bool]:
    """A panel is fitted as groups that share every parameter."""
    if groups := stored.summary.groups:
        return groups.log_evidence, groups.evidence_error, groups.is_exact
    found = posterior_of(fitter := Fitter(Experiment(stored.study, stored.folder), Grid.of(stored.study)))
    with threadpool_limits(1):
        return *log_evidence(found, fitter.rng(9)), found.evidence is not None
