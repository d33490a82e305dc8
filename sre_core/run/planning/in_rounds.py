"""The default policy: spend the whole budget in rounds, each aimed with the runs before it."""

from dataclasses import replace

import numpy as np

from sre_core import limits
from sre_core.arrays import Array
from sre_core.files import formats
from sre_core.rounds.design import Round
from sre_core.rounds.plan import BUDGETED, Plan, prior_draws, round_generator, seeds_for
from sre_core.run.experiment import Experiment
from sre_core.run.planning import cheap
from sre_core.run.planning.focus import broad_size
from sre_core.run.planning.policy import Known, aimed_plan, next_indices, plan_at
from sre_core.study.study import Study


class InRounds:
    """The rounds' sizes are saved in the manifest, and kept on resuming. A first one grows to hold `at_least` runs."""

    def __init__(self, experiment: Experiment, at_least: int = 0) -> None:
        self.experiment, folder = experiment, experiment.folder
        self.sizes = _lay_out(experiment, folder.manifest["schedule"])
        if at_least:
            self.sizes = _lay_out(experiment, [max(at_least, self.sizes[0])])
        folder.manifest["schedule"] = self.sizes
        formats.write(folder.path / "manifest.json", folder.manifest)

    @property
    def left(self) -> list[int]:
        return self.sizes[len(budgeted(self.experiment)) :]

    def can_judge(self, known: Known) -> bool:
        """Whether the known runs could give a result."""
        return known.can_fit and not _gap(self.experiment)

    def next_batch(self, known: Known) -> Plan | None:
        if (plan := cheap.owed(self.experiment)) or not (left := self.left):
            return plan
        taken = cheap.share(known, left[0], not left[1:])
        return replace(self.batch(known, left[0] - taken), cheap=taken)

    def batch(self, known: Known, size: int) -> Plan:
        """Aimed at the observation if the known runs allow it; else spread over the prior, where they are fewest."""
        experiment, study = self.experiment, self.experiment.study
        runs, gap, d = known.runs, _gap(experiment), len(study.simulated)
        if study.rounds > 1 and not gap and known.can_fit:
            aim = known.stages.propose(known.estimator, f"round {experiment.folder.next_round()}", runs)
            return aimed_plan(experiment, "fit", size, aim)
        seed, indices = study.inference.seed, next_indices(experiment, size)
        if gap or not all(one.native and one.plan.level is None for one in experiment.rounds):
            z, level = experiment.design.fill(size, round_generator(seed, indices))
            return plan_at(experiment, "fit", z, level=level)
        return plan_at(experiment, "fit", prior_draws(seed, indices, d))


def first_plan(study: Study) -> Plan:
    """What an empty folder would start with."""
    seed, indices = study.inference.seed, np.arange(study.schedule()[0])
    z, groups = from_prior(study, indices)
    return Plan(1, "fit", indices, seeds_for(seed, indices), study.simulated.from_normal(z), z, groups=groups)


def from_prior(study: Study, indices: Array) -> tuple[Array, Array | None]:
    """z for these runs, each from a fresh population; and their groups, if the simulator is told them."""
    seed, hierarchy, names = study.inference.seed, study.hierarchy, np.array(list(study.members), dtype=object)
    if study.prior.each:
        z = hierarchy.as_member(prior_draws(seed, indices, len(study.prior)), round_generator(seed, indices))
        z = z[:, [hierarchy.member.names.index(name) for name in study.simulated.names]]
    else:
        z = prior_draws(seed, indices, len(study.simulated))
    if not study.names_groups:
        return z, None
    # Shuffled in each turn, or a group would get only every so many points of an even sequence, which are uneven.
    turns, places = np.divmod(indices, len(names))
    orders = {turn: np.random.default_rng([seed, 14, turn]).permutation(names) for turn in set(turns.tolist())}
    return z, np.array([orders[turn][place] for turn, place in zip(turns, places, strict=True)], dtype=object)


def budgeted(experiment: Experiment) -> list[Round]:
    return [one for one in experiment.rounds if one.plan.purpose in BUDGETED]


def _lay_out(experiment: Experiment, saved: list[int]) -> list[int]:
    """The size of every round. Those that are not planned yet keep their saved sizes, unless the prior has gaps."""
    study, rounds = experiment.study, budgeted(experiment)
    budget, d = study.inference.budget, len(study.simulated)
    sizes = [len(one.z) + experiment.outside([one]) + one.plan.cheap for one in rounds]
    if gap := _gap(experiment):
        left = budget - sum(sizes)
        too_few_to_aim = left - gap < limits.fewest_runs(d)
        sizes.append(max(gap, left) if too_few_to_aim else gap)
    elif not (study.grows and rounds):  # Growing rounds follow from those before them.
        sizes += saved[len(rounds) :]
    return study.schedule(sizes, sum(one.outdated for one in rounds))


def _gap(experiment: Experiment) -> int:
    """How many runs the prior lacks before a round may be aimed, since a mode with no runs near is never found."""
    if experiment.study.rounds == 1 or not experiment.rounds or experiment.study.is_grouped:
        return 0
    return experiment.design.shortfall(broad_size(experiment))
