"""The groups' inputs as a few numbers, in which the simulator is taken to be smooth."""

from collections.abc import Sequence

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.regression.ridge import principal
from sre_core.series.inputs import Given

_MOST, _SHAPES = 6, 3
"""Numbers in all, and for an input that varies over time."""
_POINTS = 200
"""Times at which such an input is compared between groups."""
_GOLDEN = (5**0.5 - 1) / 2


def features(groups: Sequence[Given]) -> Array:
    """(groups, ·), standardised. A simulator may look up more by the label, so like groups get a number each."""
    times = np.linspace(min(one.times[0] for one in groups), max(one.times[-1] for one in groups), _POINTS)
    parts = [np.empty((len(groups), 0))]
    for name, value in groups[0].values.items():
        if np.ndim(value):
            paths = _numbers(np.array([_at(one, name, times) for one in groups])).reshape(len(groups), -1)
            parts.append(_leading(paths, _SHAPES))
        else:
            parts.append(_numbers(np.array([one.values[name] for one in groups])))
    found = _standard(np.hstack(parts))
    found = _standard(_leading(found, _MOST)) if found.shape[1] > _MOST else found
    is_alike = len({row.tobytes() for row in found.round(9) + 0.0}) < len(groups)
    return _standard(np.c_[found, np.arange(len(groups)) * _GOLDEN % 1]) if is_alike else found


def forcing(groups: Sequence[Given], times: Array) -> Array:
    """(groups, times, ·): the numeric inputs that vary, as they stand at these times."""
    names = [name for name, value in groups[0].values.items() if np.ndim(value) and value.dtype.kind != "U"]
    found = np.array([[_at(one, name, times) for name in names] for one in groups], dtype=float)
    return found.reshape(len(groups), len(names), len(times)).mT


def sizes(groups: Sequence[Given]) -> Array:
    """(groups, ·): the inputs that are one positive number, which differs between them."""
    columns = (np.array([one.values[name] for one in groups]) for name, x in groups[0].values.items() if not np.ndim(x))
    found = [x for x in columns if x.dtype.kind != "U" and 0 < x.min() < x.max()]
    return np.reshape(found, (-1, len(groups))).T + 0.0


def _at(one: Given, name: str, times: Array) -> Array:
    """Each value holds until the next."""
    return one.values[name][(np.searchsorted(one.times, times, "right") - 1).clip(0)]


def _numbers(values: Array) -> Array:
    """With a last axis: a size as its logarithm, and a word as a mark for each word but one."""
    if values.dtype.kind == "U":
        return (values[..., None] == np.unique(values)[1:]).astype(float)
    return (np.log(values.astype(float)) if values.min() > 0 else values.astype(float))[..., None]


def _leading(values: Array, count: int) -> Array:
    components = principal(values, None, count)[0]
    return components[:, components.std(axis=0) > 1e-9 * np.abs(values).max(initial=0)]


def _standard(values: Array) -> Array:
    values = values[:, np.ptp(values, axis=0) > 0]
    return (values - values.mean(axis=0)) / spread(values) if values.size else values
