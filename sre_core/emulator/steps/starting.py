"""A step model's first draft, by least squares with a variance for each run."""

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.steps import courses
from sre_core.emulator.steps.draft import VIEWS, Draft, Examples
from sre_core.emulator.steps.form import SHARED, Form
from sre_core.emulator.steps.part import Kind
from sre_core.emulator.steps.terms import plain
from sre_core.regression.coefficients import Coefficients, Local, fitted

PINNED = 1e-6
"""The prior sd of a coefficient that is only there for its score."""
CLEAR = 15.0
"""The nats that a weight must gain while the form is still rough."""


def started(examples: Examples, usual: list[Array], forced: bool = True) -> Draft:
    """With noise of one size, and a mean that is linear in the `usual` features, and if `forced` in courses."""
    none, n = Coefficients.none(examples.dictionary), len(examples.near)
    parts = [_channel(examples, c, np.r_[0, own], forced) for c, own in enumerate(usual)]
    blank = Form(np.empty(0, int), np.empty(0, int), plain())
    draft = Draft(examples, blank, none, np.ones(n), tuple(paths for *_, paths in parts))
    for c, (own, (means, sizes, paths)) in enumerate(zip(usual, parts, strict=True)):
        terms = plain(0, *own, *examples.features[c].shape[2] + VIEWS * np.arange(len(paths)))
        draft = draft.added(c, Kind.MEAN, terms, 0, 2, means).added(c, Kind.SIZE, None, sizes.base, 2, sizes.weights)
        draft = draft.added(c, Kind.TAIL, None, -1.5, 1.5)  # Nine degrees.
        draft = draft.added(c, Kind.SHIFT, sd=PINNED).added(c, Kind.SPREAD, sd=PINNED)
        draft = draft.added(c, Kind.ATOM, None, -2, 3) if examples.cells[c].at_atom.any() else draft
    return draft.added(SHARED, Kind.ODDS, sd=PINNED)


def _channel(examples: Examples, channel: int, features: Array, forced: bool) -> tuple[Array, Coefficients, Array]:
    """W of the mean's terms, the noise's log sd, and the courses."""
    y, counted, psi = examples.cells[channel].y, examples.cells[channel].counted, examples.dictionary.psi
    x, none = examples.features[channel].take(features, axis=2).astype(float), Coefficients.none(examples.dictionary)
    apart = np.concatenate([x, y[:, :, None]], axis=2)
    apart = _departures(examples, apart, counted) if forced else apart
    means, left, errors = none.added(np.zeros(len(features)), 2), np.diff(y, prepend=y[:, :1]), apart[:, :, -1]
    for _ in range(4):
        weights = counted / (0.8 * _variances(left, counted) + 0.2 * left**2)
        means = _regressed(means, apart[:, :, :-1], errors, weights, CLEAR)
        left = errors = apart[:, :, -1] - np.einsum("ntf,nf->nt", apart[:, :, :-1], psi @ means.weights.T)
    rest = y - np.einsum("ntf,nf->nt", x, psi @ means.weights.T)
    paths, loadings = _courses(examples, rest * forced, counted / _variances(left, counted))
    logs = np.log(_variances(rest - psi @ loadings.T @ paths, counted)) / 2
    sizes = none.added(np.median(logs, axis=0), 2)
    sizes = _regressed(sizes, np.ones((len(y), 1, 1)), logs - sizes.base, np.full(logs.shape, 10.0))
    return np.r_[means.weights, loadings], sizes, paths


def _departures(examples: Examples, x: Array, counted: Array) -> Array:
    """x (n, steps, k), less what z says of each time, so that the lags do not take up a forcing."""
    variances = _variances(np.diff(x[:, :, -1], prepend=x[:, :1, -1]), counted)
    whole = (counted.sum(axis=1, keepdims=True) / counted.sum(axis=1).max()) ** 4
    root = np.sqrt(np.minimum(1 / variances, 10 / np.median(variances[examples.near])) * whole)
    psi = examples.dictionary.linear[:, : max(1, len(x) // 8)]
    effects = np.linalg.lstsq(psi * root, x.reshape(len(x), -1) * root)[0].reshape(-1, *x.shape[1:])
    seen = counted.any(axis=0)
    return x - np.tensordot(psi, effects - effects[:, seen].mean(axis=1, keepdims=True), 1)


def _courses(examples: Examples, rest: Array, weights: Array) -> tuple[Array, Array]:
    """Those that the rest shows, and W of their coefficients."""
    rest = rest - (rest * weights).sum(axis=1, keepdims=True) / (weights.sum(axis=1, keepdims=True) + 1e-300)
    psi, information = examples.dictionary.psi, weights.mean(axis=1)
    paths, part = np.empty((0, rest.shape[1])), Coefficients.none(examples.dictionary)

    def left() -> Array:
        return rest - psi @ part.weights.T @ paths

    while new := courses.another(psi @ part.weights.T, examples.dictionary.linear, left() * weights, information):
        paths, part = np.r_[paths, new[0][None]], part.added(np.zeros(1), 2)
        for _ in range(3):
            part = _regressed(part, np.broadcast_to(paths.T, (len(psi), *paths.T.shape)), left(), weights)
            paths = courses.refined(paths, psi @ part.weights.T, left() * weights, information)
    return paths, part.weights


def _regressed(part: Coefficients, x: Array, errors: Array, weights: Array, least: float = 0.0) -> Coefficients:
    weighted = x * weights[:, :, None]
    return fitted(part, Local(np.einsum("ntf,nt->nf", weighted, errors), weighted.mT @ x), least)


def _variances(errors: Array, counted: Array) -> Array:
    """Of each run, (n, 1), hardly moved by a few wild steps."""
    found = 1.5 * ((np.abs(errors) * counted).sum(axis=1) / counted.sum(axis=1).clip(1))[:, None] ** 2
    return found + 1e-3 * np.median(found) + 1e-10
