"""The emulator, given the data so far: that of a path or a number g, with features of the data among its inputs.

What is emulated is g less an anchor, such as the last datum.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.emulator.drawing import Loan, draw
from sre_core.emulator.fitting import Fit, Output, Recipe
from sre_core.emulator.link import Chooser, Link, links
from sre_core.emulator.support import Support
from sre_core.predictions.past import Known
from sre_core.regression.ridge import Affine, principal
from sre_core.regression.sparse import linear

_FOLDS = 5
_ANCHORS = 3
"""So many are tried, of those that come closest to g."""
_CUTS = (1, 3, 9, 27)
"""A path is cut at these steps, and each piece is fitted apart: the near and far future depend on unlike things."""


class Piece(NamedTuple):
    inputs: Affine
    """From the features to the emulator's inputs."""
    fit: Fit

    @classmethod
    def of(cls, known: Known, offsets: Array, link: Link) -> "Piece":
        """μ is smooth in the main features and in a sparse linear fit, through which all the others can act."""
        x, main, folds = known.features, known.main.shape[1], np.arange(len(offsets)) % _FOLDS
        leading = principal(link(offsets), None, 1)[0]
        fits = [linear(x[folds != k], leading[folds != k], np.ones((folds != k).sum())) for k in range(_FOLDS)]
        chosen = np.insert(np.eye(x.shape[1]), main, np.mean([one.weights[:, 0] for one in fits], axis=0), axis=1)
        sd, centre = spread(x @ chosen), x.mean(axis=0)
        inputs = Affine(chosen / sd, -centre @ chosen / sd)
        z = inputs(x)
        for k, one in enumerate(fits):  # As for new data: by a linear fit that has not seen the run.
            z[folds == k, main] = (x[folds == k] - centre) @ one.weights[:, 0] / sd[main]
        return cls(inputs, Recipe.of(z, [Output(offsets, link)], smooth=main + 1).fit())


@dataclass(frozen=True)
class Conditional:
    anchor: int
    sign: int
    support: Support
    pieces: tuple[Piece, ...]
    known: Known
    values: Array

    @classmethod
    def of(cls, known: Known, values: Array) -> "Conditional":
        """From runs in random order, and their values (n, steps)."""
        x, options = known.features, []
        chooser = Chooser((x - x.mean(axis=0)) / spread(x), known.main.shape[1])
        for anchor in _anchors(known, values[:, :1]):
            sign = -1 if (values <= known.anchors[:, [anchor]]).all() else 1
            offsets = sign * (values - known.anchors[:, [anchor]])
            options.append((*chooser.best(offsets, links(offsets)), anchor, sign, offsets))
        _, link, anchor, sign, offsets = min(options, key=lambda option: option[0])
        pieces = tuple(Piece.of(known, own, link) for own in _cut(offsets))
        return cls(anchor, sign, Support.of(values), pieces, known, values)

    @property
    def centres(self) -> Array:
        """μ of each run, from a fit that had not seen it."""
        return np.hstack([piece.fit.centres for piece in self.pieces])

    @property
    def linked(self) -> Array:
        """What μ predicts, of each run."""
        offsets = _cut(self.sign * (self.values - self.known.anchors[:, [self.anchor]]))
        return np.hstack([piece.fit.emulator.link(own) for piece, own in zip(self.pieces, offsets, strict=True)])

    @property
    def residuals(self) -> Array:
        return np.hstack([piece.fit.residuals / spread(piece.fit.residuals) for piece in self.pieces])

    def centre(self, known: Known) -> Array:
        return np.hstack([piece.fit.emulator(piece.inputs(known.features)).mean for piece in self.pieces])

    def place(self, known: Known, centres: Array) -> Array:
        """Coordinates in which runs with like predictions lie close together: three of μ, and their noise's log."""
        units = np.hstack([np.exp(piece.fit.emulator.sizes.axes.bias) for piece in self.pieces])
        runs, axes = principal(self.centres / units, None, 3)
        sizes = [np.log(piece.fit.emulator.sizes(piece.inputs(known.features))[0]) for piece in self.pieces]
        # Where μ varies by less than the noise, its differences hardly matter.
        unit = max(np.linalg.norm(runs.std(axis=0)), np.sqrt(len(units)))
        return np.c_[(centres / units - axes.bias) @ axes.weights.T / unit, np.hstack(sizes).mean(axis=1)]

    def tendency(self, known: Known) -> Array:
        """One more coordinate, the linear fit. At an atom μ is flat, and cannot tell a near miss from a far one."""
        return 2 * self.pieces[-1].inputs(known.features)[:, [known.main.shape[1]]]

    def shifted(self, known: Known, centres: Array, loan: Loan) -> Array:
        """g around these μ, with the lenders' residuals."""
        pairs = zip(self.pieces, _cut(centres), strict=True)
        offsets = np.hstack([draw(piece.fit, piece.inputs(known.features), loan, own) for piece, own in pairs])
        return self._from_anchor(known, self.sign * offsets)

    def borrowed(self, known: Known, rows: Array) -> Array:
        """These runs' own values, moved only by the anchors' difference. That keeps atoms and gaps where they are."""
        return self._from_anchor(known, (self.values - self.known.anchors[:, [self.anchor]])[rows])

    def _from_anchor(self, known: Known, offsets: Array) -> Array:
        """An anchor that no run passes is a bound, as a running total's last value is, or the peak so far."""
        least, most, own = self.values.min(axis=1)[:, None], self.values.max(axis=1)[:, None], self.known.anchors
        low = known.anchors.max(axis=1, keepdims=True, where=(own <= least).all(axis=0), initial=-np.inf)
        high = known.anchors.min(axis=1, keepdims=True, where=(own >= most).all(axis=0), initial=np.inf)
        return self.support((known.anchors[:, [self.anchor]] + offsets).clip(low, high))


def _cut(paths: Array) -> list[Array]:
    return np.split(paths, [cut for cut in _CUTS if cut < paths.shape[1]], axis=1)


def _anchors(known: Known, first: Array) -> list[int]:
    """None, which is column 0, and those that come closest to the first value, on a geometric average."""
    misses = np.log(np.abs(first - known.anchors[:, 1:]) + 1e-3 * spread(first)).mean(axis=0)
    return [0, *(1 + np.argsort(misses)[:_ANCHORS]).tolist()]
