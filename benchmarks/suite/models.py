"""The models. Each has a simulator for one θ, and a log likelihood for many, up to a constant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.linalg import expm
from scipy.special import gammaln

from sre_core import Prior
from sre_core.arrays import Array

Generator = np.random.Generator


@dataclass(frozen=True)
class Model:
    prior: Prior
    truth: Array
    run: Callable[..., Array]
    """(rng, *θ) → a series."""
    likelihood: Callable[..., Array]
    """(series, *columns of θ) → the log likelihood of each row."""
    budget: int = 200

    def simulate(self, params: dict[str, float], rng: Generator) -> Array:
        series = self.run(rng, *(params[name] for name in self.prior.names))
        return series.reshape(len(series), -1).astype(float)

    def observe(self, seed: int, series: int = 1) -> Array:
        """A panel (series, T, C) at the true θ. Each seed has data of its own."""
        rng = np.random.default_rng([seed, 12])
        return np.stack([self.simulate(self.prior.as_dict(self.truth), rng) for _ in range(series)])

    def log_likelihood(self, panel: Array, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            total = sum(self.likelihood(np.squeeze(series), *theta.T) for series in panel)
        return np.where(np.isnan(total), -np.inf, total)


def _normal(error: Array, sd: Any) -> Array:
    return -np.log(sd) - (error / sd) ** 2 / 2


def _arch_scale(x: Any, base: Any, up: Any, down: Any) -> Array:
    return np.sqrt(base + np.where(x < 0, down, up) * x**2)


def arch(rng: Generator, base: float, up: float, down: float, degrees: float) -> Array:
    """Threshold ARCH: falls and rises feed the next step's variance differently."""
    x = [0.0]
    for shock in rng.standard_t(degrees, 250):
        x.append(_arch_scale(x[-1], base, up, down) * shock)
    return np.array(x[1:])


def arch_likelihood(x: Array, base: Array, up: Array, down: Array, degrees: Array) -> Array:
    scale = _arch_scale(np.r_[0, x[:-1]][:, None], base, up, down)
    steps = -np.log(scale) - (degrees + 1) / 2 * np.log1p((x[:, None] / scale) ** 2 / degrees)
    return steps.sum(axis=0) + len(x) * (gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - np.log(degrees) / 2)


def ingarch(rng: Generator, base: float, persistence: float, share: float) -> Array:
    """Poisson counts whose rate follows the last count and the last rate."""
    rate, x = 5.0, []
    for _ in range(150):
        x.append(rng.poisson(rate))
        rate = base + persistence * (share * x[-1] + (1 - share) * rate)
    return np.array(x)


def ingarch_likelihood(x: Array, base: Array, persistence: Array, share: Array) -> Array:
    rate, total = np.full_like(base, 5.0), np.zeros_like(base)
    for count in x:
        total += count * np.log(rate) - rate
        rate = base + persistence * (share * count + (1 - share) * rate)
    return total


def chaos(rng: Generator, growth: float, crowding: float, noise: float) -> Array:
    """Hassell's map, with log-normal process noise."""
    x = [1.0]
    for shock in rng.standard_normal(60):
        x.append(growth * x[-1] / (1 + x[-1]) ** crowding * np.exp(noise * shock))
    return np.array(x[1:])


def chaos_likelihood(x: Array, growth: Array, crowding: Array, noise: Array) -> Array:
    last = np.r_[1, x[:-1]][:, None]
    return _normal(np.log(x[:, None] / (growth * last)) + crowding * np.log1p(last), noise).sum(axis=0)


def cycle(rng: Generator, period: float, damping: float, shock: float, noise: float) -> Array:
    """A hidden AR(2) cycle, seen through noise."""
    first, x = 2 * damping * np.cos(2 * np.pi / period), [0.0, 0.0]
    for step in rng.normal(0, shock, 600):
        x.append(first * x[-1] - damping**2 * x[-2] + step)
    return rng.normal(x[2:], noise)


def cycle_likelihood(x: Array, period: Array, damping: Array, shock: Array, noise: Array) -> Array:
    """By the Kalman filter, on the state (now, last) with the covariance (p, q; q, r)."""
    a, b = 2 * damping * np.cos(2 * np.pi / period), -(damping**2)
    now = last = p = q = r = total = np.zeros_like(a)
    for value in x:
        now, last, p, q, r = a * now + b * last, now, a * a * p + 2 * a * b * q + b * b * r + shock**2, a * p + b * q, p
        error, variance = value - now, p + noise**2
        total = total + _normal(error, np.sqrt(variance))
        now, last = now + p / variance * error, last + q / variance * error
        p, q, r = p - p * p / variance, q - p * q / variance, r - q * q / variance
    return total


def regimes(rng: Generator, calm: float, excess: float, enter: float, leave: float) -> Array:
    """Noise whose size follows a hidden chain of two states."""
    wild = [False]
    for chance in rng.uniform(size=300):
        wild.append(chance > leave if wild[-1] else chance < enter)
    return rng.normal(0, calm * (1 + excess * np.array(wild[1:])))


def regimes_likelihood(x: Array, calm: Array, excess: Array, enter: Array, leave: Array) -> Array:
    """By the forward algorithm."""
    wild, total = np.zeros_like(calm), np.zeros_like(calm)
    for value in x:
        wild = wild * (1 - leave) + (1 - wild) * enter
        if_wild = wild * np.exp(_normal(value, calm * (1 + excess)))
        either = if_wild + (1 - wild) * np.exp(_normal(value, calm))
        wild, total = if_wild / either, total + np.log(either)
    return total


def _sis_step(infection: float, recovery: float, outside: float) -> Array:
    ill = np.arange(51.0)
    rates = np.diag(((infection * ill / 50 + outside) * (50 - ill))[:-1], 1) + np.diag(recovery * ill[1:], -1)
    return np.maximum(expm(rates - np.diag(rates.sum(axis=1))), 1e-300)


def agents(rng: Generator, infection: float, recovery: float, outside: float) -> Array:
    """How many of 50 agents are ill, in an SIS epidemic with infection from outside."""
    cumulative, x = _sis_step(infection, recovery, outside).cumsum(axis=1), [2]
    for chance in rng.uniform(size=150):
        x.append(np.searchsorted(cumulative[x[-1], :-1], chance))
    return np.array(x[1:])


def agents_likelihood(x: Array, *columns: Array) -> Array:
    path = np.r_[2, x].astype(int)
    return np.array([np.log(_sis_step(*row)[path[:-1], path[1:]]).sum() for row in zip(*columns, strict=True)])


TOWN = 10_000


def seir_week(rng: Generator, state: Array, infection: Any, recovery: Any) -> tuple[Array, Array]:
    """Seven daily binomial steps of (S, E, I), and the cases that began in each."""
    (s, e, i), cases = state, []
    for _ in range(7):
        exposed = rng.binomial(s, -np.expm1(-infection * i / TOWN))
        onsets, recovered = rng.binomial(e, 0.25), rng.binomial(i, -np.expm1(-recovery))
        s, e, i = s - exposed, e + exposed - onsets, i + onsets - recovered
        cases.append(onsets)
    return np.array([s, e, i]), np.array(cases)


def seir_cases(rng: Generator, infection: float, recovery: float) -> Array:
    """The epidemic alone: new cases on (weeks, days)."""
    state, weeks = np.array([TOWN - 20, 10, 10]), []
    for _ in range(20):
        state, cases = seir_week(rng, state, infection, recovery)
        weeks.append(cases)
    return np.array(weeks)


def seir(rng: Generator, infection: float, recovery: float, reporting: float, dispersion: float) -> Array:
    """A stochastic SEIR epidemic, with weekly negative-binomial reports."""
    means = reporting * seir_cases(rng, infection, recovery).sum(axis=1) + 0.1
    return rng.negative_binomial(1 / dispersion, 1 / (1 + dispersion * means))


def seir_likelihood(x: Array, *columns: Array) -> Array:
    """By a particle filter. Its estimate is unbiased, so importance sampling with it is exact."""
    rng, particles = np.random.default_rng(0), 100

    def estimate(infection: float, recovery: float, reporting: float, dispersion: float) -> float:
        state, total, size = np.repeat([[TOWN - 20], [10], [10]], particles, axis=1), 0.0, 1 / dispersion
        for count in x:
            state, cases = seir_week(rng, state, infection, recovery)
            odds = dispersion * (reporting * cases.sum(axis=0) + 0.1)
            logs = gammaln(count + size) - gammaln(size) + count * np.log(odds) - (count + size) * np.log1p(odds)
            weights = np.exp(logs - logs.max()).cumsum()
            total += logs.max() + np.log(weights[-1])
            state = state[:, np.searchsorted(weights, (np.arange(particles) + rng.uniform()) * weights[-1] / particles)]
        return total

    return np.array([estimate(*row) for row in zip(*columns, strict=True)])


def van_der_pol(damping: Any, frequency: Any, start: Any) -> Array:
    """x″ = damping·(1 − x²)·x′ − frequency²·x at 100 times up to 25, by the midpoint rule."""
    x, v, path, h = start, 0 * start, [], 0.025
    for step in range(1000):
        half_x, half_v = x + h / 2 * v, v + h / 2 * (damping * (1 - x * x) * v - frequency**2 * x)
        x, v = x + h * half_v, v + h * (damping * (1 - half_x * half_x) * half_v - frequency**2 * half_x)
        if step % 10 == 9:
            path.append(x)
    return np.array(path)


def oscillator(rng: Generator, damping: float, frequency: float, start: float, noise: float) -> Array:
    return rng.normal(van_der_pol(damping, frequency, start), noise)


def oscillator_likelihood(x: Array, damping: Array, frequency: Array, start: Array, noise: Array) -> Array:
    return _normal(x[:, None] - van_der_pol(damping, frequency, start), noise).sum(axis=0)


def _swing(now: Array, last: Array, t: int, stiffness: Any, friction: Any, coupling: Any, drive: Any) -> Array:
    """The next angles (3, …) of a ring of pendulums, of which the first is driven."""
    force = coupling * (now.sum(axis=0) - 3 * now) - stiffness * np.sin(now) - friction * (now - last) / 0.4
    force[0] += drive * np.cos(0.4 * t)
    return 2 * now - last + 0.4**2 * force


_ANGLES = np.array([[1.0, 0.0, -0.5]] * 2)


def pendulums(rng: Generator, stiffness: float, friction: float, coupling: float, drive: float, noise: float) -> Array:
    x = list(_ANGLES)
    for t, shock in enumerate(rng.normal(0, noise, (100, 3))):
        x.append(_swing(x[-1], x[-2], t, stiffness, friction, coupling, drive) + shock)
    return np.array(x[2:])


def pendulums_likelihood(x: Array, *columns: Array) -> Array:
    path = np.r_[_ANGLES, x][:, :, None]
    errors = (path[t + 2] - _swing(path[t + 1], path[t], t, *columns[:4]) for t in range(len(x)))
    return np.sum([_normal(error, columns[4]).sum(axis=0) for error in errors], axis=0)


def prevalence(rates: tuple[Any, ...]) -> Array:
    """Cases per 100,000 on 360 days of an SIR epidemic with waning immunity, and a rate for each month."""
    s, i, path = 0.6, 0.01, []
    for day in range(360):
        new = s * (1 - np.exp(-rates[day // 30] * (i + 0.0005)))
        s, i = s - new + (1 - s - i) / 60, 0.8 * i + new
        path.append(1e5 * new)
    return np.array(path)


def months(rng: Generator, *rates: float) -> Array:
    return rng.lognormal(np.log(prevalence(rates)), 0.25)


def months_likelihood(x: Array, *rates: Array) -> Array:
    return _normal(np.log(x[:, None] / prevalence(rates)), 0.25).sum(axis=0)


_BUMPS = np.exp(-((np.linspace(0, 19, 100)[:, None] - np.arange(20)) ** 2) / (2 * 0.5**2))


def bumps(rng: Generator, *heights: float) -> Array:
    return rng.normal(_BUMPS @ heights, 0.3)


def bumps_likelihood(x: Array, *heights: Array) -> Array:
    return _normal(x[:, None] - _BUMPS @ heights, 0.3).sum(axis=0)


def _between(low: float, high: float) -> Any:
    return stats.uniform(low, high - low)


def _around(median: float, sigma: float) -> Any:
    return stats.lognorm(sigma, scale=median)


def _model(run: Any, likelihood: Any, budget: int = 200, **parameters: tuple[Any, float]) -> Model:
    """Each parameter is given as (prior, true value)."""
    prior = Prior({name: entry[0] for name, entry in parameters.items()})
    return Model(prior, np.array([entry[1] for entry in parameters.values()]), run, likelihood, budget)


MODELS = {
    "arch": _model(
        arch,
        arch_likelihood,
        base=(_around(0.5, 1), 0.3),
        up=(_between(0, 1), 0.15),
        down=(_between(0, 1.2), 0.5),
        degrees=(_between(3, 15), 5),
    ),
    "ingarch": _model(
        ingarch,
        ingarch_likelihood,
        base=(_around(2, 1), 1.2),
        persistence=(_between(0, 0.98), 0.85),
        share=(_between(0, 1), 0.55),
    ),
    "chaos": _model(
        chaos,
        chaos_likelihood,
        growth=(_around(40, 0.7), 60),
        crowding=(_between(2, 9), 6),
        noise=(_around(0.2, 0.6), 0.15),
    ),
    "cycle": _model(
        cycle,
        cycle_likelihood,
        period=(_between(5, 40), 18),
        damping=(_between(0.5, 0.99), 0.92),
        shock=(_around(0.5, 0.7), 0.4),
        noise=(_around(0.7, 0.7), 1),
    ),
    "regimes": _model(
        regimes,
        regimes_likelihood,
        calm=(_around(0.7, 0.7), 0.5),
        excess=(_around(2, 0.7), 3),
        enter=(_between(0.005, 0.4), 0.05),
        leave=(_between(0.005, 0.4), 0.1),
    ),
    "agents": _model(
        agents,
        agents_likelihood,
        infection=(_around(0.4, 0.7), 0.5),
        recovery=(_around(0.25, 0.7), 0.3),
        outside=(_around(0.01, 1), 0.015),
    ),
    "seir": _model(
        seir,
        seir_likelihood,
        infection=(_around(0.45, 0.4), 0.5),
        recovery=(_around(0.2, 0.4), 0.25),
        reporting=(_between(0.05, 0.9), 0.4),
        dispersion=(_around(0.08, 0.9), 0.05),
    ),
    "oscillator": _model(
        oscillator,
        oscillator_likelihood,
        damping=(_between(0.2, 3), 1.3),
        frequency=(_between(0.6, 1.6), 1.2),
        start=(_between(0.2, 2.5), 1),
        noise=(_around(0.3, 0.6), 0.35),
    ),
    "pendulums": _model(
        pendulums,
        pendulums_likelihood,
        stiffness=(_between(0.3, 3), 1.8),
        friction=(_between(0.05, 1), 0.3),
        coupling=(_between(0.02, 1), 0.35),
        drive=(_between(0, 2), 1.2),
        noise=(_around(0.06, 0.6), 0.08),
    ),
    "months": _model(
        months,
        months_likelihood,
        500,
        **{f"rate{m}": (_around(0.35, 0.25), 0.35 * np.exp(0.3 * np.cos(m * np.pi / 6))) for m in range(12)},
    ),
    "bumps": _model(
        bumps, bumps_likelihood, 500, **{f"height{k}": (stats.norm(), 1.3 * np.sin(k * k)) for k in range(20)}
    ),
}
