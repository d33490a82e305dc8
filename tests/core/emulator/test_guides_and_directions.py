import numpy as np
import pytest

from sre_core.emulator.fitting import Output, Recipe, guide_of
from sre_core.emulator.link import straight
from sre_core.series.labelled import Series
from sre_core.series.values.rescaling import Rescaling

TIMES = np.linspace(0, 1, 10)


def error(function, z, **parts):
    """On new inputs, as a share of their spread."""
    emulator = Recipe.of(z, [Output(function(z), straight(10), np.ones_like)], **parts).fit().emulator
    truth = function(new := np.random.default_rng(1).standard_normal((300, z.shape[1])))
    return np.median(np.abs(emulator.link.back(emulator(new).mean) - truth)) / truth.std()


def waves(z):
    return np.sin(3 * z[:, :1] + 4 * TIMES) + np.cos(3 * z[:, 1:] * TIMES)


def test_a_biased_guide_helps_and_a_useless_one_does_no_harm():
    rng = np.random.default_rng(0)
    full, cheap = rng.standard_normal((20, 2)), rng.standard_normal((200, 2))
    biased, useless = (
        guide_of(cheap, [x], [Output(x, straight(10))])
        for x in (0.7 * waves(cheap) + 0.3 * cheap[:, :1] + 1, rng.standard_normal((200, 10)))
    )
    assert error(waves, full, guide=biased) < (alone := error(waves, full)) / 2
    assert error(waves, full, guide=useless) < 1.1 * alone


def test_many_parameters_that_act_one_at_a_time_are_followed():
    def heads(z):
        return np.log(np.exp(z / 2).cumsum(axis=1)[:, 9::5])

    z = np.random.default_rng(0).standard_normal((200, 30))
    assert error(heads, z, root=np.eye(30)) < 0.7 * error(heads, z)


def test_no_direction_of_sixty_parameters_is_lost():
    assert error(lambda z: z, np.random.default_rng(0).standard_normal((200, 60))) < 0.05


def test_counts_are_scaled_by_the_population_and_shares_are_not():
    def run(count, share, other):
        return Series(TIMES, ("count", "share", "other"), np.tile([count, share, other], (10, 1)))

    scale = Rescaling.of([(run(460, 0.23, 3.5), run(20, 0.2, 0.5))], {"agents": 2000}, {"agents": 100})
    assert scale(run(3, 0.03, 0.1)).values[0] == pytest.approx([60, 0.03, 0.7])
