"""A step model while it is being fitted, and the steps of scoring that improve its coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.steps.form import Form
from sre_core.emulator.steps.part import Kind
from sre_core.emulator.steps.scale import Cells
from sre_core.emulator.steps.terms import is_plain, plain
from sre_core.regression.coefficients import Coefficients, Dictionary, Local, Quadratic, tolerated

VIEWS = 3
"""Features of a course: itself, and its changes from the step before and to the next."""
_STRIDES = np.array([0, 0.03, 0.1, 0.25, 0.5, 0.75, 1, 1.5])
_DAMPINGS = (30, 30, 10, 5, 1, 0.3, 0.1, 0.1)
"""What the damping is multiplied by, after each stride."""
_WORTH_KEEPING = 2.5
"""In nats. Far below what a new term must gain, so that a term does not come and go."""
_NEVER = -5
"""The logit of an atom that its bin gives enough."""
_OPTIONAL = [*range(Kind.KNOT), *range(Kind.ECHO, Kind.CALM), Kind.SKEW, Kind.LOADING, Kind.SWAY]


class Examples(NamedTuple):
    """A few channels of the runs, at the same steps."""

    cells: tuple[Cells, ...]
    features: tuple[Array, ...]
    """Each (n, steps, features)."""
    dictionary: Dictionary
    near: Array
    """The runs that matter most. They set the knots, and what counts as a typical misfit."""
    times: Array
    """(n, steps): where each step is among all that are scored."""


@dataclass(frozen=True)
class Draft:
    examples: Examples
    form: Form
    coefficients: Coefficients
    shares: Array
    """Of each run, in the fit."""
    courses: tuple[Array, ...]
    """Each channel's, (r, all steps). Its features go on with the views of each."""
    damping: float = 1e-4

    def added(
        self, channel: int, kind: Kind, terms: Array | None = None, base: Any = 0, sd: float = 1, weights: Any = None
    ) -> "Draft":
        """With a coefficient for each term."""
        terms, old = plain(0) if terms is None else terms, self.form
        channels, kinds = (
            np.r_[x, np.full(len(terms), new)] for x, new in ((old.channels, channel), (old.kinds, kind))
        )
        grown = self.coefficients.added(np.broadcast_to(base, len(terms)), sd, weights)
        found = replace(self, form=Form(channels, kinds, np.r_[old.terms, terms]), coefficients=grown)
        return found.knowing(self, "features").take(np.lexsort((kinds, channels)))

    def take(self, rows: Array) -> "Draft":
        form = Form(self.form.channels[rows], self.form.kinds[rows], self.form.terms[rows])
        return replace(self, form=form, coefficients=self.coefficients.take(rows)).knowing(self, "features")

    def weighted(self, weights: Array) -> "Draft":
        return replace(self, coefficients=replace(self.coefficients, weights=weights)).knowing(
            self, "features", "values"
        )

    def best_of(self, options: Array) -> tuple["Draft", int]:
        """With the best of several W, and which that is."""
        best = int((objectives := self._objectives(options)).argmax())
        found = self.weighted(options[best])
        found.__dict__["objective"] = float(objectives[best])
        return found, best

    def knowing(self, other: "Draft", *names: str) -> "Draft":
        """With these cached properties of another draft, where they are the same."""
        self.__dict__.update({name: other.__dict__[name] for name in names if name in other.__dict__})
        return self

    @cached_property
    def features(self) -> list[Array]:
        return [
            with_courses(*pair, self.examples.times) for pair in zip(self.examples.features, self.courses, strict=True)
        ]

    @cached_property
    def values(self) -> list[Array]:
        return [part.values(features) for part, features in zip(self.form.parts, self.features, strict=True)]

    @cached_property
    def beta(self) -> Array:
        """(n, coefficients, 1)."""
        return (self.examples.dictionary.psi @ self.coefficients.whole().T)[:, :, None]

    @cached_property
    def typical(self) -> Array:
        """β of the near runs, (coefficients,)."""
        return np.median(self.beta[self.examples.near, :, 0], axis=0)

    @cached_property
    def scores(self) -> Array:
        return self.form.scores(self.examples.cells, self.values, self.beta)

    @cached_property
    def local(self) -> Local:
        """The scores' own products stand for their information (Berndt, Hall, Hall and Hausman, 1974)."""
        return Local(self.scores.sum(axis=1, dtype=float), (self.scores.mT @ self.scores).astype(float))

    @cached_property
    def objective(self) -> float:
        """The log posterior, less what each coefficient costs."""
        return float(self._objectives(self.coefficients.weights[None])[0])

    @property
    def near_fit(self) -> float:
        """The log likelihood of the near runs."""
        logs = self.form.log_likelihoods(self.examples.cells, self.values, self.beta)[:, 0]
        return float(logs @ (self.shares * self.examples.near))

    @property
    def stiffness(self) -> Array:
        """Each coefficient's damping while weights are dropped. A turn's parts can hardly make up for each other."""
        return np.where(np.isin(self.form.kinds, (Kind.INDEX, Kind.KNOT, Kind.SHARPNESS)), 0.1, 1e-4)

    def pulls(self, channel: int, kind: Kind) -> Array:
        """∂ log p / ∂ a change in the mean, the log sd or the atom's logit, at each step."""
        rows = self.form.rows({Kind.MEAN: Kind.SHIFT, Kind.SIZE: Kind.SPREAD}.get(kind, kind), channel)
        found = self.scores[:, :, rows[:1] if kind == Kind.ATOM else rows].sum(axis=2)
        return found * self.examples.cells[channel].counted.astype(np.float32)

    def _objectives(self, weights: Array) -> Array:
        beta = np.tensordot(self.examples.dictionary.psi, weights, (1, 2)).mT + self.coefficients.base[:, None]
        logs = self.form.log_likelihoods(self.examples.cells, self.values, beta)
        penalties = np.array([self.coefficients.penalty(one) for one in weights])
        return self.shares @ logs - penalties - _WORTH_KEEPING * len(self.form.kinds)

    def improved(self, least: float = 0.0) -> "Draft":
        """After a step of scoring, as far as it raises the objective; with any new weights that gain `least` nats."""
        (quadratic := Quadratic(self.coefficients, self.local, self.shares, self.damping)).pick(least)
        weights = self.coefficients.weights
        moved, best = self.best_of(weights + _STRIDES[:, None, None] * (quadratic.best() - weights))
        damping = float(np.clip(self.damping * _DAMPINGS[best], 1e-5, 1))
        return replace(moved, damping=damping).knowing(moved, "features", "values", "objective")

    def reweighed(self) -> "Draft":
        steps = np.max([cells.counted for cells in self.examples.cells], axis=0).sum(axis=1)
        found = replace(self, shares=tolerated(self.local, steps, self.examples.near))
        return found.knowing(self, "features", "values", "scores", "local")

    def pruned(self) -> "Draft":
        """After a step of scoring without the weights and coefficients that no longer pay."""
        form = self.form
        is_constant = np.isin(form.kinds, (Kind.MEAN, Kind.SIZE, Kind.ATOM)) & (form.terms[:, 0, 0] == 0)
        quadratic = Quadratic(self.coefficients, self.local, self.shares, self.stiffness)
        # Of two that do the same, a plain feature stays. It is likelier to be the simulator's own.
        prices = _WORTH_KEEPING * np.where(is_plain(form.terms) & (form.kinds != Kind.HEIGHT), 1, 2)
        kept = _whole(form, quadratic.drop(np.isin(form.kinds, _OPTIONAL) & ~is_constant, prices))
        for rows in (form.rows(Kind.ATOM, c) for c in range(len(form.parts))):
            kept[rows] &= len(rows) != 1 or self.beta[:, rows].max() > _NEVER
        start, best, smaller = quadratic.start()[kept], quadratic.best()[kept], self.take(kept)
        # What a straight line says of the others may be far off, so they are also tried as they are.
        as_is = smaller.coefficients.weights * (best != 0)
        found = smaller.best_of(np.r_[start + np.delete(_STRIDES, 1)[:, None, None] * (best - start), [as_is]])[0]
        return found if found.objective > self.objective - _WORTH_KEEPING * (~kept).sum() else self


def _whole(form: Form, kept: Array) -> Array:
    """Less the coefficients that only serve one that is gone."""
    for kinds, leader in (((Kind.KNOT, Kind.SHARPNESS), Kind.HEIGHT), ((Kind.CALM, Kind.RATE), Kind.POWER)):
        for kind in kinds:
            kept[form.rows(kind)] = kept[form.rows(leader)]
    for kind, leader in ((Kind.INERTIA, Kind.LOADING), (Kind.DOUBT, Kind.LOADING), (Kind.PACE, Kind.SWAY)):
        kept[form.rows(kind)] = kept[form.rows(leader)].any()
    indexed = form.channels[kept & (form.kinds == Kind.HEIGHT) & (form.terms[:, 0, 0] == 0)]
    return kept & ((form.kinds != Kind.INDEX) | np.isin(form.channels, indexed))


def with_courses(features: Array, courses: Array, times: Array) -> Array:
    """And then the views of each course at these times."""
    if not len(courses):
        return features
    views = np.stack([courses, np.diff(courses, prepend=courses[:, :1]), np.diff(courses, append=courses[:, -1:])], 1)
    views = views.reshape(-1, courses.shape[1]).T.astype(np.float32)
    return np.concatenate([features, np.broadcast_to(views[times], (*features.shape[:2], len(views.T)))], axis=2)
