"""Model probabilities against exact ones: python benchmarks/evidence.py --out DIR [--pairs …] [--rounds 1 4]

Studies and scores stay in DIR, so the command resumes. Delete DIR/scores.jsonl to compare again with no new study.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, gammaln, logsumexp, ndtri, xlogy

from sre_core import Prior, Study, compare, run_study
from sre_core.arrays import Array
from sre_core.predictions.evidence.candidate import Candidate
from sre_core.predictions.evidence.factors import Factor, log_bayes_factors
from sre_core.run.reusing.candidates import candidate_of
from sre_core.run.reusing.comparing import read

BUDGET = 200
OBSERVATIONS = {1: 50, 4: 10}
"""By the number of rounds."""
Generator = np.random.Generator


@dataclass(frozen=True)
class Model:
    prior: dict[str, Any]
    draw: Callable[..., Array]
    """(rng, **θ) → data."""
    likelihood: Callable[..., Array]
    """(data, **columns of θ) → the whole log density of each row."""
    curve: Callable[..., Array] | None = None
    measurement: dict[str, Any] = field(default_factory=dict)
    """If given, the study's simulator is the curve, and its noise is declared."""

    def simulate(self, params: dict[str, float], rng: Generator) -> Array:
        return (self.curve(**params) if self.curve else self.draw(rng, **params)).astype(float)

    def log_evidence(self, y: Array) -> float:
        """By 2¹⁶ Sobol points of the prior."""
        prior = Prior(self.prior)
        theta = prior.from_normal(ndtri(stats.qmc.Sobol(len(prior), rng=0).random_base2(16)))
        return float(logsumexp(self.likelihood(y, **prior.named(theta))) - np.log(len(theta)))


def _normal(error: Array, sd: Any) -> Array:
    return -np.log(np.sqrt(2 * np.pi) * sd) - (error / sd) ** 2 / 2


def _poisson(y: Array, mean: Array) -> Array:
    return xlogy(y, mean) - mean - gammaln(y + 1)


def markov(prior: dict[str, Any], mean: Callable[..., Any], start: float, length: int) -> Model:
    """x[t] = mean(x[t−1]) + sd·e."""

    def draw(rng: Generator, sd: float, **theta: float) -> Array:
        x = [start]
        for shock in rng.standard_normal(length):
            x.append(mean(x[-1], **theta) + sd * shock)
        return np.array(x[1:])

    def likelihood(y: Array, sd: Array, **theta: Array) -> Array:
        return _normal(y[:, None] - mean(np.r_[start, y[:-1]][:, None], **theta), sd).sum(axis=0)

    return Model(prior, draw, likelihood)


def moving_average(rng: Generator, b: float, sd: float) -> Array:
    e = rng.normal(0, sd, 40)
    return e + b * np.r_[0, e[:-1]]


def moving_average_likelihood(y: Array, b: Array, sd: Array) -> Array:
    e = total = np.zeros_like(b)
    for value in y:
        e = value - b * e
        total = total + _normal(e, sd)
    return total


def growth(prior: dict[str, Any], curve: Callable[..., Array]) -> Model:
    """A curve at 20 times. The simulator adds the noise."""
    t = np.arange(20.0)
    return Model(
        prior,
        lambda rng, **theta: rng.normal(curve(t, **theta), 0.8),
        lambda y, **theta: _normal(y[:, None] - curve(t[:, None], **theta), 0.8).sum(axis=0),
    )


def decay(prior: dict[str, Any], curve: Callable[..., Array]) -> Model:
    """A deterministic curve at 15 times, with declared Poisson noise."""
    t = np.arange(15.0)
    return Model(
        prior,
        lambda rng, **theta: rng.poisson(curve(t, **theta)),
        lambda y, **theta: _poisson(y[:, None], curve(t[:, None], **theta)).sum(axis=0),
        lambda **theta: curve(t, **theta),
        {"y": {"noise": "poisson"}},
    )


def contagious(rng: Generator, base: float, spread: float) -> Array:
    x = [4]
    for _ in range(30):
        x.append(rng.poisson(base + spread * x[-1]))
    return np.array(x[1:])


def contagious_likelihood(y: Array, base: Array, spread: Array) -> Array:
    return _poisson(y[:, None], base + spread * np.r_[4, y[:-1]][:, None]).sum(axis=0)


def clustered(rng: Generator, mean: float, dispersion: float) -> Array:
    return rng.negative_binomial(1 / dispersion, 1 / (1 + dispersion * mean), 30)


def clustered_likelihood(y: Array, mean: Array, dispersion: Array) -> Array:
    return stats.nbinom.logpmf(y[:, None], 1 / dispersion, 1 / (1 + dispersion * mean)).sum(axis=0)


SD = stats.lognorm(0.3)
GROWTH = {"top": stats.uniform(8, 4), "rate": stats.uniform(0.3, 0.4), "middle": stats.uniform(6, 5)}
DECAY = {"start": stats.lognorm(0.3, scale=40), "rate": stats.lognorm(0.4, scale=0.15)}
PAIRS = {
    "drift": (
        markov({"sd": SD}, lambda x: x, 0, 30),
        markov({"drift": stats.norm(0, 0.4), "sd": SD}, lambda x, drift: x + drift, 0, 30),
    ),
    "memory": (
        markov({"a": stats.uniform(0, 0.9), "sd": SD}, lambda x, a: a * x, 0, 40),
        Model({"b": stats.uniform(0, 0.9), "sd": SD}, moving_average, moving_average_likelihood),
    ),
    "growth": (
        growth(GROWTH, lambda t, top, rate, middle: top * expit(rate * (t - middle))),
        growth(GROWTH, lambda t, top, rate, middle: top * 0.5 ** np.exp(-0.7 * rate * (t - middle))),
    ),
    "counts": (
        Model({"base": stats.uniform(1.5, 3), "spread": stats.uniform(0, 0.6)}, contagious, contagious_likelihood),
        Model({"mean": stats.uniform(2, 6), "dispersion": stats.uniform(0.01, 0.2)}, clustered, clustered_likelihood),
    ),
    "stock": (  # The logarithm of a population, by Ricker's map and by Beverton and Holt's.
        markov(
            {"r": stats.uniform(0.3, 1), "sd": stats.uniform(0.2, 0.3)}, lambda x, r: x + r * (1 - np.exp(x)), -1, 30
        ),
        markov(
            {"r": stats.uniform(0.5, 2), "size": stats.lognorm(0.15), "sd": stats.uniform(0.2, 0.3)},
            lambda x, r, size: x + r - np.log1p(np.expm1(r) * np.exp(x) / size),
            -1,
            30,
        ),
    ),
    "decay": (
        decay(DECAY, lambda t, start, rate: start * np.exp(-rate * t)),
        decay(
            DECAY | {"floor": stats.uniform(0, 6)},
            lambda t, start, rate, floor: floor + (start - floor) * np.exp(-rate * t),
        ),
    ),
}


def observation(pair: str, number: int) -> Array:
    """From the two models in turn, each at a draw of its prior."""
    model, rng = PAIRS[pair][number % 2], np.random.default_rng([number, 14])
    prior = Prior(model.prior)
    return model.draw(rng, **prior.as_dict(prior.sample(1, rng)[0])).astype(float)


def studies(out: Path, pair: str, rounds: int, number: int) -> list[Path]:
    """Both models' folders for one observation. Their seeds differ, so that their runs share no noise."""
    home = out / f"{pair}-{rounds}-{number}"
    home.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"y": observation(pair, number)}).to_csv(data := home / "observed.csv", index_label="time")
    for side, model in enumerate(PAIRS[pair]):
        if not (home / str(side) / "summary.json").exists():
            keys = {"budget": BUDGET, "rounds": rounds, "seed": 2 * number + side}
            study = Study(
                model.simulate, model.prior, data, measurement=model.measurement or None, model_error="none", **keys
            )
            run_study(study, home / str(side), workers=1)
    return [home / "0", home / "1"]


def factors(out: Path, pair: str, rounds: int, numbers: list[int]) -> list[Factor]:
    """Log Bayes factors of the second model over the first."""
    if rounds > 1:
        row = compare(studies(out, pair, rounds, numbers[0])).table.iloc[1]
        return [Factor(row.log_bayes_factor, row.error, row.bound != "no")]
    # Runs from the prior serve any observation, so one pair of studies and one classifier serve them all.
    stored = read(studies(out, pair, rounds, 0))
    first, second = (replace(candidate_of(one, [0]), misfit=False, doubted=False, design_error=0) for one in stored)
    observed = np.array([observation(pair, number) for number in numbers])[:, :, None]
    layout = stored[0].estimator.layout
    if not (first.exact and second.exact):
        return log_bayes_factors(second, first, observed, layout)
    return [log_bayes_factors(_at(second, y), _at(first, y), y, layout)[0] for y in observed[:, None]]


def _at(model: Candidate, y: Array) -> Candidate:
    """An exact likelihood is integrated around each observation's own posterior."""
    estimator = model.exact[0]
    return replace(model, exact=(estimator, y), posterior=estimator.wide_draws(y, 0).z)


def figures(rows: pd.DataFrame) -> pd.Series:
    exact, ours = expit(rows.exact), expit(rows.value)
    within = (rows.value - rows.exact).abs() <= 2 * rows.error
    holds = np.sign(rows.value) * rows.exact >= rows.value.abs()
    return pd.Series(
        {
            "observations": len(rows),
            "open": ((exact > 0.05) & (exact < 0.95)).sum(),
            "mean error": (ours - exact).abs().mean(),
            "even odds' error": (0.5 - exact).abs().mean(),
            "median stated error": rows.error[~rows.bound].median(),
            "within 2 errors": within[~rows.bound].sum(),
            "bounds": rows.bound.sum(),
            "bounds that hold": holds[rows.bound].sum(),
            "confident and wrong": (((ours > 0.9) & (exact < 0.5)) | ((ours < 0.1) & (exact > 0.5))).sum(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--pairs", nargs="+", default=list(PAIRS), choices=list(PAIRS))
    parser.add_argument("--rounds", nargs="+", type=int, default=list(OBSERVATIONS), choices=list(OBSERVATIONS))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    (path := arguments.out / "scores.jsonl").touch()
    done = {(row["pair"], row["rounds"], row["number"]) for row in map(json.loads, path.read_text().splitlines())}
    for rounds, pair in product(arguments.rounds, arguments.pairs):
        missing = [number for number in range(OBSERVATIONS[rounds]) if (pair, rounds, number) not in done]
        for numbers in [missing] if rounds == 1 and missing else [[number] for number in missing]:
            for number, factor in zip(numbers, factors(arguments.out, pair, rounds, numbers), strict=True):
                first, second = (model.log_evidence(observation(pair, number)) for model in PAIRS[pair])
                row = {"pair": pair, "rounds": rounds, "number": number, "exact": second - first, **asdict(factor)}
                with path.open("a") as file:
                    print(json.dumps(row), file=file)
    table = pd.read_json(path, lines=True).query("pair in @arguments.pairs and rounds in @arguments.rounds")
    print(table.groupby(["rounds", "pair"], sort=False).apply(figures, include_groups=False).round(3).to_string())


if __name__ == "__main__":
    main()
