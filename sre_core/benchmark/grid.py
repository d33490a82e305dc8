"""One fit of the comparison, and the table that collects them."""

import re
import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from sre_core.arrays import Array
from sre_core.benchmark.metrics import mean_distance, wasserstein
from sre_core.errors import InputError
from sre_core.estimators.fitting import Problem, fit_runs
from sre_core.estimators.methods import METHODS
from sre_core.estimators.runs import Runs
from sre_core.files import parquet
from sre_core.files.places import Place
from sre_core.priors.prior import as_numbers
from sre_core.store.tables import write_table

PAPER_METHODS = ("gru-resnet", "k2", "k2-5", "signature-paper", "signature-paper-5", "bespoke-resnet", "signature")
PAPER_BUDGETS = (50, 100, 200, 500, 1000)


class Cell(NamedTuple):
    model: str
    method: str
    budget: int
    seed: int


@dataclass(frozen=True)
class Case:
    """A problem with an observation, and draws from the posterior that methods should find."""

    problem: Problem
    reference: Array


def parse_method(label: str) -> tuple[str, int]:
    """A method's name and its negatives per series: `k2-5` is `k2` with five."""
    match = re.fullmatch(r"(.+)-([1-9]\d?)", label)
    if match and match[1] in METHODS and "negatives" in METHODS[match[1]].reads:
        return match[1], int(match[2])
    if label not in METHODS:
        raise InputError(f"Unknown method {label!r}; choose from {', '.join(PAPER_METHODS)}.")
    return label, 1


def evaluate(cell: Cell, case: Case, runs: Runs) -> dict[str, Any]:
    """A row of results. `seconds` is the fit's CPU time, Gram matrices included."""
    method, negatives = parse_method(cell.method)
    problem = case.problem
    options = replace(problem.options, negatives=negatives)
    problem = replace(problem, method=method, seed=cell.seed, options=options, model_error="none")
    start = time.thread_time()
    estimator = fit_runs(problem, runs)
    seconds = time.thread_time() - start
    assert problem.observed is not None
    draws = as_numbers(estimator.posterior(problem.observed, cell.seed, draws=1000).draws)
    distances = {
        "wasserstein": wasserstein(draws, case.reference),
        "mean_distance": mean_distance(draws, case.reference),
    }
    return {**cell._asdict(), **distances, "seconds": seconds}


class Results:
    """`results.parquet`, rewritten as each fit arrives."""

    def __init__(self, folder: Place) -> None:
        self.path = folder / "results.parquet"
        stored = parquet.read(self.path.read_bytes()).to_pylist() if self.path.exists() else []
        self.rows = {Cell(*(row[name] for name in Cell._fields)): row for row in stored}

    def add(self, cell: Cell, row: dict[str, Any]) -> None:
        self.rows[cell] = row
        write_table(self.path, self.frame(sorted(self.rows)))

    def frame(self, cells: list[Cell]) -> pd.DataFrame:
        return pd.DataFrame([self.rows[cell] for cell in cells])
