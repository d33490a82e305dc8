"""How far into the future the simulator's runs go, and so how much of a forecast they can give."""

from bisect import bisect_left
from collections.abc import Sequence

from sre_core.measurement.aggregating import Track
from sre_core.measurement.channels import PerChannel
from sre_core.series.horizon import Horizon, spoken
from sre_core.series.labelled import EndedEarly, Misfit, Series
from sre_core.store.summary import Caution
from sre_core.study.study import Study


def shows_the_end(study: Study, series: Series) -> bool:
    """Whether one run tells where all end. One that stops by itself does not, and nor does a record of events."""
    return study.inference.ended_early is None and not _is_events(series)


def require(study: Study, outputs: Sequence[Series]) -> None:
    """Raise `Misfit` if [forecast] or [validation] asks for more than the longest of these runs gives."""
    asked = (
        (study.spec.forecast and study.horizon, "[forecast]", "end the forecast sooner"),
        (Horizon.held_out(study.observation), "[validation]", "set `end` under [observed]"),
    )
    for horizon, asker, remedy in asked:
        if horizon and not _covers(study, horizon, longest := _longest(outputs)):
            stops = ' If runs may stop by themselves, set ended_early = "hold" or "zero" under [inference].'
            raise Misfit(
                f"{_short(horizon, longest, asker)}. Simulate for longer, or {remedy}."
                + stops * (study.inference.ended_early is None)
            )


def usable(study: Study, outputs: Sequence[Series]) -> tuple[Horizon | None, list[Caution]]:
    """As much of the study's horizon as the longest of these runs covers, with a warning if that is not all."""
    if (horizon := study.horizon) is None:
        is_missed = study.spec.forecast and not (
            study.whole and any(one.horizon for one in study.whole.members.values())
        )
        return None, [Caution("horizon", f"There is no forecast: {passed(study)}")] if is_missed else []
    longest = _longest(outputs)
    steps = bisect_left(range(1, horizon.steps + 1), True, key=lambda n: not _covers(study, horizon.first(n), longest))
    if steps == horizon.steps:
        return horizon, []
    asker = "[forecast]" if study.spec.forecast else f"the blank end of {study.observation.source}"
    outcome = "the forecast stops early" if steps else "there is no forecast"
    message = f"The simulator {_short(horizon, longest, asker)}, so {outcome}. For more, simulate for longer."
    return horizon.first(steps) if steps else None, [Caution("horizon", message)]


def passed(study: Study) -> str:
    """For a [forecast] that has no time to give."""
    assert study.spec.forecast
    observation = study.observation
    return (
        f"[forecast] until = {study.spec.forecast.until} is not a whole step past the data, which end at "
        f"{spoken(observation.times[-1], observation.clock)}. Make it later, or use `steps`."
    )


def _longest(outputs: Sequence[Series]) -> Series:
    return max(outputs, key=lambda series: series.times[-1])


def _is_events(series: Series) -> bool:
    return not Track.of(series.times, series.times).step


def _end(horizon: Horizon, series: Series) -> float:
    return series.times[-1] if horizon.observation.time_name else len(series.times) - 1


def _short(horizon: Horizon, series: Series, asker: str) -> str:
    end, wanted, clock = _end(horizon, series), horizon.times[-1], horizon.observation.clock
    what = "the period from " * bool(end >= wanted) + spoken(wanted, clock)
    return f"stops at {spoken(end, clock)}, but {asker} asks for {what}"


def _covers(study: Study, horizon: Horizon, series: Series) -> bool:
    """`ended_early` must not stand in for a future that no run has: a held value would pass for a sure forecast."""
    measurement, end = study.measurement_of(horizon.extended()), _end(horizon, series)
    events = _is_events(series)
    try:
        measurement.latent(series, study.inference.ended_early if events else None)
    except EndedEarly:
        return False
    if events:  # The last of them falls a little short of the simulator's end.
        return end > horizon.times[-2]
    return isinstance(measurement, PerChannel) or end >= horizon.times[-1] - 1e-3 * (
        horizon.times[-1] - horizon.times[-2]
    )
