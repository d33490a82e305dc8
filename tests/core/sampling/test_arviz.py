"""With whichever ArviZ is installed: 0.x on Python 3.11, and 1.x from 3.12."""

import sys

import numpy as np
import pytest
from scipy import stats

from sre_core import InputError, Prior, Result
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import log_normal
from sre_core.sampling.posterior import sample
from sre_core.sampling.tempering import Population


def posterior(*names, width=0.5):
    prior = Prior({name: stats.randint(0, 5) if name == "people" else stats.norm() for name in names})
    start = Gaussian(np.zeros(len(names)), np.eye(len(names)))
    return sample(lambda z: log_normal(z / width), start, prior, np.random.default_rng(0))


def diagnostics(data):
    import arviz

    return arviz.summary(data, kind="diagnostics").astype(float)


def test_draws_that_mixed_make_chains_that_agree():
    data = (found := posterior("rate", "people")).to_arviz()
    assert dict(data.posterior.sizes) == {"chain": 4, "draw": 1000}
    np.testing.assert_array_equal(np.sort(data.posterior["people"], None), np.sort(found.draws.people), strict=True)
    assert (diagnostics(data).r_hat <= 1.01).all()
    assert (diagnostics(data).ess_bulk > 2000).all()


def test_draws_that_did_not_mix_are_seen_not_to(monkeypatch):
    monkeypatch.setattr(Population, "_move", lambda *_: None)
    monkeypatch.setattr(Population, "_move_by_emcee", lambda *_: None)
    found = diagnostics(posterior("a", "b", width=0.05).to_arviz())
    assert (found.ess_bulk < 100).all()
    assert (found.r_hat > 1.05).any()


def test_no_name_is_lost():
    assert set(posterior("draw", "chain", "draw_").to_arviz().posterior.data_vars) == {"draw__", "chain_", "draw_"}


def test_a_stored_result_keeps_its_chains(bench, run):
    run()
    assert (diagnostics(Result.load(bench.out).to_arviz()).r_hat <= 1.01).all()


def test_its_absence_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(InputError, match="pip install arviz"):
        posterior("a").to_arviz()
