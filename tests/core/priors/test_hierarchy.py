import numpy as np
import pytest
from scipy import stats

from sre_core import InputError, Prior
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.hierarchy import Hierarchy
from sre_core.sampling import hierarchical
from sre_core.sampling.chains import Model

UNIT = {"dist": "uniform", "low": 0, "high": 1}


def test_a_key_may_name_another_parameter():
    prior = Prior({"slow": {"dist": "uniform", "low": 0, "high": "quick"}, "quick": UNIT, "ages": [1, [2, 3]]})
    slow, quick = prior.sample(20_000, 0).T
    assert (slow < quick).all() and slow.mean() == pytest.approx(0.25, abs=0.01)
    assert prior.log_density(np.array([[0.1, 0.5]])) == pytest.approx(np.log(2))
    again = Prior.from_description(prior.describe())
    assert again.quantiles() == prior.quantiles() and again.as_dict(np.array([0.1, 0.5]))["ages"] == [1, [2, 3]]


def test_a_choice_reaches_the_simulator_as_its_value():
    prior = Prior({"form": {"dist": "choice", "values": ["a", "b", "c"], "weights": [2, 1, 1]}})
    shares = prior.frame(theta := prior.sample(20_000, 0)).form.value_counts(normalize=True, sort=False)
    assert shares.to_dict() == pytest.approx({"a": 0.5, "b": 0.25, "c": 0.25}, abs=0.01)
    assert prior.as_dict(theta[0]) == {"form": "abc"[int(theta[0, 0])]}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"a": {"dist": "normal", "mean": 0, "sd": "b"}, "b": stats.norm()}, "a: sd must be above 0, not b, which can"),
        ({"a": {"dist": "uniform", "low": 0.5, "high": "b"}, "b": UNIT}, r"low \(0.5\) must be below high \(b, which"),
        ({"a": {"dist": "normal", "mean": "c", "sd": 1}}, "depends on c, which is not a parameter"),
        ({"a": {"dist": "normal", "mean": "b", "sd": 1}, "b": "text"}, "names 'b', which is not a number"),
        ({"a": {"dist": "normal", "mean": "b", "sd": 1}, "b": UNIT | {"each": True}}, "Give it `each` too"),
        ({"a": {"dist": "choice", "values": ["x", 1]}}, "all text, all numbers"),
        ({"a": {"dist": "choice", "values": [1, 2], "weights": [1]}}, "a number for each value"),
        ({"a": UNIT, "b": [UNIT]}, "can hold only numbers"),
    ],
)
def test_what_is_no_distribution_is_refused(entries, message):
    with pytest.raises(InputError, match=message):
        Prior(entries)


def test_only_what_groups_alone_name_is_the_populations():
    own = {"dist": "normal", "mean": "middle", "sd": "spread", "each": True}
    entries = {"top": UNIT, "middle": {"dist": "normal", "mean": "top", "sd": 1}, "spread": UNIT, "own": own}
    assert Hierarchy.of(Prior(entries)).population == ("top", "middle", "spread")
    assert Hierarchy.of(Prior(entries), measured=["spread"]).member.names == ("spread", "own")
    assert Hierarchy.of(Prior(entries | {"other": UNIT | {"high": "top"}})).population == ("middle", "spread")


def drawn(prior, log_likelihood, groups):
    hierarchy, rng = Hierarchy.of(Prior(prior)), np.random.default_rng(0)
    member = hierarchy.member
    model = Model(
        hierarchy, lambda z, _: log_likelihood(member.from_normal(z.reshape(-1, len(member))).reshape(z.shape)), groups
    )
    joint = hierarchical.sample(model, Gaussian(np.zeros(len(member)), np.eye(len(member))), rng)
    assert joint.settled and joint.effective_size > 400
    return hierarchy.frame(joint.top, joint.own, [*map(str, range(groups))]), hierarchical.log_evidence(
        model, joint, rng
    )[0]


@pytest.mark.parametrize(("groups", "error"), [(8, 3.0), (30, 0.02)], ids=["a funnel", "precise data"])
def test_the_chains_find_a_populations_mean_spread_and_evidence(groups, error):
    y = np.random.default_rng(1).normal(1, np.hypot(0.5, error), groups)
    own = {"dist": "normal", "mean": "mean", "sd": "spread", "each": True}
    prior = {"mean": stats.norm(0, 2), "spread": stats.expon(), "own": own}
    draws, evidence = drawn(prior, lambda theta: stats.norm.logpdf(y, theta[:, :, 0], error), groups)
    mean, spread = np.meshgrid(np.arange(-6, 8, 0.02), np.arange(0.005, 8, 0.01))
    logs = stats.norm.logpdf(y, mean[..., None], np.hypot(spread, error)[..., None]).sum(axis=2)
    weights = np.exp(logs + stats.norm.logpdf(mean, 0, 2) - spread) * 0.02 * 0.01
    for name, values in (("mean", mean), ("spread", spread)):
        middle = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - middle) ** 2, weights=weights))
        assert draws[name].mean() == pytest.approx(middle, abs=0.15 * sd)
        assert draws[name].std() == pytest.approx(sd, rel=0.12)
    assert evidence == pytest.approx(np.log(weights.sum()), abs=0.3)


def test_ordered_and_discrete_values_of_groups_keep_their_prior_where_data_say_nothing():
    each = {"each": True}
    prior = {
        "most": {"dist": "uniform", "low": 1, "high": 2},
        "quick": {"dist": "uniform", "low": 0, "high": "most"} | each,
        "slow": {"dist": "uniform", "low": 0, "high": "quick"} | each,
        "form": {"dist": "choice", "values": ["a", "b"]} | each,
    }
    draws, _ = drawn(prior, lambda theta: np.log(3) * theta[:, :, 2] * [1, 0, 0], 3)
    assert (draws["slow[1]"] < draws["quick[1]"]).all() and (draws["quick[1]"] < draws.most).all()
    assert draws[["most", "quick[1]", "slow[1]"]].mean().tolist() == pytest.approx([1.5, 0.75, 0.375], abs=0.05)
    assert [(draws[f"form[{g}]"] == "b").mean() for g in (0, 1)] == pytest.approx([0.75, 0.5], abs=0.06)


def test_states_from_before_the_chains_stopped_drifting_are_dropped(monkeypatch):
    swept, offsets = hierarchical._swept, iter(np.linspace(0.4, 0, 80))

    def drifting(chains):
        top, own = swept(chains)
        return top + next(offsets, 0), own

    monkeypatch.setattr(hierarchical, "_swept", drifting)
    y = np.random.default_rng(1).normal(0, np.sqrt(2), 100)
    prior = {"mean": stats.norm(), "own": {"dist": "normal", "mean": "mean", "sd": 1, "each": True}}
    draws, _ = drawn(prior, lambda theta: stats.norm.logpdf(y, theta[:, :, 0]), 100)
    assert draws["mean"].mean() == pytest.approx(y.sum() / 102, abs=0.02)
    assert draws["mean"].std() == pytest.approx(np.sqrt(1 / 51), rel=0.1)
