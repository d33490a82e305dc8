"""A Student-t regression of steps on their past, whose terms are chosen by the evidence.

    o(u, z) = Σ_f β_f(z)·term_f(u)

for each of the three outputs of `student`. A term is a product of two factors, each a feature or a rounded hinge of
one, as in Friedman's (1991) adaptive splines. Terms are arrays (f, 2 factors, 3) of each factor's feature, knot and
width. Feature 0 is the constant, and a width of 0 means the feature itself.
"""

from collections.abc import Sequence

import numpy as np

from sre_core.arrays import Array, squared_distances
from sre_core.regression import student
from sre_core.regression.coefficients import Coefficients, crossed, tolerated

_KNOTS = (0.03, 0.15, 0.35, 0.5, 0.65, 0.85, 0.97)
"""Quantiles of a feature. The outer ones let its tails differ from its middle."""
_SWEEPS, _POLISHES = 10, 3
"""Rounds that may add terms, and then rounds that only fit them."""
_PER_SWEEP = 3
"""New terms are judged one by one, so more at once would repeat each other."""
_EVIDENCE = 5.0
"""The nats that a new term must gain: about the log of the number of candidates."""
_MULTIPLIED = 8
"""Single terms whose products are candidates: 36 of them."""
_WORTH_KEEPING = 1.0
"""In nats. Far below `_EVIDENCE`, so that a term does not come and go."""
_MOST_WEIGHTS = 700
"""Of one output. A step of scoring costs the cube of their number."""


def evaluate(terms: Array, features: Array) -> Array:
    """(runs, f, steps), from features (runs, features, steps)."""
    values = np.empty((len(features), len(terms), features.shape[2]), features.dtype)
    for f, (first, second) in enumerate(terms.tolist()):
        values[:, f] = _factor(features, *first)
        if second[0]:
            values[:, f] *= _factor(features, *second)
    return values


def _factor(features: Array, index: float, knot: float, width: float) -> Array:
    x = features[:, int(index)]
    if not width:
        return x
    beyond = x - knot if width > 0 else knot - x
    return (beyond + np.sqrt(beyond * beyond + width * width)) / 2


def _single_terms(features: Array) -> Array:
    """Each feature, and its hinges. They open outwards, so that most steps leave them near zero."""
    found: list[tuple[float, ...]] = []
    # About 5,000 steps give the knots. An odd stride meets every time.
    sample = features.transpose(1, 0, 2).reshape(features.shape[1], -1)[:, :: features[:, 0].size // 5000 | 1]
    repeats = np.triu(squared_distances(sample.astype(float), sample.astype(float)) < 1e-6 * sample.shape[1], 1)
    for index in np.flatnonzero((np.ptp(features, axis=(0, 2)) > 0) & ~repeats.any(axis=0)).tolist():
        knots = np.unique(np.quantile(sample[index], _KNOTS))
        found.append((index, 0.0, 0.0))
        if len(knots) > 2:
            # Neighbouring hinges overlap, and so add up to a smooth curve.
            widths = 0.7 * np.gradient(knots) * np.where(knots > np.median(knots), 1, -1)
            found += [(index, knot, width) for knot, width in zip(knots, widths, strict=True)]
    factors = np.array(found).reshape(-1, 3)
    return np.stack([factors, np.zeros_like(factors)], axis=1)


def _product_terms(terms: Array) -> Array:
    """Products of the first few single terms among these."""
    single = terms[(terms[:, 1, 0] == 0) & (terms[:, 0, 0] > 0), 0]
    single = np.reshape(list(dict.fromkeys(map(tuple, single.tolist()))), (-1, 3))[:_MULTIPLIED]
    return np.stack([single[which] for which in np.triu_indices(len(single))], axis=1)


def gains(
    part: Coefficients, candidates: Sequence[Array], slope: Array, information: Array, shares: Array, linear: int
) -> tuple[Array, Array]:
    """The log evidence that each candidate term would gain, and the prior variance that gains it.

    Its coefficient is taken as constant, or as a sum of the first `linear` functions in ψ, whichever gains more.
    """
    psi, sd = part.psi[:, :linear] * shares[:, None], np.sqrt(part.variances).ravel()
    known = np.concatenate([part.weighted, slope[:, None]], axis=1, dtype=np.float32).mT
    both = np.concatenate([values @ known for values in candidates], axis=1, dtype=float)
    own = np.concatenate([np.einsum("nft,nft,nt->nf", x, x, information) for x in candidates], axis=1, dtype=float)
    cross = crossed(both[:, :, :-1], psi, part.psi).reshape(-1, linear, len(sd)) * sd
    solved = np.tensordot(cross, part.covariance(shares), 1)
    # What the present terms leave of each candidate. The excess over 1 is the rounding of single precision.
    curvature = 1.00001 * crossed(own[:, :, None], psi, part.psi[:, :linear])[:, :, 0] - solved @ cross.mT
    pull = both[:, :, -1].T @ psi - solved @ part.gradient(shares)
    values, vectors = np.linalg.eigh(curvature)
    values = np.maximum(values, 1e-9)
    variances = np.geomspace(0.3, 1e4, 10)[:, None] / values.mean(axis=1)  # From hardly visible to free.
    signal, squares = variances[:, :, None] * values, (pull[:, None] @ vectors)[:, 0] ** 2 / values
    varying = (squares * signal / (1 + signal) - np.log1p(signal)).sum(axis=2) / 2
    square = np.maximum(pull[:, 0] ** 2 / np.maximum(curvature[:, 0, 0], 1e-9), 1)
    best = np.take_along_axis(variances, varying.argmax(axis=0)[None], 0)[0]
    return np.maximum(varying.max(axis=0), (square - 1 - np.log(square)) / 2), best


def _pick(candidates: Array, gained: Array, present: Array) -> list[int]:
    """The best few, each on another feature. Where it is close, a plain feature goes before a hinge or a product."""
    plain = ~candidates[:, :, 2].any(axis=1) & (candidates[:, 1, 0] == 0)
    # There are more of those, so the best one's gain is larger by chance.
    gained = np.where(plain, gained, 0.9 * gained - 1.5)
    picked: dict[float, int] = {}
    for best in np.argsort(-gained):
        # A far weaker one may only echo the best.
        if not gained[best] >= max(_EVIDENCE, 0.2 * gained.max()) or len(picked) == _PER_SWEEP:
            break
        if not (present == candidates[best]).all(axis=(1, 2)).any():
            picked.setdefault(candidates[best, 0, 0], best)
    return list(picked.values())


class Fit:
    """Grows the three outputs' terms in turn, with steps of Fisher scoring between."""

    def __init__(self, features: Array, y: Array, psi: Array, linear: int, near: Array, usual: Array) -> None:
        """`near` marks the runs that matter most. They set the knots, and what counts as a typical misfit."""
        self.features, self.y, self.linear, self.shares = features, y, linear, np.ones(len(y))
        # A standard t with nine degrees.
        self.parts = [Coefficients(psi, features[:, :1], start) for start in (0.0, 0.0, -1.5)]
        self.terms = [np.zeros((1, 2, 3))] * 3
        self.outputs = [part.output() for part in self.parts]
        single = _single_terms(features[near])
        dictionary, growing = evaluate(single, features), [True] * 3
        feature, _, width = single[:, 0].T
        # Left to itself, a greedy search settles on stand-ins for these, and cannot swap them out.
        first = (feature == usual[0]) | (np.isin(feature, usual) & (width == 0))
        self.terms[0] = np.r_[self.terms[0], single[first]]
        # With an sd of 0.3, on standardised features.
        self.parts[0].add(dictionary[:, first], np.full(first.sum(), 0.1))
        for sweep in range(_SWEEPS + _POLISHES):
            # The tails are judged only once location and scale are roughly right.
            for which in range(2 if sweep < 2 else 3):
                # One that has stopped tries again now and then.
                if 0 < sweep < _SWEEPS and (growing[which] or sweep % 3 == 0):
                    growing[which] = self._grow(which, single, dictionary)
                self._improve(which, sweep >= 2)
            self.shares = tolerated(self._linearised(0).misfit() + self._linearised(1).misfit(), near)
        self._linearised(2)

    def weights(self, used: Array) -> list[Array]:
        """Each output's W, had only the runs marked `used` been there: one step of scoring from the fit to all."""
        return [part.solve(self.shares * used) for part in self.parts]

    def _linearised(self, which: int) -> Coefficients:
        self.parts[which].linearise(*student.slope_and_information(self.y, self.outputs, which))
        return self.parts[which]

    def _grow(self, which: int, single: Array, dictionary: Array) -> bool:
        part, present = self.parts[which], self.terms[which]
        if (len(present) + _PER_SWEEP) * part.psi.shape[1] > _MOST_WEIGHTS or not len(single):
            return False
        part.linearise(*(local := student.slope_and_information(self.y, self.outputs, which)))
        products = _product_terms(np.concatenate([present, *self.terms]))
        values, candidates = [dictionary, evaluate(products, self.features)], np.r_[single, products]
        gained, variances = gains(part, values, *local, self.shares, self.linear)
        if picked := _pick(candidates, gained, present):
            self.terms[which] = np.r_[present, candidates[picked]]
            part.add(evaluate(candidates[picked], self.features), variances[picked])
        return bool(picked)

    def _improve(self, which: int, prune: bool) -> None:
        part = self._linearised(which)
        best = part.solve(self.shares, tunings=2)

        def objective(weights: Array) -> float:
            outputs = [*self.outputs[:which], part.output(weights), *self.outputs[which + 1 :]]
            return student.log_density(self.y, outputs).sum(axis=1, dtype=float) @ self.shares - part.penalty(weights)

        if part.advance(best, objective) and prune:
            self.terms[which] = self.terms[which][part.prune(best, _WORTH_KEEPING)]
        self.outputs[which] = part.output()
