"""The loop does as its policy says."""

import pytest

from sre_core import Study
from sre_core.run import loop
from sre_core.run.planning.in_rounds import InRounds
from sre_core.run.progress.observer import Observer
from sre_core.run.simulating.executor import LocalExecutor
from support import contents


class UntilNarrow(InRounds):
    """Stops once the posterior of the level is far narrower than its prior."""

    def next_batch(self, known):
        observed = self.experiment.study.observation.values
        if self.experiment.rounds and known.estimator.posterior(observed, 0).draws.level.std() < 0.5:
            return None
        return super().next_batch(known)


class Lost(Exception):
    pass


class LostAtTheFirstFit(Observer):
    def stage(self, name, label, work):
        if name == "fit":
            raise Lost
        return work()


@pytest.mark.slow
def test_a_policy_stops_early_and_the_default_one_goes_on_from_there(bench, run):
    def calibrate(observer):
        with LocalExecutor(2) as executor:
            return loop.calibrate(Study.load(bench.study), bench.out, executor, observer, policy=UntilNarrow)

    bench.settings(budget=150, rounds=3)
    with pytest.raises(Lost):
        calibrate(LostAtTheFirstFit())
    summary = calibrate(Observer())
    assert summary.simulations.ok == len(bench.stored()) == 50
    assert summary.parameters["level"].mean == pytest.approx(bench.exact()[0][0], abs=0.15)

    (bench.out / "summary.json").unlink()
    assert run()["simulations"]["ok"] == 150
    run(direct := bench.folder / "direct")
    assert contents(bench.out, "plans/*") == contents(direct, "plans/*")
