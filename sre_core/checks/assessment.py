"""All the checks of one fit."""

from dataclasses import dataclass

from sre_core.checks.calibration import Calibration
from sre_core.checks.learning import LearningCurve
from sre_core.checks.misspecification import Misspecification
from sre_core.checks.predictive import Predictive
from sre_core.store.summary import Caution, ModelError


@dataclass(frozen=True)
class Assessment:
    names: tuple[str, ...]
    """The parameters that the held-out runs have."""
    calibration: Calibration
    misspecification: Misspecification
    predictive: Predictive
    learning: LearningCurve
    errors: dict[str, float]
    """Our own, by column of the draws."""
    warnings: list[Caution]
    model_error: ModelError | None = None
