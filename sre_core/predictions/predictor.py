"""Draws from several conditionals at once, and their trial on the held-out runs that are most like the case at hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array, spread, squared_distances
from sre_core.emulator.drawing import LENDERS, Loan, nearest
from sre_core.predictions.conditional import Conditional
from sre_core.predictions.past import Known

_BORROWING = (40, 20)
"""How many of the nearest runs may lend their very values, where that does better than lending residuals."""
_TESTS, _TEST_DRAWS, _ROWS = 60, 100, 200
_CLEARLY = 0.95
"""Borrowing follows no trend, and few lenders give no tails. So either must lower the score to this share."""
_OFFSET = 0.5
"""At the edge of the runs all lenders lie to one side, which the trial cannot show. Half an sd costs 12% in CRPS."""


class Trial(NamedTuple):
    rows: Array
    """The runs that were held out."""
    draws: list[Array]
    """For each part, (draws, runs, steps)."""


@dataclass(frozen=True)
class Predictor:
    """One run lends to all parts of a draw, so that they keep their dependence on each other."""

    parts: tuple[Conditional, ...]
    borrows: bool = False
    lenders: int = LENDERS

    def tuned(self, asked: Sequence[Known]) -> "Predictor":
        """Whichever way of drawing does better on runs like the case at hand."""
        # A yes or a no has no residual to shift.
        ways = [] if all(len(np.unique(part.values)) <= 2 for part in self.parts) else [self]
        borrowing = [replace(self, borrows=True, lenders=count) for count in _BORROWING]
        ways += [way for way in borrowing if not ways or way._offset(asked) < _OFFSET]
        scores, best = [way._scores(way.trial(asked, np.random.default_rng(0))) + 1e-300 for way in ways], 0
        for i in range(1, len(ways)):
            best = i if np.mean(scores[i] / scores[best]) < _CLEARLY else best
        return ways[best]

    def draw(self, asked: Sequence[Known], chances: Array, rng: np.random.Generator) -> list[Array]:
        """For each part, (rows, steps). Uniform `chances` pick the lenders, from the lowest residual to the highest."""
        centres = [part.centre(known) for part, known in zip(self.parts, asked, strict=True)]
        return self._drawn(asked, centres, self._nearest(self._places(asked, centres)), chances, rng)

    def trial(self, asked: Sequence[Known], rng: np.random.Generator) -> Trial:
        """Each run is predicted from its own parameters and past, by fits and lenders other than itself."""
        some = [known.take(_thinned(len(known.main))) for known in asked]
        places = self._places(some, [part.centre(known) for part, known in zip(self.parts, some, strict=True)])
        ranks = squared_distances(places, self._runs).argsort(axis=1).argsort(axis=1)
        rows = np.sqrt(ranks).mean(axis=0).argsort()[: min(_TESTS, ranks.shape[1] // 2)]
        return self.trial_on(rows, rng)

    def trial_on(self, rows: Array, rng: np.random.Generator) -> Trial:
        again, lenders = (
            np.tile(rows, _TEST_DRAWS),
            np.tile(self._nearest(self._runs[rows], rows), (_TEST_DRAWS, 1)),
        )
        known, centres = [part.known.take(again) for part in self.parts], [part.centres[again] for part in self.parts]
        drawn = self._drawn(known, centres, lenders, rng.uniform(size=len(again)), rng)
        return Trial(rows, [values.reshape(_TEST_DRAWS, len(rows), -1) for values in drawn])

    def ranks(self) -> Array:
        """Each run's place among the residuals, in (0, 1)."""
        sums = sum(part.residuals.sum(axis=1) / spread(part.residuals.sum(axis=1)) for part in self.parts)
        return (np.argsort(sums).argsort() + 0.5) / len(self.parts[0].values)

    def _places(self, asked: Sequence[Known], centres: Sequence[Array]) -> Array:
        places = [part.place(known, own) for part, known, own in zip(self.parts, asked, centres, strict=True)]
        places += [part.tendency(known) for part, known in zip(self.parts, asked, strict=True) if self.borrows]
        return np.hstack(places)

    @cached_property
    def _runs(self) -> Array:
        return self._places([part.known for part in self.parts], [part.centres for part in self.parts])

    def _nearest(self, places: Array, own: Array | None = None) -> Array:
        count = min(self.lenders, len(self._runs) // 3 if self.borrows else len(self._runs) - 1)
        lenders = nearest(places, self._runs, count, own)
        return np.take_along_axis(lenders, self.ranks()[lenders].argsort(axis=1), 1)

    def _drawn(
        self, asked: Sequence[Known], centres: Sequence[Array], lenders: Array, chances: Array, rng: np.random.Generator
    ) -> list[Array]:
        loan, parts = Loan.of(lenders, chances, rng), zip(self.parts, asked, centres, strict=True)
        return [
            part.borrowed(known, loan.first) if self.borrows else part.shifted(known, own, loan)
            for part, known, own in parts
        ]

    def _offset(self, asked: Sequence[Known]) -> float:
        """How far the case's μ lies to one side of its lenders', at the worst step, in sds of their own values."""
        some = [known.take(_thinned(len(known.main))) for known in asked]
        centres = [part.centre(known) for part, known in zip(self.parts, some, strict=True)]
        lenders = self._nearest(self._places(some, centres))
        pairs = (
            (part.centres[lenders], part.linked[lenders], own) for part, own in zip(self.parts, centres, strict=True)
        )
        return max(
            float((np.abs(own.mean(axis=0) - theirs.mean(axis=(0, 1))) / spread(values, (0, 1))).max())
            for theirs, values, own in pairs
        )

    def _scores(self, trial: Trial) -> Array:
        pairs = zip(self.parts, trial.draws, strict=True)
        return np.array([_energy(draws, part.values[trial.rows]) for part, draws in pairs])


def _energy(draws: Array, truth: Array) -> float:
    """E√|X − y| − E√|X − X′| / 2. It is proper, as CRPS is, and far harder on draws that fall between two modes."""
    return float(np.sqrt(np.abs(draws - truth)).mean() - np.sqrt(np.abs(np.diff(draws, axis=0))).mean() / 2)


def is_beyond(runs: Known, asked: Known) -> bool:
    """Whether the case at hand is lonelier among the runs than any of them is, so that a fit only guesses there."""
    sd = spread(runs.main)
    places, case = runs.main / sd, asked.main[_thinned(len(asked.main))] / sd
    own, theirs = (np.sort(squared_distances(x, places), axis=1) for x in (places, case))
    return bool(np.median(theirs[:, 2]) > own[:, 3].max())


def _thinned(rows: int) -> Array:
    return np.arange(0, rows, -(-rows // _ROWS))
