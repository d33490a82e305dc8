"""With whichever ArviZ is installed: 0.x on Python 3.11, and 1.x from 3.12."""

import sys

import numpy as np
import pandas as pd
import pytest

from sre_core import InputError
from sre_core.sampling.posterior import as_arviz

DRAWS = pd.DataFrame({"rate": np.random.default_rng(0).normal(3, 1, 400), "people": np.arange(400) % 5})


def test_arviz_reads_the_draws_as_one_chain():
    import arviz

    data = as_arviz(DRAWS)
    assert dict(data.posterior.sizes) == {"chain": 1, "draw": 400}
    np.testing.assert_array_equal(data.posterior["people"][0], DRAWS.people, strict=True)
    means = arviz.summary(data, kind="stats")["mean"].astype(float)
    assert means.to_dict() == pytest.approx(DRAWS.mean().to_dict(), abs=0.05)


def test_its_absence_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(InputError, match="pip install arviz"):
        as_arviz(DRAWS)
