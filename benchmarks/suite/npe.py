"""The peer: neural posterior estimation by `sbi`, at its defaults, on summaries that a modeller would choose."""

import contextlib
import tempfile

import numpy as np
import torch
from sbi.inference import NPE
from sklearn.preprocessing import QuantileTransformer

from sre_core import simulate
from sre_core.arrays import Array, spread
from sre_core.series.values.scaling import coarsen
from suite.models import Model

_LAGS = (1, 2, 3, 5, 8, 12)


def _correlations(x: Array) -> list[Array]:
    white = (x - x.mean(axis=1, keepdims=True)) / spread(x, 1)[:, None]
    return [(white[:, lag:] * white[:, :-lag]).mean(axis=1) for lag in _LAGS]


def _regression(target: Array, *regressors: Array) -> list[Array]:
    """Each series' least-squares coefficients, and the log of its residual variance."""
    design = np.stack([np.ones_like(target), *regressors], axis=2)
    beta = np.linalg.pinv(design) @ target[:, :, None]
    return [*beta[:, :, 0].T, np.log((target - (design @ beta)[:, :, 0]).var(axis=1) + 1e-9)]


def _noisy(x: Array) -> list[Array]:
    """For a noisy stationary series: its distribution, its memory, and that of its size."""
    now, last = x[:, 1:], x[:, :-1]
    return [
        *np.quantile(x, [0.05, 0.25, 0.5, 0.75, 0.95], axis=1),
        *(x.mean(axis=1), np.log(x.var(axis=1) + 1e-9)),
        *_correlations(x),
        *_correlations(np.abs(x)),
        *_regression(now, last, last**2),
        *_regression(np.abs(now), np.maximum(last, 0), np.minimum(last, 0)),
    ]


def _smooth(x: Array, points: int) -> list[Array]:
    """For a curve seen through noise: its course, and its roughness."""
    return [*coarsen(x[:, :, None], points)[:, :, 0].T, np.log(np.diff(x, 2).var(axis=1) + 1e-9)]


def summaries(name: str, series: Array) -> Array:
    """Without a name, those of a noisy series and of a curve, for each channel at the first series' observed times."""
    x = series[:, :, 0]
    if not name:
        channels = [np.arcsinh(own[:, np.isfinite(own[0])]) for own in np.moveaxis(series, 2, 0)]
        return np.column_stack([value for own in channels for value in _noisy(own) + _smooth(own, 10)])
    if name == "chaos":
        logs = np.log(x)
        return np.column_stack(_noisy(logs) + _regression(np.diff(logs), np.log1p(x[:, :-1])))
    if name == "pendulums":
        now, last, before = series[:, 2:], series[:, 1:-1], series[:, :-2]
        drive = np.broadcast_to(np.cos(0.4 * np.arange(2, 100)), now.shape[:2])
        fits = [
            _regression(now[..., c] - last[..., c], (last - before)[..., c], *last.transpose(2, 0, 1), drive)
            for c in range(3)
        ]
        return np.column_stack([value for fit in fits for value in fit] + list(series.std(axis=1).T))
    if name in ("seir", "months"):
        return np.column_stack(_smooth(np.log1p(x), 36))
    return np.column_stack(_smooth(x, 50) if name in ("oscillator", "bumps") else _noisy(x))


def draws(name: str, model: Model, observed: Array, budget: int, rounds: int, seed: int) -> Array:
    """It works in z, where the prior is standard normal, as the product does."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    rng, d = np.random.default_rng(seed), len(model.prior)
    proposal = prior = torch.distributions.MultivariateNormal(torch.zeros(d), torch.eye(d))
    with tempfile.TemporaryDirectory() as logs, contextlib.chdir(logs), contextlib.redirect_stdout(None):
        npe, scaler = NPE(prior, show_progress_bars=False), None
        for _ in range(rounds):
            z = proposal.sample((budget // rounds,))
            series = simulate(model.simulate, model.prior, model.prior.from_normal(z.double().numpy()), rng)
            values = summaries(name, np.r_[observed, series])
            # Heavy tails would otherwise swamp sbi's own standardisation.
            scaler = scaler or QuantileTransformer(n_quantiles=30, output_distribution="normal").fit(values[1:])
            x = torch.tensor(scaler.transform(values).clip(-3.5, 3.5), dtype=torch.float32)
            npe.append_simulations(z, x[1:], proposal=None if proposal is prior else proposal).train()
            proposal = npe.build_posterior().set_default_x(x[0])
        return model.prior.from_normal(proposal.sample((4000,), show_progress_bars=False).double().numpy())
