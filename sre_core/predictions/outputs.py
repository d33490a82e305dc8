"""What the simulator would give at posterior draws."""

from collections.abc import Sequence

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.drawing import LENDERS, Loan, draw, nearest
from sre_core.emulator.fitting import Output, Recipe
from sre_core.emulator.link import Chooser, links
from sre_core.emulator.support import Support
from sre_core.priors.gaussian import Gaussian


def emulated(z: Array, channels: Sequence[Array], draws: Array, rng: np.random.Generator) -> list[Array]:
    """Each channel's values (draws, times), from those of runs at z (n, times), which come nearest first."""
    frame, posterior = Gaussian.of(z), Gaussian.of(draws)
    chooser = Chooser(runs := frame.whiten(z))
    recipe = Recipe.of(runs, [Output(x, chooser.best(x, links(x))[1]) for x in channels], root=frame.root)
    lenders = nearest(posterior.whiten(draws), posterior.whiten(z), min(LENDERS, len(z) // 2))
    paths = draw(recipe.fit(), frame.whiten(draws), Loan.of(lenders, rng.uniform(size=len(draws)), rng))
    return [Support.of(x)(own) for x, own in zip(channels, recipe.channels.split(paths), strict=True)]
