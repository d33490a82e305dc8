import json

import numpy as np
import pytest
from scipy import stats

from sre_core import InputError, Prior, models
from sre_core.priors.families import distribution

FAMILIES = [
    ({"dist": "uniform", "low": 1, "high": 3}, 2),
    ({"dist": "loguniform", "low": 1, "high": np.e}, np.e - 1),
    ({"dist": "integer", "low": 2, "high": 5}, 3.5),
    ({"dist": "normal", "mean": 1, "sd": 2}, 1),
    ({"dist": "normal", "mean": 0, "sd": 2, "low": 0}, 2 * np.sqrt(2 / np.pi)),
    ({"dist": "lognormal", "mu": 1, "sigma": 0.5}, np.exp(1.125)),
    ({"dist": "gamma", "shape": 0.1, "rate": 2}, 0.05),
    ({"dist": "exponential", "rate": 5}, 0.2),
    ({"dist": "beta", "a": 2, "b": 6}, 0.25),
]


@pytest.mark.parametrize(("entry", "mean"), FAMILIES)
def test_families_have_their_means_and_map_back_to_a_normal(entry, mean):
    prior, rng = Prior({"p": distribution(entry)}), np.random.default_rng(0)
    prior = Prior.from_description(json.loads(json.dumps(prior.describe(), allow_nan=False)))
    theta = prior.sample(20_000, rng)
    assert abs(theta.mean() - mean) < 4 * theta.std() / np.sqrt(len(theta))
    z = prior.to_normal(theta, rng)
    assert stats.kstest(z[:, 0], "norm").pvalue > 0.001
    np.testing.assert_allclose(prior.from_normal(z), theta, rtol=1e-8)
    assert prior.contains(prior.from_normal(np.array([[-50.0], [50.0]]))).all()


def test_a_dependent_prior_is_uniform_on_its_triangle():
    prior = models.get("ma2").prior
    a, b = prior.sample(40_000, 0).T
    assert (b > np.abs(a) - 1).all()
    assert np.mean((np.abs(a) < 0.5) & (b > 0)) == pytest.approx(1 / 4, abs=0.01)
    z = np.random.default_rng(0).normal(size=(100, 2))
    np.testing.assert_allclose(prior.to_normal(prior.from_normal(z), np.random.default_rng(0)), z, atol=1e-8)


def test_fixed_values_are_no_parameters_but_others_may_depend_on_them():
    prior = Prior({"size": np.int64(10), "sick": lambda size: stats.randint(0, size), "on": True})
    assert (prior.names, prior.sample(500, 0).max()) == (("sick",), 9)
    assert repr(prior.as_dict(np.array([4.0]))) == "{'sick': 4, 'size': 10, 'on': True}"
    assert prior.log_density(np.array([[4.0], [10.0]])).tolist() == [pytest.approx(-np.log(10)), -np.inf]


def test_bounds_are_inside_and_the_rest_is_refused():
    prior, rng = Prior({"p": stats.uniform(0, 1)}), np.random.default_rng(0)
    assert prior.to_normal(np.array([[0.0], [1.0]]), rng).ravel().tolist() == [-3, 3]
    with pytest.raises(InputError, match=r"p = 1\.5 lies outside"):
        prior.to_normal(np.array([[1.5]]), rng)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({}, "needs 1 to"),
        ({"a": 3}, "scipy.stats"),
        ({"a": stats.norm(0, -1)}, "no finite values"),
        ({"a": lambda c: stats.norm(c)}, "not a parameter"),
        ({"a": lambda b: stats.norm(b), "b": lambda a: stats.norm(a)}, "circle"),
    ],
)
def test_impossible_priors_are_named(entries, message):
    with pytest.raises(InputError, match=message):
        Prior(entries)


@pytest.mark.parametrize("values", [[0.1, 0.5, 1.5], [0.5, 1, 2], [-3, 2, 40]])
def test_listed_values_reach_the_simulator_as_they_are(values):
    prior, rng = Prior({"a": stats.rv_discrete(values=(values, [0.2, 0.3, 0.5]))}), np.random.default_rng(0)
    theta = prior.sample(4000, rng)
    given = np.array([prior.as_dict(row)["a"] for row in theta])
    assert [np.mean(given == value) for value in values] == pytest.approx([0.2, 0.3, 0.5], abs=0.03)
    z = prior.to_normal(theta, rng)
    assert stats.kstest(z[:, 0], "norm").pvalue > 0.01
    np.testing.assert_array_equal(prior.from_normal(z), theta)


def test_scipys_newer_distributions_equal_the_older():
    new = {"a": stats.Normal(mu=1, sigma=2), "b": lambda a: stats.Uniform(a=a, b=a + 1), "c": stats.exp(stats.Normal())}
    old = {"a": stats.norm(1, 2), "b": lambda a: stats.uniform(a, 1), "c": stats.lognorm(1)}
    if hasattr(stats, "Binomial"):
        new["d"], old["d"] = stats.Binomial(n=9, p=0.3), stats.binom(9, 0.3)
    new, old = Prior(new), Prior(old)
    np.testing.assert_allclose(theta := new.sample(200, 0), old.sample(200, 0))
    np.testing.assert_allclose(*(prior.to_normal(theta, np.random.default_rng(0)) for prior in (new, old)))
    np.testing.assert_allclose(new.log_density(theta), old.log_density(theta))
    assert (new.bounded, new.whole) == (old.bounded, old.whole)


@pytest.mark.parametrize(
    "text", ["a < b", "a+b <= 1", "0 < a ≤ b", "a < b and b < 2", "a = 2 * b", "1 - a", "a<b && b<1"]
)
def test_a_relation_between_parameters_is_no_fixed_value(text):
    with pytest.raises(InputError, match=r"is text.*name the other parameter"):
        Prior({"a": stats.norm(), "b": stats.norm(), "constraint": text})


@pytest.mark.parametrize("text", ["a", "data/a", "a-type", "age > 65", "<none>", ""])
def test_other_text_is(text):
    assert Prior({"a": stats.norm(), "mode": text}).fixed == {"mode": text}


def test_some_parameters_are_what_they_are_among_all():
    entries = {"c": lambda b: stats.norm(b), "b": lambda a: stats.uniform(a), "a": stats.expon(), "d": stats.norm()}
    prior, z = Prior(entries | {"n": 3}), np.random.default_rng(0).normal(size=(20, 4))
    np.testing.assert_equal(prior.some(z, ["c", "n", 0.5]), {"c": prior.from_normal(z)[:, 0], "n": 3})
