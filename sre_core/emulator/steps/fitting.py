"""Fitting a step model: a few first drafts compete, and then sweeps add whatever gains the most."""

from dataclasses import replace

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.steps import coursing, hidden, search
from sre_core.emulator.steps.draft import Draft, Examples
from sre_core.emulator.steps.form import SHARED
from sre_core.emulator.steps.history import Usual
from sre_core.emulator.steps.part import Kind
from sre_core.emulator.steps.starting import CLEAR, started
from sre_core.regression.coefficients import Quadratic

_SWEEPS, _POLISHES = 9, 2
_ROUNDS, _TRIAL = 4, 6
"""The most steps of scoring in a sweep, and in the trial of a hidden part."""
_TRIAL_EVIDENCE = 5.0
"""The nats that such a part must gain."""
_COURSE, _HOPELESS = 30, 0.15
"""The most nats that a course costs; and the nats per step by which a first draft is too far behind to be tried."""
_STALLED = 10
"""The search for terms ends after two sweeps that gain fewer nats."""
_BESIDE = 0.1
"""A weight must gain this share of what the best new term would, or weights would stand in for terms."""
_SEARCHED, _FEWEST_STEPS = 45_000, 80
"""The form is chosen on about so many values, but on at least so many steps of each run."""
_SHAPES, _MEMORY = (Kind.SLOPE, Kind.BEND, Kind.STEP, Kind.SKEW), (Kind.ECHO, Kind.FIRST, Kind.SECOND)


def fit(examples: Examples, usual: list[Usual], remembers: bool = True) -> Draft:
    """Unless it `remembers`, a step depends on its features alone, and so can be drawn from them.

    Those then hold the whole state, so courses come only once they have had their turn.
    """
    draft, least = _first(examples, usual, remembers), CLEAR
    moves: list[hidden.Move] = [hidden.with_jumps, *[hidden.with_state, hidden.with_level] * remembers]
    hopes, tried, stalls = dict.fromkeys(moves, np.inf), set[tuple[float, ...]](), 0
    for sweep in range(_SWEEPS):
        before = draft.objective
        draft = coursing.moved(_offered(draft, remembers) if sweep % 3 == 0 else draft, grow=remembers or sweep > 1)
        draft = _settled(draft, least).pruned()
        stalls = (stalls + 1) * (draft.objective < before + _STALLED)
        draft = draft.reweighed()
        if sweep == _SWEEPS - 1:
            break
        grown, gain = search.grown(draft, tried) if stalls < 2 else (draft, 0.0)
        least = _BESIDE * gain
        # Hidden parts compete with the terms, which could otherwise stand in for them.
        grown = _with_hidden(draft, hopes, gain + _TRIAL_EVIDENCE, least) or grown
        if grown is draft and (remembers or sweep > 1):
            break
        draft = grown
    draft = draft if draft.examples is examples else replace(draft, examples=examples)
    for _ in range(_POLISHES):
        draft = coursing.moved(draft.reweighed(), grow=False).improved()
    return draft.pruned()


def without(draft: Draft, used: Array) -> tuple[Array, tuple[Array, ...]]:
    """W and the courses, had only the runs marked `used` been there: one step of scoring from the fit to all."""
    coefficients, shares = draft.coefficients, (draft.shares * used, draft.shares)
    if used.all():
        return coefficients.whole(), draft.courses
    ours, whole = (Quadratic(coefficients, draft.local, own, min(draft.damping, 1e-3)).best() for own in shares)
    # Its weights are pruned again, or those that only fit a held-out run's noise would flatter it.
    (sparse := Quadratic(coefficients, draft.local, shares[0], draft.stiffness)).drop()
    step = ours - whole
    options = [
        sparse.start() + step * (sparse.start() != 0),
        sparse.best(),
        *(coefficients.weights + size * step for size in (1, 0.5)),
    ]
    found = replace(draft, shares=shares[0]).knowing(draft, "features", "values").best_of(np.array(options))[0]
    paths = zip(draft.courses, *(coursing.refined(draft, own) for own in shares), strict=True)
    return found.coefficients.whole(), tuple(old + a - b for old, a, b in paths)


def _with_hidden(draft: Draft, hopes: dict[hidden.Move, float], needed: float, least: float) -> Draft | None:
    """By the first move that gains what is needed. `hopes` has what each gained when it was last tried."""
    moves = [move for move, hope in hopes.items() if hope > needed]
    plain = draft.improved(least) if moves else draft
    for move in moves:
        if (tried := move(plain)) is not None:
            tried = _tried(tried, plain.objective + needed, least)
            # What helps only the far runs makes up for ψ, and would hide what the data say of z.
            near = 2 * (tried.near_fit - plain.near_fit - _TRIAL_EVIDENCE)
            hopes[move] = min(tried.objective - plain.objective, near)
            if hopes[move] > needed:
                hopes.update({move: np.inf, hidden.with_state: np.inf} if hidden.with_state in hopes else {})
                return tried
    return None


def _first(examples: Examples, usual: list[Usual], remembers: bool) -> Draft:
    """The best of some rival accounts, between which no small step leads.

    A course that all runs take may be forced on them, or follow from what has built up. What channels have in common
    may be a regression on each other, a hidden level or a hidden state. Wild spells may feed on themselves, or be
    a hidden state too.
    """
    some = _windows(examples)

    def start(features: list[Array], forced: bool) -> Draft:
        return replace(started(examples, features, forced), examples=some).improved(CLEAR)

    def best(*drafts: Draft | None) -> Draft:
        found = [_settled(draft.improved(CLEAR), CLEAR) for draft in drafts if draft]
        # A course has numbers of its own, which the objective does not count.
        return max(found, key=lambda one: one.objective - sum(len(u) * min(u.shape[1], _COURSE) for u in one.courses))

    features, forced = [one.lags for one in usual], remembers
    bare = first = start(features, forced)
    if any(map(len, bare.courses)):
        free = start(built := [np.r_[one.lags, one.totals] for one in usual], False)
        if free.objective > bare.objective - _HOPELESS * some.times.size:
            bare = best(_offered(bare, True), _offered(free, True)).pruned()
            features, forced = (features, True) if any(map(len, bare.courses)) else (built, False)
    if not any(len(one.beside) for one in usual) and len(usual) == 1:
        if not remembers or hidden.is_normal(bare := bare.improved(CLEAR)):
            return bare
        plain = start(features, forced).improved(CLEAR) if any(map(len, first.courses)) else bare
        return best(_offered(bare, True), _offered(best(hidden.with_state(plain)), True)).pruned()
    bare, regressed = bare.improved(CLEAR), [np.r_[own, one.beside] for own, one in zip(features, usual, strict=True)]
    return best(start(regressed, forced), hidden.with_level(bare), hidden.with_state(bare))


def _windows(examples: Examples) -> Examples:
    """One stretch of each run's steps."""
    n, steps = examples.times.shape
    if (count := round(steps / max(_SEARCHED // (n * len(examples.cells)), _FEWEST_STEPS))) < 2:
        return examples
    starts = np.linspace(0, steps - (width := -(-steps // count)), count).astype(int)
    rows = np.arange(n)[:, None], (times := np.resize(starts, n)[:, None] + np.arange(width))
    cells, features = tuple(one.take(rows) for one in examples.cells), tuple(one[rows] for one in examples.features)
    return examples._replace(cells=cells, features=features, times=times)


def _offered(draft: Draft, remembers: bool) -> Draft:
    """With every part that has few coefficients. Pruning takes out those that do not earn their place."""
    form, kinds = draft.form, [*_SHAPES, *_MEMORY * remembers, *[Kind.SWAY] * (len(draft.form.parts) > 1)]
    for c, part in enumerate(form.parts):
        for kind in (kind for kind in kinds if not part.count(kind)):
            draft = draft.added(c, kind, sd=0.5)
        if remembers and not part.count(Kind.POWER):
            draft = draft.added(c, Kind.POWER, sd=0.5).added(c, Kind.CALM, sd=0.7).added(c, Kind.RATE, None, -0.8, 0.7)
    return (
        draft.added(SHARED, Kind.PACE, None, -1, 0.7) if len(form.parts) > 1 > form.shared.count(Kind.PACE) else draft
    )


def _settled(draft: Draft, least: float) -> Draft:
    most = 0.0
    for _ in range(_ROUNDS):
        before, draft = draft.objective, draft.improved(least)
        if (gain := draft.objective - before) < max(10, 0.1 * (most := max(most, gain))):
            break
    return draft


def _tried(draft: Draft, target: float, least: float) -> Draft:
    """Fitted until its objective passes the target, or its pace would not get it there."""
    for left in reversed(range(_TRIAL)):
        before, draft = draft.objective, draft.improved(least)
        if left < _TRIAL - 1 and not draft.objective < target < draft.objective + left * (draft.objective - before):
            break
    return draft
