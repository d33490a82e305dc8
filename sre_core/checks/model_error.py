"""What was allowed for as model error, in figures and in words; and where it is too much to allow for."""

from typing import get_args

import numpy as np

from sre_core.arrays import Array
from sre_core.checks.misspecification import Misspecification
from sre_core.checks.rounding import significant
from sre_core.checks.warnings import stamp
from sre_core.estimators.allowing.inference import OUTLIER, Allowance, Inference
from sre_core.model_error.scales import Scale
from sre_core.priors.columns import column_of
from sre_core.series.horizon import date_of
from sre_core.series.observation import Observation
from sre_core.series.settings import Unit
from sre_core.store.results import parameter_summary
from sre_core.store.summary import Caution, Drift, ModelError, Outlier

LIKELY = 0.5
LISTED, _NAMED = 100, 5
"""Outliers in the summary, and in a warning."""
_MODEL_SHARE, _DRIFT_SHARE = 0.2, 0.4
"""Of the data's variance. The model must explain the first, if its error explains more than the second."""
_FEWEST, _CURVES = 5, 50
"""Values that have a shape; and draws that show the model's."""
_FARTHEST = 4.0
"""No drift of the prior stays at so many times its largest sd."""
_CROWDED = 0.2
"""So many outliers, twice what the prior allows, are no outliers."""


def summarised(found: Inference, observation: Observation, cut_off: bool) -> ModelError | None:
    """`cut_off` says whether the posterior as declared presses against the edge of the runs."""
    if (allowance := found.allowance) is None:
        return None
    errors, scales, drifts = allowance.lasting, allowance.discrepancy.prior.scales, {}
    rows = errors.size.any(axis=1)
    for name, scale, sizes in zip(observation.channels, scales, errors.size[rows].T, strict=True) if rows.any() else ():
        drifts[name] = Drift(scale=scale.kind, size=np.median(sizes), memory=np.median(errors.memory[rows]))
    outliers = _outliers(allowance, observation) if found.error else []
    return ModelError(
        probability=allowance.probability,
        drift_probability=allowance.drifting,
        drift=drifts,
        lasting_noise=np.median(errors.lasting[rows]) if rows.any() else 0.0,
        time_unit=time_unit(observation),
        outlier_count=len(outliers),
        outliers=outliers[:LISTED],
        as_declared=parameter_summary(found.declared.draws),
        as_declared_cut_off=cut_off,
        log_evidence=allowance.log_evidence,
    )


def time_unit(observation: Observation) -> str:
    if observation.converted:
        return f"{observation.clock.unit}s"
    name = (observation.time_name or "row").casefold().removesuffix("s")
    return f"{name}s" if name in (*get_args(Unit), "row", "step") else "units of time"


def _outliers(allowance: Allowance, observation: Observation) -> list[Outlier]:
    """The surest first."""
    channels, rows = np.nonzero(observation.layout.mask.T)
    found = [
        Outlier(
            group=observation.groups[member],
            channel=observation.channels[channels[cell]],
            time=(time := observation.times[rows[cell]]),
            date=date_of(time, observation.clock),
            row=stamp(observation, time),
            value=observation.values[member, rows[cell], channels[cell]],
            probability=allowance.outlying[member, cell],
        )
        for member, cell in np.argwhere(allowance.outlying > OUTLIER)
    ]
    return sorted(found, key=lambda one: -one.probability)


def cautions(found: ModelError | None) -> list[Caution]:
    if found is None:
        return []
    told = []
    if found.drift_probability > LIKELY and found.drift:
        sizes = " and ".join(f"{name} by about {size_in_words(one)}" for name, one in found.drift.items())
        also = " Most of the noise lasts as long, and is not independent." * (found.lasting_noise > 0.5)
        message = (
            f"The data drift away from the model (probability {found.drift_probability:.2f}): {sizes}, for about "
            f"{memory_in_words(found)} at a time.{also} The intervals allow for that, and are wider for it. "
            "The report draws the drift over time, which may show what the model lacks."
        )
        told.append(Caution("model_error", message))
    if count := found.outlier_count:
        named = [f"{column_of(one.channel, one.group)} = {one.value:g} at {one.row}" for one in found.outliers[:_NAMED]]
        more = f", and {count - _NAMED} more" * (count > _NAMED)
        start = "One value looks like an outlier" if count == 1 else f"{count} values look like outliers"
        remedy = "The fit allows for that. If a value is a mistake, correct it or blank it, which costs no run."
        told.append(Caution("outliers", f"{start}: {', '.join(named)}{more}. {remedy}"))
    return told


def size_in_words(drift: Drift) -> str:
    if drift.scale == "plain":
        return significant(drift.size)
    amount = f"{significant(100 * drift.size)}%" if drift.size < 0.4 else f"a factor of {np.exp(drift.size):.1f}"
    return amount + " in its odds" * (drift.scale == "logit")


def memory_in_words(found: ModelError) -> str:
    return f"{significant(next(iter(found.drift.values())).memory)} {found.time_unit}"


def too_much(allowance: Allowance) -> Misspecification | None:
    """If the drift or the outliers do the model's work, in most series."""
    shown, drifts = allowance.shown, np.array([one.drift.mean(axis=0) for one in allowance.traced])
    cells, centre = shown.cells, np.median(shown.curves(allowance.z[:_CURVES]).centre, axis=0)
    for c, scale in enumerate(shown.prior.scales):
        own = cells.channel == c
        drift, odd, times = drifts[:, own], allowance.outlying[:, own] > OUTLIER, cells.times[own]
        if np.mean(odd.sum(axis=1) >= max(2, _CROWDED * len(times))) > 0.5:
            return Misspecification(0.0, True, c, "shape", times[odd.mean(axis=0) >= odd.mean(axis=0).max() / 2])
        scatter, series = _scatter(allowance, own), zip(shown.values[:, own], drift, ~odd, strict=True)
        if np.mean([_is_too_large(d, scale, y[sound], centre[own][sound], scatter) for y, d, sound in series]) > 0.5:
            typical = np.abs(drift).mean(axis=0)
            return Misspecification(0.0, True, c, "shape", times[typical >= typical.max() / 2])
    return None


def _scatter(allowance: Allowance, cells: Array) -> float:
    """The mean variance of a simulator's own noise. Such noise may be stretched to take on some of a drift's work."""
    if not allowance.linearised:
        return np.inf
    curves = allowance.discrepancy.curves(allowance.z[:_CURVES])
    variances = curves.own**2 * (1 + curves.shared[:, None] * (curves.factors**2).sum(axis=1))
    return float(np.median(variances[:, cells].mean(axis=1)))


def _is_too_large(drift: Array, scale: Scale, y: Array, centre: Array, scatter: float) -> bool:
    if np.quantile(np.abs(drift), 0.98) > _FARTHEST * scale.unit:
        return True
    if len(y) < _FEWEST or not np.ptp(y):
        return False
    # The logarithm of a mean may go far below that of any count, and still be right.
    missed = ((y - centre.clip(y.min(), y.max())) ** 2).mean()
    error = max((drift**2).mean() / scale.spread**2, (missed - scatter) / y.var())
    return bool(1 - missed / y.var() < _MODEL_SHARE and error > _DRIFT_SHARE)
