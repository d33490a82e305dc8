"""From a seed to a simulator, its prior, an observation and the exact posterior."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from scipy import stats
from suite.models import Model
from suite.scoring import exact_draws

from sre_core import Prior
from sre_core.arrays import Array
from zoo import parts
from zoo.parts import CONSTANTS, RANGES, Dynamics, Forcing, Hidden, Memory, Shocks, Size, Values
from zoo.walking import Design, walk

_WIDE = {"gain": (-1.0, 2.0), "second": (-1.2, 1.2), "third": (-1.0, 1.0), "coupling": (-1.0, 1.0), "level": (-2, 2)}
_SHRINKING, _TAME = 3, 12
_EVALUATIONS = 15
"""The reference may take so many batches of points."""
_UNUSED = np.random.default_rng(0)


@dataclass(frozen=True)
class Simulator:
    design: Design
    fixed: tuple[float, ...]
    names: tuple[str, ...]

    def run(self, rng: np.random.Generator, *theta: float) -> Array:
        x = np.empty((len(self.design.rough), self.design.channels))
        walk(self.design, self._constants(*theta)[0], x, True, rng)
        return x

    def likelihood(self, series: Array, *columns: Array) -> Array:
        x = np.ascontiguousarray(series.reshape(len(series), -1))
        return np.array([walk(self.design, k, x, False, _UNUSED) for k in self._constants(*columns)])

    def _constants(self, *columns: Any) -> Array:
        found = np.repeat(np.array([self.fixed], dtype=CONSTANTS), np.size(columns[0]))
        for name, column in zip(self.names, columns, strict=True):
            found[name] = column
        return found


@dataclass(frozen=True)
class Animal:
    model: Model
    observed: Array
    """(1, T, C), with NaN in any gaps."""
    exact: Array
    kind: str


def animal(seed: int) -> Animal:
    """The seed's first draw whose runs are finite, whose reference converges, and whose data say something."""
    for attempt in count():
        rng = np.random.default_rng([seed, attempt])
        design, is_wide = _design(rng), rng.random() < 0.3
        model = _model(design, is_wide, rng)
        thetas = model.prior.from_normal(rng.standard_normal((40, len(model.prior))))
        runs = np.array([model.run(rng, *theta) for theta in thetas])
        tame = [i for i, run in enumerate(runs) if max(abs(parts.felt(design.values, x)) for x in run.flat) < _TAME]
        if not np.isfinite(runs).all() or not tame:
            continue
        model, observed = Model(model.prior, thetas[tame[0]], model.run, model.likelihood), runs[tame[:1]]
        if has_gaps := _allows_gaps(design) and rng.random() < 0.5:
            observed[:, 1:-1][rng.random(observed[:, 1:-1].shape) < 0.2] = np.nan
        try:
            exact = exact_draws(model, observed, _EVALUATIONS)
        except (RuntimeError, StopIteration, ValueError):
            continue
        if (thetas.std(axis=0) / exact.std(axis=0)).max() >= _SHRINKING:
            return Animal(model, observed, exact, _kind(design) + " wide" * is_wide + " gaps" * has_gaps)
    raise AssertionError


def _design(rng: np.random.Generator) -> Design:
    def pick(options: Any, *odds: float) -> int:
        return int(rng.choice(list(options), p=np.divide(odds, sum(odds)) if odds else None))

    hidden, dynamics = pick(Hidden, 10, 3, 2, 1, 3), pick(Dynamics, 2, 3, 1, 1, 1)
    values = pick(Values, 4, 3, 1, 2, 2, 1, 1, 1)
    shocks, size, persistent = pick(Shocks, 3, 1, 1, 1), pick(Size, 4, 1, 1), rng.random() < 0.25
    if hidden == Hidden.LINEAR:  # Kalman's filter is then exact.
        values, shocks = pick([Values.REAL, Values.POSITIVE, Values.SHARES]), int(Shocks.NORMAL)
    if values in (Values.FEW, Values.MANY) or (values >= Values.ZEROS and shocks == Shocks.HEAVY):
        shocks = int(Shocks.NORMAL)
    on_grid, channels = hidden in (Hidden.LEVEL, Hidden.VOLATILITY), pick([1, 2, 3], 6, 2, 1)
    length = round(np.exp(rng.uniform(np.log(30), np.log(300 / channels if on_grid else 1000))))
    lags = np.unique(np.exp(rng.uniform(-0.7, np.log(min(30, length / 3)), pick([1, 2, 3]))).round().clip(1))
    return Design(
        dynamics=dynamics,
        other=pick(list(Dynamics)[1:]) if dynamics != Dynamics.NONE and rng.random() < 0.15 else dynamics,
        memory=pick(Memory, 5, 2, 1, 1, 1),
        lags=rng.permutation(lags.astype(int)),
        smooth=bool(dynamics != Dynamics.NONE and rng.random() < 0.25),
        forcing=pick(Forcing, 3, 1, 2, 1, 2),
        rough=rng.gamma(0.5, 1.4, length) - 0.7,
        shocks=shocks,
        size=size,
        persistent=bool(persistent),
        hidden=hidden,
        states=pick([2, 3, 4]) if hidden == Hidden.REGIMES else pick([1, 2, 3, 4]),
        within=pick([Dynamics.NONE, Dynamics.SATURATING, Dynamics.HUMPED], 2, 1, 1),
        values=values,
        channels=channels,
    )


def _model(design: Design, is_wide: bool, rng: np.random.Generator) -> Model:
    """Two to eight of the constants that matter are its parameters."""
    fixed = {name: rng.uniform(*ends) for name, ends in RANGES.items()}
    matter = list(rng.permutation(_mattering(design, fixed)))
    matter.sort(key=lambda name: name != "form" and not (is_wide and name == "gain"))
    names = tuple(map(str, matter[: rng.integers(2, 9)]))

    def marginal(name: str) -> Any:
        low, high = _WIDE.get(name, RANGES[name]) if is_wide else RANGES[name]
        if name in ("noise", "wander", "push"):
            return stats.lognorm(0.9 if is_wide else 0.5, scale=np.sqrt(low * high))
        return stats.uniform(low, high - low)

    simulator = Simulator(design, tuple(fixed.values()), names)
    return Model(Prior({name: marginal(name) for name in names}), np.empty(0), simulator.run, simulator.likelihood)


def _mattering(design: Design, fixed: dict[str, float]) -> list[str]:
    """The constants that change the likelihood of a run."""
    simulator = Simulator(design, tuple(fixed.values()), ("level",))
    series = simulator.run(np.random.default_rng(0), fixed["level"])
    with np.errstate(all="ignore"):
        return [
            name
            for name, ends in RANGES.items()
            if np.ptp(Simulator(design, simulator.fixed, (name,)).likelihood(series, np.array(ends))) != 0
        ]


def _allows_gaps(design: Design) -> bool:
    """Whether nothing depends on the values that a gap hides."""
    is_fed = not design.smooth and (design.dynamics != Dynamics.NONE or design.channels > 1)
    return not (is_fed or design.persistent or design.size == Size.PAST)


def _kind(d: Design) -> str:
    memory = f"lags {d.lags.tolist()}" if d.memory == Memory.LAGS else Memory(d.memory).name
    words = [
        f"{len(d.rough)}x{d.channels} {Values(d.values).name}",
        "smooth" * d.smooth,
        f"{Dynamics(d.dynamics).name} {memory}" * (d.dynamics != Dynamics.NONE),
        f"or {Dynamics(d.other).name}" * (d.other != d.dynamics),
        Forcing(d.forcing).name * (d.forcing != Forcing.NONE),
        Shocks(d.shocks).name * (d.shocks != Shocks.NORMAL),
        f"size by {Size(d.size).name}" * (d.size != Size.FIXED),
        "persistent" * d.persistent,
        f"hidden {Hidden(d.hidden).name} {d.states}" * (d.hidden != Hidden.NONE),
    ]
    return " ".join(filter(None, words)).lower()
