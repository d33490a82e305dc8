"""What `sre check` says of the observation, as it was read."""

import numpy as np

from sre_core.series.observation import Observation
from sre_flows.commands.display import line, table


def show_observation(observation: Observation) -> None:
    line(f"Observed: {observation.source}", "bold")
    first, last = (observation.when(time) for time in observation.times[[0, -1]])
    line(
        f"{len(observation.values)} series at {len(observation.times)} times, "
        f"from {first} to {last} ({observation.axis()})"
    )
    columns = (values[np.isfinite(values)] for values in observation.values.transpose(2, 0, 1))
    rows = (
        [
            name,
            len(v),
            observation.values[:, :, 0].size - len(v),
            *(f"{x:.8g}" for x in (v[0], v[-1], v.min(), v.mean(), v.max())),
        ]
        for name, v in zip(observation.channels, columns, strict=True)
    )
    table(["channel", "values", "gaps", "first", "last", "min", "mean", "max"], rows)
    if observation.censoring:
        count = np.less(*observation.censoring.intervals(observation.values)).sum()
        line(f'{count} values are bounds, such as "<5". Simulated values are censored in the same way.')
    if observation.dropped:
        line(
            f"{observation.dropped} values were dropped, because `missing` lists them. "
            'A bound such as "<5" is used if you leave it off that list.'
        )
