"""The stages from stored runs to a posterior."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import Runs, fit_runs
from sre_core.rounds.focus import focused_fit
from sre_core.rounds.gaussian import Mixture
from sre_core.sampling.posterior import Posterior
from sre_core.study.session import Session
from sre_tasks.cluster import Cluster
from sre_tasks.progress import busy, stage


@stage("gram blocks")
def gram_blocks(cluster: Cluster, kernel: Callable[..., Any], blocks: Iterable[tuple[Any, ...]]) -> Iterable[Any]:
    return list(cluster.map(kernel, blocks))


def fit_on(session: Session, cluster: Cluster, runs: Runs, region: Mixture | None = None) -> Estimator:
    return fit_runs(session.problem, runs, region, partial(gram_blocks, cluster))


@stage("fit: {label}")
def fit(session: Session, cluster: Cluster, label: str) -> Estimator:
    with session.timing("fit"), busy(f"Fitting {label}"):
        return focused_fit(session, partial(fit_on, session, cluster))


@stage("propose: {label}")
def propose(session: Session, estimator: Estimator, label: str) -> Mixture:
    with session.timing("propose"), busy(f"Proposing {label}"):
        return estimator.propose(session.study.observation.values, session.study.inference.seed).mixture


@stage("sample")
def sample(session: Session, estimator: Estimator) -> Posterior:
    with session.timing("sample"), busy("Sampling"):
        return estimator.posterior(session.study.observation.values, session.study.inference.seed)
