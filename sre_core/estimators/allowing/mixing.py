"""An estimator's posterior, and where its next runs should go, with model error allowed for."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.allowing.declared_noise import Accounts
from sre_core.estimators.allowing.inference import OUTLIER, Account, Inference, inference_of
from sre_core.estimators.allowing.own_noise import Search
from sre_core.estimators.allowing.wide import Wide
from sre_core.model_error.filtering import Errors
from sre_core.sampling.posterior import Posterior

if TYPE_CHECKING:
    from sre_core.estimators.estimator import Estimator

_DOUBTFUL, _SURE = 0.5, 0.8
"""Odds from an emulator of the noise are rough, and each account takes a fit. So only between these are both kept."""


def infer(estimator: "Estimator", panel: Array, declared: Posterior, rng: np.random.Generator) -> Inference:
    allowed = estimator.model_error != "none"
    if accounts := _accounts(estimator, panel):
        found = accounts.infer(declared, estimator.prior, rng) if allowed else Inference(declared, declared)
        errors = found.allowance.errors if found.allowance else accounts.discrepancy.prior.none(len(declared.z))
        return replace(found, unsettled=accounts.unsettled(found.posterior.z, errors))
    if not (allowed and estimator.source):
        return Inference(declared, declared)
    search = Search.of(estimator.source, estimator.prior, estimator.layout, panel, declared.z)
    fits = _refits(estimator, search, len(declared.z), rng)
    own = []
    for chance, fit, errors in fits:
        drawn = declared if fit is estimator else fit.as_declared(fit.layout.blanked(panel), rng, len(declared.z))
        own.append(Account(chance, drawn, errors))
    outliers, drift = (0.0, 1.0) if estimator.model_error == "always" else search.chances
    probability = 1 - (1 - drift) * (1 - outliers * (outliers > OUTLIER))
    found = inference_of(declared, own, search.discrepancy, rng, probability, drift, linearised=search.linearised)
    likeliest = max(fits, key=lambda fit: fit[0])[1]
    return replace(found, refit=None if likeliest is estimator else likeliest)


def wide_draws(estimator: "Estimator", panel: Array, declared: Wide, rng: np.random.Generator) -> Wide:
    """Given those as `declared`."""
    if estimator.model_error == "none" or not estimator.source:
        return declared
    if accounts := _accounts(estimator, panel):
        return accounts.wide_draws(estimator.target(panel, wide=True), declared, rng)
    fits = _refits(
        estimator, Search.of(estimator.source, estimator.prior, estimator.layout, panel, declared.z), 200, rng
    )
    widest = fits[-1][1]  # The other accounts lie within it.
    return declared if widest is estimator else widest.declared_draws(widest.layout.blanked(panel), rng)


def _accounts(estimator: "Estimator", panel: Array) -> Accounts | None:
    if not (head := estimator.likelihood):
        return None
    discrepancy = head.discrepancy(panel, estimator.prior, estimator.frame.mean)
    frame = estimator.frame.only(head.columns)
    always = estimator.model_error == "always"
    return Accounts(discrepancy, estimator.target(panel), frame, estimator.particles(panel), always)


def _refits(
    estimator: "Estimator", search: Search, count: int, rng: np.random.Generator
) -> list[tuple[float, "Estimator", Errors]]:
    """Without a drift, and then with one: each account's chance, its fit, and so many draws of its error."""
    assert estimator.source
    outliers, drift = search.chances
    drift = 1.0 if estimator.model_error == "always" else drift
    drift = 0.0 if drift < _DOUBTFUL else 1.0 if drift > _SURE else drift
    layout, steady, found = estimator.layout, search.discrepancy.prior.none(count), []
    if drift or outliers > OUTLIER:
        errors = search.errors(bool(drift), count, rng)
        errors = errors._replace(share=errors.share * (outliers > OUTLIER))
        layout, steady = search.without_outliers(errors, rng), errors.steady()
    if drift < 1:
        same = layout.matches(estimator.layout)
        found.append((1 - drift, estimator if same else estimator.fitted_on(estimator.source, layout), steady))
    if drift:
        found.append((drift, estimator.fitted_on(search.drifted(estimator.source, errors, rng), layout), errors))
    return found
