import numpy as np
import pytest

from sre_core.estimators.grouped.deviance import deviances, excess


def test_a_bias_along_a_bent_ridge_is_found_and_a_sound_term_is_left_alone():
    rng, n = np.random.default_rng(0), 200
    z, errors = rng.standard_normal((n, 2)), rng.standard_normal((n, 2))
    errors[:10, 0] += 4  # One group's runs.

    def white(z):
        return np.stack([z[..., 0] / 0.05, (z[..., 1] - z[..., 0] - 0.1 * z[..., 0] ** 2) / 0.005], axis=-1)

    found = deviances(lambda x: -((white(x) - (white(z) + errors)[:, None]) ** 2).sum(axis=2) / 2, z, np.eye(2))
    assert found == pytest.approx((errors**2).sum(axis=1), abs=0.1)
    biased, *sound = excess(found, np.kron(np.eye(20), np.ones(10)), 2)
    assert biased > 6 and np.mean(np.equal(sound, 1)) > 0.9
    found[15] = 1e6
    assert excess(found, np.kron(np.eye(20), np.ones(10)), 2)[1] == 1
