"""Numbers that the user derives from a whole run, given the data.

One that the data and the parameters determine, such as the total so far, must come back exactly. So the user's function
is also applied to a stand-in: one fixed run, with the data written over it. If that gives every run's own value from
that run's data, it gives the observation's too. If not, it is still a good anchor for the regression.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.predictions.conditional import Conditional
from sre_core.predictions.events import Event, is_event
from sre_core.predictions.past import Known
from sre_core.predictions.paths import Paths
from sre_core.predictions.predictor import Predictor, is_beyond
from sre_core.predictions.scoring import coverage_of_draws
from sre_core.predictions.situation import FEWEST, Situation
from sre_core.series.labelled import Series
from sre_core.series.tables.table import matching
from sre_core.store.summary import Coverage

Derive: TypeAlias = Callable[[Series, dict[str, Any]], Mapping[str, float]]
"""Gives nothing for a run on which the user's function fails."""

_NEAR = 50


@dataclass(frozen=True)
class Quantity:
    draws: Array
    """(series, draws); NaN if too few runs have a value."""
    undefined: float
    """The share of the runs nearest the posterior that have none."""
    record: Coverage | None = None
    """On the held-out runs most like the data; None if the data determine it."""
    beyond: bool = False


def table(derive: Derive, outputs: Iterable[Series | None], params: Iterable[dict[str, Any]]) -> dict[str, Array]:
    """A column for each quantity, with NaN where it has no finite value."""
    rows = [derive(output, own) if output else {} for output, own in zip(outputs, params, strict=True)]
    columns = {name: np.array([row.get(name, np.nan) for row in rows]) for name in {k: 0 for row in rows for k in row}}
    return {name: np.where(np.isfinite(column), column, np.nan) for name, column in columns.items()}


def of_paths(paths: Paths, derive: Derive) -> dict[str, Quantity]:
    situation, tested, found = paths.situation, paths.tested, {}
    own, series = (
        [situation.prior.as_dict(theta) for theta in situation.runs.theta[tested]],
        len(situation.observation.values),
    )
    drawn = [situation.prior.as_dict(theta) for theta in situation.prior.from_normal(situation.z)] * series
    truths = table(derive, [situation.outputs[i] for i in tested], own)
    trial, beyond = (
        table(derive, paths.series(paths.trial), own * len(paths.trial)),
        is_beyond(situation.known(None), situation.asked(None)),
    )
    for name, draws in table(derive, paths.series(paths.values), drawn).items():
        truth = truths.get(name, np.full(len(tested), np.nan))
        tried = trial.get(name, np.full(len(tested), np.nan)).reshape(-1, len(tested))
        judged = np.isfinite(truth) & np.isfinite(tried).any(axis=0)
        tried, truth, record = tried[:, judged, None], truth[judged, None], None
        if not judged.any():
            draws = np.full(draws.shape, np.nan)
        elif not (np.ptp(truth) and np.allclose(tried, truth, 1e-9, 0)):
            record = coverage_of_draws(tried, truth)
        found[name] = Quantity(
            draws.reshape(series, -1), float(np.isnan(draws).mean()), record, beyond and bool(record)
        )
    return found


def regressed(
    situation: Situation, derive: Derive, exact: Mapping[int, str], rng: np.random.Generator
) -> dict[str, Quantity]:
    """`exact` names the simulated channel that each observed one is a plain reading of, where there is one."""
    prior, layout, runs, count = situation.prior, situation.observation.layout, situation.runs, len(situation.z)
    data, own = layout.fill(situation.observation.values), [prior.as_dict(theta) for theta in runs.theta]
    drawn, series = [prior.as_dict(theta) for theta in prior.from_normal(situation.z)], layout.fill(runs.series)
    nearest = situation.nearest()[:_NEAR]
    template = situation.outputs[max(nearest[:5], key=lambda i: situation.outputs[i].times[-1])]
    stand_ins = [_overwritten(template, one, situation, exact) for one in np.r_[series, data]]
    outputs = [*stand_ins[: len(runs)], *(one for one in stand_ins[len(runs) :] for _ in drawn)]
    guesses, found = table(derive, outputs, own + drawn * len(data)), {}
    cells = np.r_[series, np.repeat(data, count, axis=0)][:, layout.mask] if 2 * layout.mask.sum() < len(runs) else None
    # Each draw follows one run's ranks, so that quantities which go together in the runs do so in the draws.
    leaders = rng.integers(len(runs), size=len(data) * count)
    for name, values in table(derive, situation.outputs, own).items():
        defined, draws = np.isfinite(values), np.full((len(data), count), np.nan)
        found[name] = Quantity(draws, float(1 - defined[nearest].mean()))
        if defined.sum() >= FEWEST:
            anchors = [guesses.get(name, np.full(len(outputs), np.nan)), *_linear(cells, values)]
            anchors = [np.nan_to_num(anchor, nan=np.nanmedian(values)) for anchor in anchors]
            given = conditioned(situation, values, np.transpose(anchors), leaders, rng)
            found[name] = replace(given, undefined=found[name].undefined)
    return found


def conditioned(
    situation: Situation, values: Array, anchors: Array, leaders: Array, rng: np.random.Generator
) -> Quantity:
    """`anchors` has a row for each run, and then for each of `situation.asked`."""
    defined, n, shape = np.isfinite(values), len(values), (-1, len(situation.z))
    guess = np.arcsinh((anchors[:, 0] - np.median(anchors[:n, 0])) / spread(anchors[:n, 0]))
    known, asked = (
        Known(np.c_[one.main, guess[rows]], one.extra, np.c_[one.anchors, anchors[rows]])
        for one, rows in ((situation.known(None), slice(n)), (situation.asked(None), slice(n, None)))
    )
    known, values = known.take(defined), values[defined, None]
    equal: Any = np.isclose(known.anchors, values, rtol=1e-9, atol=1e-9 * np.median(np.abs(values))).all(axis=0)
    # A value that every run shares may only be one that none of them was extreme enough to change.
    if equal.any() and (np.ptp(values) or equal[-anchors.shape[1]]):
        best = len(equal) - anchors.shape[1] if equal[-anchors.shape[1]] else equal.argmax()
        exactly = asked.anchors[:, best].reshape(shape)
        return Quantity(exactly if (values % 1).any() else exactly.round(), 0)
    chances = rng.uniform(size=n)
    if is_event(values):
        event = Event.of(known, values[:, 0])
        chances[defined] = event.ranks(rng)
        draws, record = event.draw(asked, chances[leaders]), event.record(asked)
    else:
        predictor = Predictor((Conditional.of(known, values),)).tuned([asked])
        chances[defined] = predictor.ranks()
        (draws,), trial = predictor.draw([asked], chances[leaders], rng), predictor.trial([asked], rng)
        record = coverage_of_draws(trial.draws[0], values[trial.rows])
    return Quantity(draws.reshape(shape), 0, record, is_beyond(known, asked))


def _overwritten(run: Series, data: Array, situation: Situation, exact: Mapping[int, str]) -> Series:
    observation, values = situation.observation, run.values.copy()
    times = run.times if observation.time_name else np.arange(len(run.times))
    slack = observation.slack
    rows = np.searchsorted(times, observation.times - slack).clip(max=len(times) - 1)
    for c, source in exact.items():
        seen = observation.layout.mask[:, c] & (np.abs(times[rows] - observation.times) <= slack)
        values[rows[seen], matching(source, run.channels)[0]] = data[seen, c]
    return replace(run, values=values)


def _linear(cells: Array | None, values: Array) -> list[Array]:
    """The quantity as an exact linear function of the data, if it is one: a total of weekly totals, say."""
    defined = np.flatnonzero(np.isfinite(values))
    if cells is None or len(defined) <= 2 * cells.shape[1]:
        return []
    design = np.c_[np.ones(len(cells)), cells / spread(cells[defined])]
    fitted = design @ np.linalg.lstsq(design[defined], values[defined])[0]
    return [fitted] if np.abs(fitted[defined] - values[defined]).max() < 1e-9 * np.ptp(values[defined]) else []
