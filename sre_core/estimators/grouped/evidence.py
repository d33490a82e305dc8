"""A model's evidence for groups, from the one head that is the best density of held-out runs."""

from dataclasses import replace

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.grouped.allowing import Allowed, model_of
from sre_core.estimators.grouped.fitting import Head, Terms
from sre_core.estimators.grouped.stepped import Stepped
from sre_core.estimators.training import FOLDS
from sre_core.sampling import hierarchical

_FORM = 0.5
"""Nats for each series, by which a learnt density may be off for reasons that no trial shows."""
_WORST = 20
"""Nats. One run that a fit gets badly wrong counts for no more."""


def log_evidence(found: Allowed, rng: np.random.Generator) -> tuple[float, float]:
    """And its error. A learnt density lacks some nats of the true one in every series, and those add up."""
    terms, count = found.terms, len(found.terms.groups)
    if found.evidence:
        return found.evidence[0], float(np.sqrt(found.evidence[1] + count * (terms.error or 0)))
    whole = [k for k, head in enumerate(terms.heads) if not isinstance(head, Stepped) or head.scores_all]
    tried = {k: _own_scores(terms, [heads[k] for heads in terms.folds]) for k in whole}
    best = max(whole, key=lambda k: np.median(tried[k] - tried[0]))
    # What a fit gains on the runs that it has seen, it lacks on others: half of the gap is each.
    gap = max(float((_own_scores(terms, [terms.heads[best]] * FOLDS) - tried[best]).clip(-_WORST, _WORST).mean()), 0)
    alone = replace(terms, weights=np.tile(np.eye(len(terms.heads))[best], (count, 1)), shift=terms.shift[:0])
    model = model_of(alone, found.hierarchy)
    value, variance = hierarchical.log_evidence(model, hierarchical.rough(model, terms.frame, rng), rng)
    return value + count * gap / 2, float(np.sqrt(variance + count**2 * (gap**2 + _FORM**2) / 4 + count * _FORM**2))


def _own_scores(terms: Terms, heads: list[Head]) -> Array:
    """Of each held-out run at its own z, by its fold's head."""
    groups, runs = terms.groups, terms.examples
    return np.concatenate(
        [
            head.scorer(g, groups.sheets[g].like(data))(point[None])
            for head, rows in zip(heads, np.array_split(terms.held, FOLDS), strict=True)
            for g, data, point in zip(runs.groups[rows], runs.data[rows], groups.points(runs.z[rows]), strict=True)
        ]
    )
