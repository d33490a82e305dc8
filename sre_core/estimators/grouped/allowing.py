"""The groups' posterior, with model error allowed for. Each group drifts by itself, and all share how far and how long.

As for one series, an exact likelihood gives the odds outright. Otherwise they are held against those of held-out runs,
and a likely drift is laid over the runs, which are then fitted again.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from sre_core.arrays import Array
from sre_core.estimators.allowing.declared_noise import GLANCED, UNLIKELY
from sre_core.estimators.allowing.inference import DRIFT_POWER, DRIFT_PRIOR, OUTLIER
from sre_core.estimators.grouped.emulated import Bound
from sre_core.estimators.grouped.fitting import Terms, fit
from sre_core.estimators.settings import ModelError
from sre_core.estimators.training import FOLDS
from sre_core.model_error.discrepancy import Discrepancy
from sre_core.model_error.filtering import Errors, log_likelihood
from sre_core.model_error.paths import onward
from sre_core.model_error.scales import ErrorPrior
from sre_core.priors.hierarchy import Hierarchy
from sre_core.rounds.plan import prior_draws
from sre_core.sampling import hierarchical
from sre_core.sampling.chains import Model
from sre_core.sampling.hierarchical import Joint

NONE, DRIFT, OUTLIERS = range(3)
"""The accounts of the data."""
_SETTINGS, _DRAWS, _TRACED = 64, 24, 40
"""Of the error, and of the posterior, for the odds; and draws for each value's chance of being an outlier."""
_SURE = 3.0
"""Standard errors by which the data must favour a drift more than held-out runs do."""


@dataclass(frozen=True)
class Erring:
    """The first head, with the error that each group may have."""

    terms: Terms

    @cached_property
    def bounds(self) -> list[Bound]:
        found = (self.terms.emulated.bind(g, sheet) for g, sheet in enumerate(self.terms.groups.sheets))
        return [bound for bound in found if bound]

    @cached_property
    def _usual(self) -> ErrorPrior:
        """Its scales only count the channels."""
        priors = [bound.discrepancy.prior for bound in self.bounds]
        times, channels = np.unique(max((one.times for one in priors), key=np.ptp)), self.terms.groups.channel.max() + 1
        times = times if len(times) > 1 else np.unique(self.terms.groups.times)
        return ErrorPrior(priors[0].scales[:1] * channels, times, any(one.may_last for one in priors))

    def __len__(self) -> int:
        return len(self._usual)

    def discrepancy(self, bound: Bound) -> Discrepancy:
        return replace(bound.discrepancy, prior=replace(self._usual, scales=bound.discrepancy.prior.scales))

    def errors(self, bound: Bound, z: Array, accounts: Array | int) -> Errors:
        """From the error's own coordinates (m, ·), under each one's account."""
        first, accounts = 2 + self._usual.may_last, np.broadcast_to(accounts, len(z))
        sizes = z[:, first:] if z.shape[1] == first + 1 else z[:, first + bound.sheet.channels]
        found, drifts = self.discrepancy(bound).prior(np.c_[z[:, :first], sizes]), accounts == DRIFT
        return Errors(
            found.size * drifts[:, None], found.memory, found.share * (accounts != NONE), found.lasting * drifts
        )

    def model(self, hierarchy: Hierarchy, account: int, power: float = 1.0) -> Model:
        """For an exact likelihood."""

        def terms(z: Array, extra: Array) -> Array:
            points = self.terms.groups.points(z)
            pairs = zip(self.bounds, points.swapaxes(0, 1), strict=True)
            logs = [one.discrepancy.log_likelihood(x, self.errors(one, extra, account))[0] for one, x in pairs]
            return power * np.transpose(logs) + self.terms.beside(points, np.arange(len(logs)))

        return Model(hierarchy, terms, len(self.bounds), len(self))

    def gains(self, bound: Bound, points: Array, settings: Array) -> Array:
        """(2, settings): one series' log Bayes factor for each, with a drift and with outliers alone, from draws.

        Draws from another head's posterior would favour any error, wherever this one fits badly. Each of them stands
        for the truth instead, as a held-out run's own z does, and the logs are averaged.
        """
        curves, found = bound.discrepancy.curves(points), []
        plain = log_likelihood(bound.discrepancy.cells, curves, bound.discrepancy.prior.none(len(points)))[0]
        each, draws = np.divmod(np.arange(len(settings) * len(points)), len(points))
        for account in (DRIFT, OUTLIERS):
            logs = log_likelihood(
                bound.discrepancy.cells, curves.take(draws), self.errors(bound, settings[each], account)
            )
            found.append(np.nan_to_num(logs.reshape(len(settings), -1) - plain, nan=-1e12).clip(-1e12, 1e12))
        return np.mean(found, axis=2) if self.terms.error is None else logsumexp(found, axis=2, b=1 / len(points))

    def outlying(self, bound: Bound, points: Array, errors: Errors) -> Array:
        """Each value's chance of being an outlier."""
        return bound.discrepancy.departures(0, points, errors, np.random.default_rng(0)).outlying.mean(axis=0)


@dataclass(frozen=True)
class Allowed:
    hierarchy: Hierarchy
    terms: Terms
    """Those that the posterior came from."""
    erring: Erring
    """With the fit to the runs as they are."""
    joint: Joint
    declared: Joint
    accounts: Array
    settings: Array
    """For each draw: its account, and the error's coordinates."""
    chances: tuple[float, float] | None = None
    """Of a drift or an outlier, and of a drift; None if the model was taken as exact."""
    evidence: tuple[float, float] | None = None
    """Its log and the variance of that, if the likelihood is exact."""

    def members(self, count: int) -> tuple[Array, Array]:
        """So many of the draws: their rows, and each group's z (count, groups, d)."""
        rows = np.arange(count) * len(self.accounts) // count
        return rows, self.hierarchy.members(self.joint.top[rows], self.joint.own[rows])

    def errors(self, bound: Bound, rows: Array | slice) -> Errors:
        return self.erring.errors(bound, self.settings[rows], self.accounts[rows])

    @cached_property
    def outlying(self) -> list[Array]:
        """For each group, the chance that each of its values is an outlier."""
        rows, z = self.members(_TRACED)
        pairs = zip(self.erring.bounds, self.terms.groups.points(z).swapaxes(0, 1), strict=True)
        if not self.accounts.any():
            return [np.zeros(len(one.sheet.cells)) for one, _ in pairs]
        return [self.erring.outlying(one, x, self.errors(one, rows)) for one, x in pairs]


def model_of(terms: Terms, hierarchy: Hierarchy, some: Array | None = None) -> Model:
    """As declared, of all groups or of `some`."""
    count = len(terms.groups) if some is None else len(some)
    return Model(hierarchy, lambda z, extra: terms(z, extra, some), count, len(terms.shift))


def infer(terms: Terms, hierarchy: Hierarchy, allowing: ModelError, rng: np.random.Generator) -> Allowed:
    declared, erring = hierarchical.sample(model_of(terms, hierarchy), terms.frame, rng), Erring(terms)
    count = len(declared.top)
    found = Allowed(hierarchy, terms, erring, declared, declared, np.zeros(count, int), np.zeros((count, len(erring))))
    if terms.error is not None:
        found = replace(found, evidence=hierarchical.log_evidence(model_of(terms, hierarchy), declared, rng))
    if allowing == "none":
        return found
    settings, points = prior_draws(0, np.arange(_SETTINGS), len(erring)), terms.groups.points(found.members(_DRAWS)[1])
    gains = np.array(
        [erring.gains(one, x, settings) for one, x in zip(erring.bounds, points.swapaxes(0, 1), strict=True)]
    )
    if terms.error is None:
        return _by_trial(found, gains, settings, allowing == "always", rng)
    return _outright(
        found, 1.0 if allowing == "always" else _chance(gains[:, 0].sum(axis=0)), allowing == "always", rng
    )


def _chance(gains: Array) -> float:
    """From the log Bayes factor at each setting."""
    return float(expit(logsumexp(gains) - np.log(len(gains)) + logit(DRIFT_PRIOR)))


def _outright(plain: Allowed, glance: float, always: bool, rng: np.random.Generator) -> Allowed:
    assert plain.evidence
    hierarchy, erring, start = plain.hierarchy, plain.erring, plain.terms.frame
    if glance < GLANCED:
        return replace(
            plain,
            chances=(glance, glance),
            evidence=(plain.evidence[0] - np.log1p(-glance) + np.log1p(-DRIFT_PRIOR), plain.evidence[1]),
        )
    joints = [plain.declared]
    logs = [(-np.inf if always else plain.evidence[0] + np.log1p(-DRIFT_PRIOR), plain.evidence[1])]

    def add(account: int, chance: float, power: float) -> Allowed:
        joints.append(drawn := hierarchical.sample(erring.model(hierarchy, account, power), start, rng))
        # The evidence is that of the whole likelihood, whose posterior is narrower.
        whole = erring.model(hierarchy, account)
        value, variance = hierarchical.log_evidence(
            whole, drawn if power == 1 else hierarchical.rough(whole, start, rng), rng
        )
        logs.append((value + np.log(chance), variance))
        return replace(plain, joint=drawn, accounts=np.full(len(drawn.top), account), settings=drawn.extra)

    if max(map(np.max, add(DRIFT, 1 if always else DRIFT_PRIOR, DRIFT_POWER).outlying)) > OUTLIER and not always:
        add(OUTLIERS, 1 - DRIFT_PRIOR, 1)
    values, variances = np.transpose(logs)
    kept = (chances := softmax(values)) * np.r_[1, chances[1] >= UNLIKELY, 1][: len(chances)]
    joint, accounts = hierarchical.mixed(joints, kept / kept.sum())
    found = replace(plain, joint=joint, accounts=accounts, settings=joint.extra, chances=(1 - chances[0], chances[1]))
    return replace(found, evidence=(float(logsumexp(values)), float(chances @ variances)))


def _by_trial(plain: Allowed, gains: Array, settings: Array, always: bool, rng: np.random.Generator) -> Allowed:
    """`gains` are (groups, 2, settings). A drift is judged beside outliers alone."""
    terms, erring, groups = plain.terms, plain.erring, len(gains)
    trials = np.array([erring.gains(bound, point[None], settings) for bound, point in _trials(terms)])
    ours, theirs = gains[:, 0] - gains[:, 1], trials[:, 0] - trials[:, 1]
    # A group that the emulator fits no worse than it does some held-out runs is no stronger a sign than they are.
    ours = np.where(gains[:, 0] > trials[:, 0].max(axis=0), ours, np.minimum(ours, theirs.max(axis=0)))
    doubt = _SURE * theirs.std(axis=0) * np.sqrt(groups * (1 + groups / len(trials)))
    odds = np.minimum(ours.sum(axis=0), ours.sum(axis=0) - groups * theirs.mean(axis=0) - doubt)
    drift = 1.0 if always else _chance(odds)
    # With more groups than trials, the oddest of the groups is odder by chance.
    odd = gains[:, 1].max(axis=1) > (1.5 * trials[:, 1].max() + 3) + np.log(max(groups / len(trials), 1))
    if drift <= OUTLIER and not odd.any():
        return replace(plain, chances=(drift, drift))
    drifts, count = drift > OUTLIER, len(plain.accounts)
    picks = rng.choice(len(settings), count, p=softmax(gains[:, 1 - drifts].sum(axis=0)))
    found = replace(plain, accounts=np.full(count, DRIFT if drifts else OUTLIERS), settings=settings[picks])
    sheets = list(terms.groups.sheets)
    for g in np.flatnonzero(odd):
        sheet, kept = erring.bounds[g].sheet, erring.bounds[g].sheet.layout.mask.copy()
        kept.T[sheet.layout.mask.T] = found.outlying[g] < OUTLIER
        sheets[g] = sheet.only(kept) or sheet
    without = replace(terms.groups, sheets=sheets)
    if drifts:
        refit = fit(replace(without, noise=()), replace(terms.examples, data=_drifted(found, rng), latent=None))
    else:
        refit = replace(terms, groups=without)
    joint = hierarchical.sample(model_of(refit, plain.hierarchy), refit.frame, rng)
    return replace(found, terms=refit, joint=joint, chances=(1.0 if odd.any() else drift, drift))


def _trials(terms: Terms) -> list[tuple[Bound, Array]]:
    """Held-out runs in the data's place, each with its own point."""
    examples, found = terms.examples, []
    for heads, rows in zip(terms.folds, np.array_split(terms.held, FOLDS), strict=True):
        for g, data, point in zip(
            examples.groups[rows], examples.data[rows], terms.groups.points(examples.z[rows]), strict=True
        ):
            if bound := replace(terms, heads=heads).emulated.bind(g, terms.groups.sheets[g].like(data)):
                found.append((bound, point))
    return found


def _drifted(found: Allowed, rng: np.random.Generator) -> Array:
    """The runs' data, each with a drift as its group's might be, and so much larger as stands in for `DRIFT_POWER`."""
    groups, examples = found.terms.groups, found.terms.examples
    data = examples.data.copy()
    for g, bound in enumerate(found.erring.bounds):
        rows, prior = np.flatnonzero(examples.groups == g), found.erring.discrepancy(bound).prior
        errors = prior.without_outliers(found.errors(bound, rng.integers(len(found.accounts), size=len(rows))))
        errors = errors._replace(size=errors.size / np.sqrt(DRIFT_POWER))
        for k, c in enumerate(bound.sheet.channels) if len(rows) else ():
            cells = np.ix_(rows, own := np.flatnonzero(groups.channel == c))
            data[cells] = prior.scales[k].shifted_data(data[cells], onward(errors, k, groups.times[own], rng), rng)
    return data
