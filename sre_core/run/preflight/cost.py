"""How long a study's own work will take, beside the simulator's."""

from sre_core.study.study import Study

_SECONDS = 25.0
"""Of the processor, for the zoo's typical study: 200 runs in 4 rounds, of 4 parameters and 100 values."""
_EXACT = 0.3
"""Declared noise on a simulator with none of its own needs one head alone."""


def fitting_seconds(study: Study, is_random: bool) -> float:
    """For fits, draws, checks and the report. The powers were read off the benchmarks, and it may be off threefold."""
    values = sum(one.observation.layout.mask.sum() for one in study.members.values())
    series, fits = len(study.observation.groups), (len(study.schedule()) * (3 if study.inference.precision else 1) + 3)
    sizes = (study.inference.budget / 200) ** 0.5 * (values / 100) ** 0.45 * (len(study.prior) / 4) ** 0.6 * series**0.3
    return float(_SECONDS * fits / 7 * sizes * (_EXACT if study.is_declared and not is_random else 1))
