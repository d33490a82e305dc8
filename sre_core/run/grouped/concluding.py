"""From a folder's runs to the result of a study with groups."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sre_core.arrays import Array
from sre_core.estimators.grouped.allowing import Allowed, infer
from sre_core.estimators.grouped.evidence import log_evidence
from sre_core.predictions.groups import GroupAnswers
from sre_core.report import diagnostics, groups, page
from sre_core.report.charts import Figure
from sre_core.run.concluding.drivers import Drivers
from sre_core.run.concluding.predicting import answer
from sre_core.run.concluding.summary import Concluded
from sre_core.run.grouped.assessing import Assessor, Checked
from sre_core.run.grouped.fitting import Fitter
from sre_core.run.grouped.grid import Grid
from sre_core.run.grouped.members import GroupQuestions, Members, drawn
from sre_core.run.planning import scenarios
from sre_core.run.stages import Stages
from sre_core.sampling.posterior import Posterior
from sre_core.store.results import earlier_forecasts
from sre_core.store.summary import Caution, GroupsSummary, Summary

_DRAWS, _LEAST_DRAWS = 8000, 200
"""Of the answers: in all, and for each group."""
_PRIOR_DRAWS = 20_000


def posterior_of(fitter: Fitter, stages: Stages | None = None) -> Allowed:
    study, timed = fitter.experiment.study, stages.timed if stages else lambda name, label, work: work()
    terms = timed("fit", "all rounds", partial(fitter.focused, final=True))
    with threadpool_limits(1):
        return timed("sample", "", partial(infer, terms, study.hierarchy, study.inference.model_error, fitter.rng(6)))


class Judged(NamedTuple):
    fitter: Fitter
    found: Allowed
    draws: pd.DataFrame
    declared: pd.DataFrame
    top: Posterior
    checked: Checked


def judged(stages: Stages) -> Judged:
    """The posterior from all the runs, and its checks."""
    experiment, study = stages.experiment, stages.experiment.study

    def work() -> Judged:
        found, names = posterior_of(fitter := Fitter(experiment, Grid.of(study)), stages), list(study.members)
        hierarchy, joint, order = found.hierarchy, found.joint, fitter.rng(8).permutation(len(found.accounts))
        draws, declared = (hierarchy.frame(one.top[order], one.own[order], names) for one in (joint, found.declared))
        shared = [study.prior.names[i] for i in hierarchy.top]
        top = Posterior(draws[shared], joint.top[order], joint.effective_size, joint.settled, np.argsort(order))
        with threadpool_limits(1):
            checked = stages.timed("check", "", partial(Assessor(fitter, found, top), declared))
        return Judged(fitter, found, draws, declared, top, checked)

    return stages.once("sample", work)


def conclude(stages: Stages, retry_failed: bool) -> Summary:
    experiment, study = stages.experiment, stages.experiment.study
    (fitter, found, draws, declared, top, checked), names = judged(stages), list(study.members)

    def at(numbers: Array) -> tuple[Array, Array | None]:
        z, own = drawn(found, numbers)
        return z[:, fitter.groups.columns], np.array(names, dtype=object)[own] if study.names_groups else None

    with stages.simulating():
        stages.start(scenarios.rounds(experiment, at), retry_failed)
    with threadpool_limits(1):
        evidence, error = log_evidence(found, fitter.rng(9))
    predict = partial(_answers, fitter, found)
    answers, cautions = stages.timed("predict", "", predict) if study.questions_digest else (GroupAnswers({}), [])
    misfits = {name: fit.misfit for name, fit in zip(names, checked.fits, strict=True)}
    about = GroupsSummary(
        each=list(study.prior.each),
        population=[name for name in study.hierarchy.population if name in top.draws],
        misfit=misfits,
        worst=max(misfits, key=misfits.__getitem__),
        data=study.observation.labelled_digest,
        log_evidence=evidence,
        evidence_error=error,
        is_exact=found.evidence is not None,
    )
    g = list(study.members.values()).index(study.member())  # The longest series stands for them all.
    asked = GroupQuestions(experiment, member := Members(fitter).of(g), found, g, _DRAWS)
    drivers = Drivers(member, member.features[names[g]])
    shares = drivers.table(asked.inference.posterior.draws, answers.parts.get(names[g]))

    def figures() -> list[Figure]:
        ahead = page.of_answers(study.observation, answers.files.get)
        return [
            *_figures(fitter, found, top, checked),
            *ahead,
            *page.of_drivers(member.study, drivers.courses(), shares),
        ]

    result = Concluded(
        top,
        draws,
        declared if found.chances else None,
        replace(checked.assessment, warnings=[*checked.assessment.warnings, *cautions]),
        answers,
        figures,
        groups=about,
        sensitivity=shares,
    )
    return stages.report(result)


def _answers(fitter: Fitter, found: Allowed) -> tuple[GroupAnswers, list[Caution]]:
    """One warning of each kind stands for the others."""
    experiment, members, head = fitter.experiment, Members(fitter), found.terms.emulated
    earlier = earlier_forecasts(experiment.folder.path, experiment.study.observation.digest)
    parts, told, draws = {}, dict[str, list[tuple[str, str]]](), max(_LEAST_DRAWS, _DRAWS // len(fitter.groups))
    for g, name in enumerate(fitter.groups.names):
        member = members.of(g, is_alone=bool((head.examples.groups[head.cohort(g).rows] == g).all()))
        own = {made: one[one["group"] == name].drop(columns="group") for made, one in earlier.items() if "group" in one}
        parts[name], cautions = answer(GroupQuestions(experiment, member, found, g, draws), own)
        for caution in cautions:
            told.setdefault(caution.code, []).append((name, caution.message))
    said = (
        f"For the group {own[0][0]!r}{f' and {len(own) - 1} more' * (len(own) > 1)}: {own[0][1]}"
        for own in told.values()
    )
    return GroupAnswers(parts), list(map(Caution, told, said))


def _figures(fitter: Fitter, found: Allowed, top: Posterior, checked: Checked) -> Iterator[Figure]:
    study, hierarchy, joint, assessment = fitter.experiment.study, found.hierarchy, found.joint, checked.assessment
    rng, prior, members = fitter.rng(10), hierarchy.member, study.observation.members
    sheets = [bound.sheet for bound in found.erring.bounds]
    yield groups.fit(study.observation, sheets, checked.bands, [one.misfit for one in checked.fits], found.outlying)
    if len(hierarchy.own):
        new = hierarchy.drawn(joint.top, rng.standard_normal((len(joint.top), 1, len(hierarchy.own))), rng)
        yield groups.forest(prior, hierarchy.own, np.concatenate([new, joint.own], axis=1), list(members))
    if len(hierarchy.top):
        yield from page.of_posterior(top, study.prior.sample(_PRIOR_DRAWS, 0)[:, hierarchy.top])
    yield from page.of_trials(prior.names, prior, assessment.calibration)
    yield diagnostics.learning(assessment.learning.runs, assessment.learning.scores, assessment.learning.errors)
