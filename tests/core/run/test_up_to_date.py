"""Running again is instant if nothing has changed, and never gives a stale result."""

import pytest

from sre_core import Study
from sre_core.run import loop
from sre_core.run.opening import up_to_date
from sre_core.run.progress.observer import Observer
from sre_core.run.simulating.executor import LocalExecutor
from support import contents


class Fitted(Exception):
    pass


class NoStage(Observer):
    def stage(self, *_):
        raise Fitted


def test_a_result_stands_until_anything_that_it_was_made_from_changes(bench, run, monkeypatch):
    def again(retry_failed=False, **overrides):
        return loop.calibrate(
            Study.load(bench.study, **overrides), bench.out, executor, NoStage(), retry_failed
        ).to_json()

    bench.settings(budget=20)
    summary, before = run(), contents(bench.out)
    with LocalExecutor(1) as executor:
        assert again() == summary
        assert contents(bench.out) == before
        for changes in ({"retry_failed": True}, {"method": "k2"}, {"predictive": 5}):
            with pytest.raises(Fitted):
                again(**changes)
        edits = [(bench.out / name, b"") for name in ("posterior.csv", "report.html", "estimator.npz")]
        edits += [(bench.folder / "observed.csv", b"time,x\n0,1\n1,2\n")]
        edits += [(bench.study, bench.study.read_bytes() + b"[forecast]\nuntil = 11")]
        for path, content in edits:
            assert again() == summary
            original = path.read_bytes()
            path.write_bytes(content)
            with pytest.raises(Fitted):
                again()
            path.write_bytes(original)
        monkeypatch.setattr(up_to_date, "_code", lambda: "a later commit")
        with pytest.raises(Fitted):
            again()


def test_a_users_function_is_always_run_again(bench, run):
    (bench.folder / "derived.py").write_text("def peak(series, params): return {'peak': series.x.max()}")
    bench.settings(budget=20, extra='[quantities]\npython = "derived.py:peak"')
    run()
    with LocalExecutor(1) as executor, pytest.raises(Fitted):
        loop.calibrate(Study.load(bench.study), bench.out, executor, NoStage())
