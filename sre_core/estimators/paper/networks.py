"""The torch side of the neural baselines: the classifier and its training loop."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from sre_core.arrays import Array

_BATCH, _RATE = 100, 3e-3
"""For Adam. A few hundred runs make few batches, so the rate is three times the usual one."""
_PATIENCE, _EPOCHS = 20, 120
"""Epochs with no gain on the held-out runs, and in all."""


class Classifier(nn.Module):
    """Series (n, T, C) become a few learnt summaries; summaries (n, k) are used as they are."""

    def __init__(
        self,
        shape: tuple[int, ...],
        parameters: int,
        units: int,
        blocks: int,
        gru_units: int,
        gru_layers: int,
        summaries: int,
    ) -> None:
        super().__init__()
        recurrent = len(shape) == 3
        self.gru = nn.GRU(shape[-1], gru_units, num_layers=gru_layers, batch_first=True) if recurrent else None
        self.squeeze = nn.Linear(gru_units, summaries) if recurrent else nn.Identity()
        self.first = nn.Linear((summaries if recurrent else shape[-1]) + parameters, units)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Linear(units, units), nn.ReLU(), nn.Linear(units, units)) for _ in range(blocks)
        )
        self.last = nn.Linear(units, 1)

    def summarise(self, inputs: Tensor) -> Tensor:
        return self.squeeze(inputs if self.gru is None else self.gru(inputs)[0][:, -1])

    def forward(self, summaries: Tensor, theta: Tensor) -> Tensor:
        hidden = self.first(torch.cat([summaries, theta], dim=-1))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.last(hidden)[..., 0]

    def loss(self, inputs: Tensor, theta: Tensor, shuffles: int = 1) -> Tensor:
        """Binary cross-entropy of matched pairs against pairs with another run's θ."""
        summaries = self.summarise(inputs)
        others = torch.stack([theta.roll(shift, 0) for shift in range(1, shuffles + 1)])
        apart = self(summaries.expand(shuffles, -1, -1), others)
        return nn.functional.softplus(-self(summaries, theta)).mean() + nn.functional.softplus(apart).mean()


@contextmanager
def _isolated(seed: int) -> Iterator[None]:
    """A seeded generator and one thread, leaving the caller's torch settings as they were."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def train(inputs: Array, theta: Array, cut: int, seed: int, sizes: Mapping[str, int]) -> Array:
    """Adam on the first `cut` runs; gives the weights that did best on the rest."""
    x, t = (torch.tensor(values, dtype=torch.float32) for values in (inputs, theta))
    with _isolated(seed):
        model = Classifier(inputs.shape, theta.shape[1], **sizes)
        optimiser = torch.optim.Adam(model.parameters(), lr=_RATE)
        least, best, waited = np.inf, parameters_to_vector(model.parameters()).detach(), 0
        for _ in range(_EPOCHS):
            for batch in torch.randperm(cut).tensor_split(-(-cut // _BATCH)):
                optimiser.zero_grad()
                model.loss(x[batch], t[batch]).backward()
                nn.utils.clip_grad_norm_(model.parameters(), 5.0)  # A recurrent network's gradient can explode.
                optimiser.step()
            with torch.no_grad():
                # Several negatives each, for a steadier loss.
                loss = model.loss(x[cut:], t[cut:], min(10, len(x) - cut - 1)).item()
                if loss < least:
                    least, best, waited = loss, parameters_to_vector(model.parameters()), 0
                elif (waited := waited + 1) >= _PATIENCE:
                    break
    return best.numpy()


def scorer(weights: Array, inputs: Array, parameters: int, sizes: Mapping[str, int]) -> Callable[[Array], Array]:
    """The function from θ (m, d) to logits (g, m), with the inputs summarised once."""
    with _isolated(0), torch.no_grad():
        model = Classifier(inputs.shape, parameters, **sizes)
        vector_to_parameters(torch.tensor(weights), model.parameters())
        summaries = model.summarise(torch.tensor(inputs, dtype=torch.float32))

    def score(theta: Array) -> Array:
        t = torch.tensor(theta, dtype=torch.float32)
        with torch.no_grad():
            return np.array([model(summary.expand(len(t), -1), t).numpy() for summary in summaries], dtype=float)

    return score
