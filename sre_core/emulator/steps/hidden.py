"""Additions that no score can ask for, since at their start they change nothing: hidden states and levels, and jumps.

Each is tried at a few strengths, and gives the draft that the best of those makes.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit

from sre_core.arrays import Array
from sre_core.emulator.steps.draft import Draft
from sre_core.emulator.steps.form import SHARED
from sre_core.emulator.steps.part import Kind

Move: TypeAlias = Callable[[Draft], Draft | None]
"""It gives nothing where it does not apply."""

_STATES = 4
_SPLITS = (
    (1.3, 0, 0),
    (1, 0.5, 0),
    (-1, 0.5, 0),
    (0, 0.8, 0),
    (2, 0.5, -1.5),
    (-2, 0.5, -1.5),
    (0, 1, -1.5),
    (0.6, 0, 0),
)
"""How a new state differs from the one that it is split from: in sds, in log sds, and in log odds."""
_JUMPS = tuple(product((-3, -1.5, 1.5, 3), (1.5, 3)))
"""A jump's size in sds, and the log odds against one."""


def with_state(draft: Draft) -> Draft | None:
    """The broadest hidden state is split in two, along the way in which the channels' errors go together."""
    form, old = draft.form, draft.coefficients
    if (count := len(form.rows(Kind.ODDS))) == _STATES:
        return None
    spreads = draft.typical[form.rows(Kind.SPREAD)].reshape(-1, count)
    state = int((draft.typical[form.rows(Kind.ODDS)] + spreads.mean(axis=0)).argmax())
    sds, direction = _errors(draft)
    kinds, sds = (Kind.SHIFT, Kind.SPREAD, Kind.ODDS), sds * np.exp(spreads[:, state])
    for row in (row for kind in kinds for row in form.rows(kind)[state::count]):
        draft = draft.added(form.channels[row], form.kinds[row], None, old.base[row], 1.5, old.weights[[row]])
    draft = draft.added(SHARED, Kind.LEAVING, None, -1.5, 2) if count == 1 else draft
    first, second = (np.concatenate([draft.form.rows(kind)[k :: count + 1] for kind in kinds]) for k in (state, count))
    freed = np.where(np.isin(np.arange(len(draft.form.kinds)), first), 1.5, draft.coefficients.sd)
    draft = replace(draft, coefficients=replace(draft.coefficients, sd=freed)).knowing(draft, "features")

    def split(shift: float, spread: float, odds: float) -> Iterable[tuple[Array, Array | float]]:
        change, share = np.r_[shift * sds * direction, np.full(len(sds), spread), 0], float(expit(odds))
        narrower = np.r_[0 * sds, -0.1 * abs(shift * direction), 0]
        yield second, (1 - share) * change + narrower + np.log(share) * (draft.form.kinds[second] == Kind.ODDS)
        yield first, -share * change + narrower + np.log(1 - share) * (draft.form.kinds[first] == Kind.ODDS)
        yield draft.form.rows(Kind.TAIL), -0.7

    return _best(draft, [split(*option) for option in _SPLITS])


def with_level(draft: Draft) -> Draft | None:
    if len(draft.form.rows(Kind.INERTIA)):
        return None
    sds, direction = _errors(draft)
    for channel in range(len(sds)):
        draft = draft.added(channel, Kind.LOADING)
    draft = draft.added(SHARED, Kind.INERTIA, None, 1.5, 1.5).added(SHARED, Kind.DOUBT, None, 0, 2)
    rows = draft.form.rows
    constants = np.array([rows(Kind.SIZE, channel)[0] for channel in range(len(sds))])
    options = [
        [(rows(Kind.LOADING), size * sds * direction), (constants, -0.5 * size**2), (rows(Kind.INERTIA), inertia)]
        for size, inertia in product((0.3, 0.5, 0.8, 1.1), (-1.0, 1.0))
    ]
    return _best(draft, options)


def is_normal(draft: Draft) -> bool:
    """Whether the shocks have more than about 20 degrees of freedom, and no skew."""
    tails, skews = (draft.typical[draft.form.rows(kind)] for kind in (Kind.TAIL, Kind.SKEW))
    return bool((tails < -2.5).all() and (abs(skews) < 0.1).all())


def with_jumps(draft: Draft) -> Draft | None:
    form = draft.form
    if is_normal(draft) or len(form.rows(Kind.JUMP)):
        return None
    sds, _ = _errors(draft)
    skews = draft.typical[form.rows(Kind.SKEW)]
    for channel, (kind, base) in product(range(len(sds)), ((Kind.JUMP, 0), (Kind.WILDNESS, 0.7), (Kind.RARITY, 2))):
        draft = draft.added(channel, kind, None, base, 1.5)
    rows = draft.form.rows
    options = [
        [
            (rows(Kind.JUMP), size * sds),
            (rows(Kind.RARITY), rarity - 2),
            (rows(Kind.TAIL), -1.5),
            (rows(Kind.SKEW), -0.7 * skews),
        ]
        for size, rarity in _JUMPS
    ]
    return _best(draft, options)


def _best(draft: Draft, options: Iterable[Iterable[tuple[Array, Any]]]) -> Draft:
    """Each option is some coefficients, with what to add to them."""
    found = []
    for changes in options:
        found.append(weights := draft.coefficients.weights.copy())
        for rows, change in changes:
            weights[rows, 0] += change
    return replace(draft, damping=min(draft.damping, 1e-3)).knowing(draft, "features").best_of(np.array(found))[0]


def _errors(draft: Draft) -> tuple[Array, Array]:
    """Each channel's typical σ; and the leading direction of their errors in those units, with entries of about 1."""
    shocks, near = draft.form.shocks(draft.examples.cells, draft.values, draft.beta), draft.examples.near
    white = np.array([np.tanh(e * np.exp(-size.clip(-11, 9)) / 2)[near].ravel() for e, size in shocks])
    counted = np.array([cells.counted[near].ravel() for cells in draft.examples.cells])
    leading = np.linalg.eigh((white * counted) @ (white * counted).T)[1][:, -1]
    leading *= np.sqrt(len(leading)) * (-1 if leading.sum() < 0 else 1)
    return np.array([np.exp(np.median(size[near]).clip(-11, 9)) for _, size in shocks]), leading
