"""A `Hierarchy`'s posterior: chains are annealed to it and left to settle, and then their states are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from scipy.special import logsumexp, softmax

from sre_core.arrays import Array, effective_size
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import log_normal
from sre_core.sampling.chains import DEGREES, Chains, Model
from sre_core.sampling.posterior import DRAWS, FEWEST_EFFECTIVE
from sre_core.sampling.sites import Sites

_FEWEST_CHAINS, _MOST_CHAINS, _STATES = 32, 128, 3000
"""A call for a group costs as much as about 30 points. So few groups get more chains: about so many states in all."""
_RISE, _STAGES, _REFITS = 1.6, 30, 5
"""β rises by that factor, or by as much as takes so many stages. The guesses are made afresh after every so many."""
_SPELL, _SPELLS = 6, 16
"""Sweeps between two looks at whether the chains have settled, and the most looks."""
_VALUES, _FEWEST_DRAWS = 4_000_000, 1000
"""Fewer draws are kept if they would hold more values."""
_PATIENCE = 6
"""The chains run for up to so many times as many sweeps as are kept."""
_DRIFT, _SURE = 0.3, 4.0
"""A drift is a move of so many of the posterior's sds, and so many standard errors."""
_OUTER, _INNER = 128, 16
"""Points for the evidence: of `top`, and of each group's own parameters at each."""


@dataclass(frozen=True)
class Joint:
    """Equally weighted draws, those of one chain together."""

    top: Array
    own: Array
    extra: Array
    effective_size: float
    settled: bool
    sites: Sites

    def take(self, rows: Array) -> "Joint":
        return replace(self, top=self.top[rows], own=self.own[rows], extra=self.extra[rows])

    def some(self, count: int) -> "Joint":
        """Evenly over the chains."""
        return self.take(np.arange(count) * len(self.top) // count)


def rough(model: Model, start: Gaussian, rng: np.random.Generator) -> Joint:
    """Enough to aim runs by."""
    chains = _annealed(model, start, _chains_for(model, _MOST_CHAINS // 2), rng)
    settled = _settle(chains, _SPELLS // 4)
    return _joint(chains, [_swept(chains) for _ in range(_SPELL // 2)], settled)


def sample(model: Model, start: Gaussian, rng: np.random.Generator) -> Joint:
    """Until the draws are worth enough, the chains run on, and are thinned. States from before a drift are dropped."""
    chains = _annealed(model, start, _chains_for(model), rng)
    settled, draws = _settle(chains, _SPELLS), np.clip(_VALUES // max(chains.own[0].size, 1), _FEWEST_DRAWS, DRAWS)
    kept, states = -(-int(draws) // len(chains.top)), list[tuple[Array, Array]]()
    for _ in range(_PATIENCE):
        states += [_swept(chains) for _ in range(kept)]
        stride, drifts = len(states) // kept, _drifts(np.array([top for top, _ in states]))
        found = _joint(chains, states[::-stride][:kept][::-1], settled and not drifts)
        if not drifts and found.effective_size >= (1.25 if model.groups > _FEWEST_CHAINS else 2) * FEWEST_EFFECTIVE:
            break
        states = states[len(states) // 2 :] if drifts else states
        chains.past = np.concatenate([top for top, _ in states])
        chains.refit()
    return found.some(int(draws))


def mixed(parts: Sequence[Joint], chances: Array) -> tuple[Joint, Array]:
    """As many draws as each part has, shared out by these chances; and which part each is from."""
    count = len(parts[0].top)
    sizes = np.diff(np.round(chances.cumsum() * count), prepend=0).astype(int)
    # Each part is spread over the whole, so that every chain gets its share of each.
    order = np.argsort(np.concatenate([np.arange(size) / size for size in sizes]), kind="stable")
    some, width = [one.some(size) for one, size in zip(parts, sizes, strict=True) if size], parts[-1].extra.shape[1]
    extra = np.concatenate([np.pad(one.extra, ((0, 0), (0, width - one.extra.shape[1]))) for one in some])
    worth = 1 / sum(chance**2 / one.effective_size for chance, one in zip(chances, parts, strict=True))
    top, own = np.concatenate([one.top for one in some]), np.concatenate([one.own for one in some])
    found = Joint(top, own, extra, min(float(worth), count), all(one.settled for one in some), parts[0].sites)
    return found.take(order), np.repeat(np.arange(len(parts)), sizes)[order]


def log_evidence(model: Model, joint: Joint, rng: np.random.Generator) -> tuple[float, float]:
    """log ∫ p(top) · Π_g ∫ p(own | top)·L_g d own d top, and its variance, by importance sampling on both levels.

    The log of a mean of few points is too low by half its variance, which adds up over many groups, and is put back.
    """
    top, k = np.c_[joint.top, joint.extra], joint.own.shape[2]
    logs = np.zeros(_OUTER)
    if top.shape[1]:
        around = stats.multivariate_t(top.mean(axis=0), np.cov(top.T) + 1e-12 * np.eye(top.shape[1]), df=DEGREES)
        top = around.rvs(_OUTER, random_state=rng).reshape(_OUTER, -1)
        logs = log_normal(top) - around.logpdf(top)
    top, inner = top[:_OUTER], []
    guess, spread = model.guess(joint.sites, top), stats.multivariate_t(np.zeros(max(k, 1)), df=DEGREES / 2)
    for _ in range(_INNER if k else 1):
        white = spread.rvs(_OUTER * model.groups, random_state=rng).reshape(_OUTER, model.groups, -1)
        own, proposal = guess.own(white[:, :, :k]), spread.logpdf(white).reshape(_OUTER, -1) * bool(k)
        inner.append(
            (model.log_likelihoods(top, own) + model.log_own(top, own)).clip(-1e12) + guess.log_volume - proposal
        )
    noise = (softmax(inner, axis=0) ** 2).sum(axis=0) - 1 / len(inner)
    each = logsumexp(inner, axis=0) - np.log(len(inner))
    # Where the inner means are noisy, the outer one would be carried by luck. Their logs are then averaged instead.
    luck = noise.sum(axis=1).mean()
    logs = logs + each.sum(axis=1)
    if luck < 1:
        return float(logsumexp(logs) - np.log(_OUTER)), float(1 / effective_size(softmax(logs)))
    real = max(logs.var() - luck, 0)
    value = np.median(logs) + (luck + min(real, top.shape[1] / 2)) / 2
    return float(value), float(logs.var() / _OUTER + (luck / 8) ** 2)


def _chains_for(model: Model, most: int = _MOST_CHAINS) -> int:
    """Enough to span `top`."""
    return max(int(np.clip(_STATES // model.groups, _FEWEST_CHAINS, most)), 3 * (model.size + model.extra))


def _annealed(model: Model, start: Gaussian, count: int, rng: np.random.Generator) -> Chains:
    """As a sequential Monte Carlo sampler would, but with each group resampled by itself."""
    chains = Chains(model, start, count, rng)
    apart = np.median(chains.logs.max(axis=0) - np.median(chains.logs, axis=0)) * np.sqrt(model.groups)
    stages = int(np.clip(np.log(apart + 1) / np.log(_RISE), 4, _STAGES))
    for stage, beta in enumerate(np.geomspace(1 / (apart + 2), 1, stages)):
        gains = (beta - chains.beta) * chains.logs
        if chains.own.shape[2]:
            chains.share(np.column_stack([_resampled(own, rng) for own in gains.T]))
        chains.take(_resampled((beta - chains.beta) * chains.logs.sum(axis=1), rng))
        chains.beta = beta
        if stage % _REFITS == 1:
            chains.refit()
            chains.leap()
        _adapt(chains, 2)
    return chains


def _resampled(logs: Array, rng: np.random.Generator) -> Array:
    """With weights softened until two thirds of the chains count."""
    logs = logs - logs.max()
    while effective_size(weights := np.exp(logs)) < 2 * len(logs) / 3:
        logs = logs / 2
    return np.searchsorted(weights.cumsum()[:-1] / weights.sum(), (np.arange(len(logs)) + rng.uniform()) / len(logs))


def _adapt(chains: Chains, sweeps: int) -> Array:
    """Gives each chain's mean total."""
    totals, seen = [], [chains.top.copy()]
    for _ in range(sweeps):
        chains.sweep(adapting=True)
        totals.append(chains.totals)
        seen.append(chains.top.copy())
        chains.past = np.concatenate([chains.past[-len(chains.top) :], *seen])
    return np.mean(totals, axis=0)


def _settle(chains: Chains, most: int) -> bool:
    """Until the density has stopped rising. A chain that lags far behind the others starts again from one of them."""
    before, rising = -np.inf, True
    for _ in range(most):
        chains.refit()
        if rising:
            chains.leap()
        totals = _adapt(chains, _SPELL).clip(-1e300)
        low, middle, high = np.quantile(totals, [0.25, 0.5, 0.75])
        lagging = totals < low - 4 * (high - low) - 5
        chains.take(np.where(lagging, np.argsort(-totals)[np.arange(len(totals)) // 2], np.arange(len(totals))))
        was, rising, before = rising, middle - before > 0.5 * (high - low), middle
        if not (was or rising or lagging.any()):
            return True
    return False


def _drifts(tops: Array) -> bool:
    """Whether the chains (sweeps, chains, d) all moved one way, which their spread at the end would not show."""
    third = max(len(tops) // 3, 1)
    moves = tops[-third:].mean(axis=0) - tops[:third].mean(axis=0)
    least = np.maximum(_SURE * moves.std(axis=0) / np.sqrt(len(moves)), _DRIFT * tops[-third:].std(axis=(0, 1)))
    return bool((np.abs(moves.mean(axis=0)) > least).any())


def _swept(chains: Chains) -> tuple[Array, Array]:
    chains.sweep(adapting=False)
    return chains.top.copy(), chains.own.astype(np.float32)


def _joint(chains: Chains, states: Sequence[tuple[Array, Array]], settled: bool) -> Joint:
    top, own = (np.stack(part, axis=1) for part in zip(*states, strict=True))
    size, count = chains.model.size, top.shape[0] * top.shape[1]
    # A group's values count half, since the least of very many noisy figures is too low.
    worth = min(_worth(top[:, :, :size]), 2 * _worth(own), count)
    top, own = top.reshape(count, -1), own.reshape(count, *own.shape[2:]).astype(float)
    return Joint(top[:, :size], own, top[:, size:], worth, settled, chains.sites)


def _worth(states: Array) -> float:
    """Var z / Var z̄ of the worst coordinate, from (chains, sweeps, …). The chains' means are independent."""
    means = states.mean(axis=1, dtype=float)
    ratios = states.var(axis=(0, 1), dtype=float) / (means.var(axis=0, ddof=1) + 1e-300)
    return float(len(states) * ratios.min(initial=np.inf))
