"""The checks of a fit to groups, and the model's bands around each one's data."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sre_core.arrays import Array, between_columns, finite
from sre_core.checks import groups as checks
from sre_core.checks import model_error, own_error, size, warnings
from sre_core.checks.assessment import Assessment
from sre_core.checks.calibration import calibration
from sre_core.checks.learning import LearningCurve, curve_of
from sre_core.checks.misspecification import Misspecification
from sre_core.checks.predictive import Band, Predictive
from sre_core.emulator.drawing import LENDERS, Loan, draw, nearest
from sre_core.emulator.support import Support
from sre_core.estimators.allowing.inference import OUTLIER
from sre_core.estimators.grouped.allowing import DRIFT, Allowed
from sre_core.estimators.grouped.emulated import Bound, Unreached, fewest
from sre_core.estimators.grouped.fitting import Terms, fit, judge
from sre_core.estimators.temperature import Temperature
from sre_core.model_error.discrepancy import in_order
from sre_core.model_error.filtering import log_likelihood
from sre_core.model_error.paths import onward
from sre_core.priors.columns import column_of
from sre_core.priors.prior import as_numbers
from sre_core.run.concluding.assessing import about_the_folder
from sre_core.run.grouped.fitting import Fitter
from sre_core.sampling.posterior import Posterior
from sre_core.series.horizon import date_of
from sre_core.series.values.noise import Noise
from sre_core.store.results import parameter_summary
from sre_core.store.simulations import MISSING
from sre_core.store.summary import Caution, Drift, ModelError, Outlier

_DRAWS, _FEW = 400, 32
"""Of the model's own data for each group; and for figures that are only means."""
_EXACT = 0.1
"""An emulator's squared error in a group, in units of the noise's variance, that more runs need not lower."""


class Checked(NamedTuple):
    assessment: Assessment
    fits: list[checks.GroupFit]
    bands: list[list[Band]]
    """For each group, in the channels that its `Bound` has."""


@dataclass(frozen=True)
class Assessor:
    fitter: Fitter
    found: Allowed
    top: Posterior
    """Of the parameters without `each`."""

    def __call__(self, declared: pd.DataFrame) -> Checked:
        found, study, rng = self.found, self.fitter.experiment.study, self.fitter.rng(7)
        terms = found.terms if found.terms.held_out else judge(found.terms)
        assert terms.held_out
        temperature = Temperature() if terms.error is None else Temperature(known=0)
        calibrated, (rows, z) = calibration(terms.held_out, rng, 1, temperature), found.members(_DRAWS)
        points, names = found.erring.terms.groups.points(z), terms.groups.names
        fits, bands = zip(*(self._against(g, rows, points[:, g], z[:, g], rng) for g in range(len(names))), strict=True)
        error, odd = (
            self._error(declared[list(self.top.draws)]),
            checks.misspecified(fits, names, bool(study.prior.each)),
        )
        drifts = bool(error and error.drift_probability > model_error.LIKELY)
        is_sound = terms.error is not None and (drifts or terms.error < _EXACT * len(terms.groups.columns))
        bounded = np.array(study.prior.bounded)[found.hierarchy.top]
        spare = {str(one.setting) for one in terms.groups.noise if drifts}
        cautions = [
            *self.fitter.experiment.advice(),
            *(odd or model_error.cautions(error)),
            *self._disagreement(),
            *(() if is_sound else warnings.overconfident(calibrated)),
            *warnings.sampler_trouble(self.top),
            *(checks.truncated(terms.reach(points), names) or warnings.unsettled(self._unsettled(rows, points))),
            *checks.unreached(self._dropped(), names),
            *warnings.prior_edge(
                self.top, bounded.tolist(), set(study.prior.names) - set(study.simulated.names), spare
            ),
            *self._failures(z),
            *warnings.uninformed(self.top, terms.error is not None),
            *about_the_folder(self.fitter.experiment),
        ]
        p_value = 1 - (1 - min(one.p_value for one in fits)) ** len(fits)  # Of the worst among so many.
        parts = (
            Misspecification(p_value, bool(odd), 0, "course", np.empty(0)),
            Predictive([], "emulator", terms.examples.near.sum()),
        )
        assessment = Assessment(
            terms.groups.prior.names,
            calibrated,
            *parts,
            self._learning(terms),
            self._own_errors(declared),
            cautions,
            error,
        )
        return Checked(assessment, list(fits), list(bands))

    def _against(
        self, g: int, rows: Array, points: Array, z: Array, rng: np.random.Generator
    ) -> tuple[checks.GroupFit, list[Band]]:
        """One group's data against the model's own, at these draws."""
        erring, bound = self.found.erring, self.found.erring.bounds[g]
        head, groups, sheet = erring.terms.emulated, erring.terms.groups, bound.sheet
        inputs = (cohort := head.cohort(g)).inputs(points, groups.features[g])
        lenders = nearest(inputs, cohort.recipe.z, min(LENDERS, len(cohort.rows) // 2))
        x = draw(cohort.fit, inputs, Loan.of(lenders, rng.uniform(size=len(inputs)), rng))
        prior, values = erring.discrepancy(bound).prior, groups.prior.named(groups.prior.from_normal(z))
        errors, drawn, bands = prior.without_outliers(self.found.errors(bound, rows)), [], []
        fitted, added = np.zeros((len(z), *sheet.values.shape)), np.zeros(len(sheet.channels))
        for k, c in enumerate(sheet.channels):
            seen, noise = sheet.layout.mask[:, k], groups.noise[c] if head.is_declared else Noise()
            own = cohort.at(sheet.places[seen, k])
            between = np.arange(np.ceil(own[0]), np.floor(own[-1]) + 1)
            places = np.r_[own, between][order := np.argsort(np.r_[own, between], kind="stable")]
            times = np.interp(places, np.arange(len(cohort.columns)), groups.times[cohort.columns])
            before = between_columns(x, places)
            if not head.is_declared:
                columns = cohort.columns[groups.channel[cohort.columns] == c]
                before = Support.of(head.examples.data[np.ix_(cohort.rows, columns)])(before)
            data = prior.scales[k].seen(noise, before, onward(errors, k, times, rng), values, rng)[:, np.argsort(order)]
            drawn.append(data[:, : len(own)])
            shown = np.unique(times[np.argsort(order)], return_index=True)
            bands.append(Band.of(shown[0], data[:, shown[1]]))
            scale, sd = noise.settings(values)
            fitted[:, seen, k] = scale * before[:, np.argsort(order)[: len(own)]]
            added[k] = np.median(sd) if noise.family == "normal" else 0
        panel, censoring = sheet.values[None], sheet.layout.censoring
        ends = censoring.intervals(panel) if censoring else (panel, panel)
        low, high, sound = *(in_order(end, sheet.layout)[0] for end in ends), self.found.outlying[g] <= OUTLIER
        sound = sound | (sound.mean() < 0.8)  # So many are no outliers.
        draws = np.c_[z, self.found.joint.top[rows]]
        odd = size.out_of_scale(panel, self._usual(g), fitted[:: _DRAWS // _FEW], added, draws, sheet.layout)
        about = (odd and odd.factor) or 1.0, size.is_forced(draws)
        return checks.GroupFit.of(low[sound], high[sound], np.hstack(drawn)[:, sound], *about), bands

    def _usual(self, g: int) -> Array:
        """The data (runs, rows, channels) of runs with inputs like this group's: from the prior, if enough are."""
        terms, sheet = self.found.erring.terms, self.found.erring.bounds[g].sheet
        series = terms.examples.data[:, sheet.places.round().astype(int)]
        rows = np.flatnonzero(sheet.layout.valid(series))
        rows = rows[self._unaimed[rows]] if self._unaimed[rows].sum() >= _FEW // 3 else rows
        apart = ((terms.examples.features[rows] - terms.groups.features[g]) ** 2).sum(axis=1)
        return series[rows[np.argsort(apart, kind="stable")[:_FEW]]]

    @cached_property
    def _unaimed(self) -> Array:
        rounds = [one.plan.round for one in self.fitter.experiment.rounds if one.plan.target is None]
        return np.isin([record.round for record in self.fitter.records], rounds)

    def _disagreement(self) -> list[Caution]:
        """Along each of the simulator's shared parameters. A drift lets the groups differ."""
        found, terms = self.found, self.found.terms
        prior, (_, z) = terms.groups.prior, found.members(_FEW)
        columns = [i for i in terms.groups.columns if i in found.hierarchy.shared[0] and not prior.discrete[i]]
        if not columns or len(terms.groups) < 2 or (terms.error is not None and found.accounts.any()):
            return []
        steps, nothing = z[:, 0].std(axis=0) * np.eye(len(prior))[columns], np.zeros((len(z), len(terms.shift)))
        middle, sizes = terms(z, nothing).mean(axis=0)[:, None], steps.sum(axis=1)
        up, down = (np.transpose([terms(z + sign * step, nothing).mean(axis=0) for step in steps]) for sign in (1, -1))
        slopes, bends = (up - down) / (2 * sizes), (2 * middle - up - down) / sizes**2
        return checks.heterogeneous(slopes, bends, [prior.names[i] for i in columns], terms.groups.names)

    def _unsettled(self, rows: Array, points: Array) -> float:
        """In the worst group: the sd, over draws, of what an exact likelihood's emulator adds by its doubt."""
        if self.found.terms.error is None:
            return 0.0
        some, worst = slice(None, None, _DRAWS // _FEW), 0.0
        for bound, x in zip(self.found.erring.bounds, points[some].swapaxes(0, 1), strict=True):
            cells = bound.discrepancy.cells
            curves = bound.discrepancy.curves(x)
            errors = self.found.errors(bound, rows[some])
            doubting, sure = (
                log_likelihood(cells, one, errors) for one in (curves, curves._replace(own=0 * curves.own))
            )
            worst = max(worst, float(finite(doubting - sure).std()))
        return worst

    def _dropped(self) -> Array:
        """The step head has no such gaps."""
        terms = self.found.terms
        pairs = zip(self.found.erring.terms.groups.sheets, self.found.erring.bounds, strict=True)
        return np.array([len(sheet.cells) - len(one.sheet.cells) for sheet, one in pairs]) * (not terms.has_steps)

    def _failures(self, z: Array) -> list[Caution]:
        fitter, simulated = self.fitter, self.fitter.experiment.study.simulated
        missing = [own for record, own in fitter.experiment.stored_runs() if record.status in MISSING]
        drawn = np.vstack([fitter.z, *missing])
        own = z[np.arange(len(z)), np.arange(len(z)) % z.shape[1]][:, fitter.groups.columns]
        posterior = Posterior(simulated.frame(simulated.from_normal(own)), own, len(own), True)
        is_missing = np.arange(len(drawn)) >= len(fitter.z)
        examples = self.found.terms.examples
        failed = np.r_[~examples.valid, np.zeros(len(missing), dtype=bool)]
        lost = checks.failing(examples.groups, examples.valid, fitter.groups.names)
        return [
            *(lost or warnings.failures(posterior, drawn, failed, is_missing)),
            *warnings.timeouts(posterior, drawn, is_missing),
        ]

    @cached_property
    def _halves(self) -> list[Terms]:
        """None if the runs are too few. Only the first is tried on held-out runs, unless the fit needs that."""
        terms = self.found.terms
        parts = [terms.examples.take(rows) for rows in np.array_split(np.arange(len(terms.examples.z)), 2)]
        if all((one.near & one.valid).sum() >= 2 * fewest(terms.groups) for one in parts):
            with suppress(Unreached), threadpool_limits(1):
                return [fit(terms.groups, one, judged=one is parts[0]) for one in parts]
        return []

    def _learning(self, terms: Terms) -> LearningCurve:
        fits = [*self._halves[:1], terms]
        return curve_of(
            [one.held_out for one in fits if one.held_out], np.array([one.examples.valid.sum() for one in fits])
        )

    def _own_errors(self, declared: pd.DataFrame) -> dict[str, float]:
        """Of the posterior as declared. A group's own parameters move with its own term, and the others with all."""
        terms, hierarchy, joint = self.found.terms, self.found.hierarchy, self.found.declared.some(2 * _DRAWS)
        z, names = hierarchy.members(joint.top, joint.own), terms.groups.names
        draws = hierarchy.frame(joint.top, joint.own, names)
        columns = [list(self.top.draws), *([column_of(name, g) for name in hierarchy.prior.each] for g in names)]

        def logs(one: Terms) -> Array:
            return one(z, np.zeros((len(z), len(one.shift)))) - one.beside(one.groups.points(z), np.arange(len(names)))

        def moves(change: Array) -> Array:
            pairs = zip(columns, [change.sum(axis=1), *change.T], strict=True)
            return np.concatenate([own_error.shifts(as_numbers(draws[own]), x) for own, x in pairs if own])

        runs, exact = (terms.examples.near & terms.examples.valid).sum() / len(terms.groups.prior), terms.error
        halves = [moves(logs(one) - base) for base in [logs(terms)] for one in self._halves]
        found = own_error.errors(halves, declared.shape[1], runs, exact, self.top.effective_size)
        return dict(zip(chain(*columns), found.tolist(), strict=True))

    def _error(self, declared: pd.DataFrame) -> ModelError | None:
        found, study = self.found, self.fitter.experiment.study
        if found.chances is None:
            return None
        rows, channels = np.flatnonzero(found.accounts == DRIFT), study.observation.channels
        sizes, outliers, errors = dict[str, list[tuple[str, float]]](), list[Outlier](), None
        for group, bound, chances in zip(study.members, found.erring.bounds, found.outlying, strict=True):
            prior = found.erring.discrepancy(bound).prior
            errors = (
                prior.without_outliers(found.errors(bound, rows[:: 1 + len(rows) // _DRAWS])) if len(rows) else None
            )
            for c, scale, own in zip(bound.sheet.channels, prior.scales, errors.size.T, strict=True) if errors else ():
                sizes.setdefault(channels[c], []).append((scale.kind, np.median(own)))
            outliers += self._outliers(group, bound, chances)
        return ModelError(
            probability=found.chances[0],
            drift_probability=found.chances[1],
            drift={
                name: Drift(scale=own[0][0], size=np.median([x for _, x in own]), memory=np.median(errors.memory))  # type: ignore[arg-type]
                for name, own in sizes.items()
                if errors
            },
            lasting_noise=np.median(errors.lasting) if errors else 0.0,
            time_unit=model_error.time_unit(study.observation),
            outlier_count=len(outliers),
            outliers=sorted(outliers, key=lambda one: -one.probability)[: model_error.LISTED],
            as_declared=parameter_summary(declared),
            as_declared_cut_off=False,
            log_evidence=found.evidence and found.evidence[0],
        )

    def _outliers(self, group: str, bound: Bound, chances: Array) -> list[Outlier]:
        observation, sheet = self.fitter.experiment.study.observation, bound.sheet
        channels, rows = np.nonzero(sheet.layout.mask.T)
        return [
            Outlier(
                group=group,
                channel=observation.channels[sheet.channels[channels[cell]]],
                time=(time := sheet.layout.times[rows[cell]]),
                date=date_of(time, observation.clock),
                row=warnings.stamp(observation, time),
                value=sheet.values[rows[cell], channels[cell]],
                probability=chances[cell],
            )
            for cell in np.flatnonzero(chances > OUTLIER)
        ]
