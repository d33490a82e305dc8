"""Refusing states, a forecast, quantities or scenarios that cannot be given, as early as it can be known."""

import difflib
from collections.abc import Sequence

from sre_core.errors import InputError
from sre_core.run.preflight import run_length
from sre_core.run.preflight.meaning import outputs_by_member
from sre_core.series.labelled import Misfit
from sre_core.series.tables.table import matching
from sre_core.store.simulations import Record
from sre_core.study.study import Study

_TRIED = 20
"""A function that fails on so many runs, and on no fewer, is taken to be broken."""


def as_written(study: Study) -> None:
    for one in study.members.values():
        if one.horizon and study.spec.forecast:
            one.measurement_of(one.horizon.extended())
    _ = study.quantities
    for scenario, changes in study.scenarios.items():
        if study.program is None:
            raise InputError(f"{study.source}: [scenarios] need new runs, and so a [simulator].")
        own = [name for name in changes if name in (*study.simulated.entries, *study.program.inputs)]
        if unused := study.program.unused(own):
            raise InputError(
                f"{study.source}: [scenarios] {scenario} sets `{unused[0]}`, which the command never gets, so it would "
                f"change nothing. Pass it as {{{unused[0]}}}."
            )


def still_ahead(study: Study) -> None:
    """`monitor` only warns of this, since its data are meant to catch up."""
    if study.spec.forecast and not any(one.horizon for one in study.members.values()):
        raise InputError(f"{study.source}: {run_length.passed(study)}")


def far_enough(study: Study, records: Sequence[Record]) -> None:
    """Given runs that succeeded."""
    try:
        for one, outputs in outputs_by_member(study, records):
            run_length.require(one, outputs)
    except Misfit as misfit:
        raise InputError(
            f"{study.source}: the longest of {len(records)} runs {misfit} Longer runs need a new folder, or "
            "--accept-changes and a larger budget."
        ) from None


def derivable(study: Study, records: Sequence[Record]) -> None:
    """Given runs that succeeded. The measurement's parameters are taken at the centre of their prior."""
    channels = list(dict.fromkeys(name for r in records[:_TRIED] if r.series for name in r.series.channels))
    for name in study.spec.states.channels if study.spec.states and channels else ():
        if not matching(name, channels):
            close = difflib.get_close_matches(name, channels, 1)
            remedy = f"Did you mean {close[0]!r}?" if close else "Name one of them, or have the simulator return it."
            raise InputError(f"{study.source}: [states] names {name!r}, but the runs have only {channels}. {remedy}")
    if study.quantities is None or not records:
        return
    tried = [(r.series, study.centre | study.params(r.theta, r.group)) for r in records[:_TRIED] if r.series]
    try:
        if not any(study.quantities(*one) for one in tried):
            study.quantities.required(*tried[0])
    except InputError as error:
        raise InputError(f"{study.source}: {error} Correcting that costs no run.") from None
