"""Simulators that are Python objects, in a child process and in this one."""

import dataclasses
import random
import sys
import threading
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sre_core import InputError, Prior, Study, simulate
from sre_core.run.opening import identity
from sre_core.simulators.runner import Runner

PRIOR = Prior({"a": stats.norm(), "size": 3})

CELL = """
import dataclasses, enum, functools, multiprocessing, re
import numpy as np, pandas as pd

class Kind(enum.Enum):
    ONE = 1

@dataclasses.dataclass
class Model:
    gain: float = 2
    @property
    def double(self): return 2 * self.gain
    def __call__(self, params, rng): return [self.double * params["a"], Kind.ONE.value]

scale, table, unused, pattern = 5, pd.DataFrame({"v": [1, 2]}), 0, re.compile("a+")
def square(v): return scale * v * v
def pooled(params, rng):
    with multiprocessing.Pool(1) as pool:
        return pool.map(square, [params["a"], table.v[len(pattern.findall("a"))]])
def shifted(params, rng, by): return [params["a"] + by, 0]
simulators = dict(function=pooled, object=Model(), method=Model().__call__, partial=functools.partial(shifted, by=7))
"""


def notebook(source, cell="<cell 1>"):
    exec(compile(source, cell, "exec"), names := {"__name__": "__main__"})
    return names


def study(simulator):
    return Study(simulator=simulator, prior=PRIOR, observed="unread.csv")


def output(program):
    with Runner(program) as runner:
        outcome = runner.run({"a": 3.0}, 1, 60)
    assert outcome.status == "ok", outcome.message
    return outcome.output.tolist()


@pytest.mark.parametrize(
    ("kind", "expected", "edits"),
    [
        ("function", [45, 20], [("= 5", "= 6"), ("v * v", "v + v"), ("[1, 2]", "[1, 3]"), ('"a+"', '"a*"')]),
        ("object", [12, 1], [("= 2", "= 3"), ("2 * self", "3 * self"), ("ONE = 1", "ONE = 2")]),
        ("method", [12, 1], [("= 2", "= 3")]),
        ("partial", [10, 0], [("by=7", "by=8"), ("+ by", "- by")]),
    ],
)
def test_a_notebooks_simulator_runs_and_is_known_by_what_it_does(kind, expected, edits):
    def changes(source):
        return identity.conflicts(
            identity.of(first), identity.of(study(notebook(source, "<cell 9>")["simulators"][kind])), ()
        )

    first = study(notebook(CELL)["simulators"][kind])
    assert output(first.program) == expected
    assert not changes("# A comment\n\n" + CELL + "unused = 1")
    for old, new in edits:
        assert changes(CELL.replace(old, new)), new


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "sir").mkdir()
    (tmp_path / "sir/__init__.py").write_text("")
    (tmp_path / "sir/config.py").write_text("SIZE = 10")
    (tmp_path / "sir/core.py").write_text("from . import config\ndef run(params, rng): return [config.SIZE, 0]")
    (tmp_path / "late.py").write_text("VALUE = 4")
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("sir.core")
    for name in ("sir", "sir.config", "sir.core"):
        del sys.modules[name]


def test_the_users_modules_travel_with_settings_made_since_their_import(project):
    names = notebook(
        "from sir.core import run\ndef f(params, rng):\n import late\n return [*run(params, rng), late.VALUE]"
    )
    before = identity.of(study(names["f"]))
    project.config.SIZE = 20
    after = study(names["f"])
    assert "(sir.config:SIZE)" in identity.conflicts(before, identity.of(after), ())[0]
    assert set(after.program.files) == {"sir/__init__.py", "sir/config.py", "sir/core.py", "late.py"}
    assert output(dataclasses.replace(after.program, home="/nowhere", search_path=())) == [20, 0, 4]


def test_what_cannot_be_sent_is_named():
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"cannot be sent.*_thread\.lock"):
        _ = study(lambda params, rng: lock.locked()).program


TIMES = np.array([2, 0, 1])


@pytest.mark.parametrize(
    "shape",
    [
        lambda x, y: np.c_[x, y][[1, 2, 0]],
        lambda x, y: {"x": x[[1, 2, 0]], "y": y[[1, 2, 0]]},
        lambda x, y: {"time": TIMES, "x": x, "y": y, "total": 4},
        lambda x, y: dict([("x", x), ("y", y), ("Day", TIMES)][:: 1 if y[0] < 1 else -1]),
        lambda x, y: pd.DataFrame({"x": x, "time": TIMES, "y": y, "name": "base"}),
        lambda x, y: pd.DataFrame({"x": x, "time": TIMES, "y": y}, index=[7, 8, 9]),
        lambda x, y: pd.DataFrame({"x": x, "y": y}, pd.Index(TIMES, name="generation")),
        lambda x, y: pd.DataFrame({"date": pd.to_datetime(TIMES, unit="D"), "x": x, "y": y}),
    ],
)
def test_simulate_takes_what_a_study_takes(shape):
    series = simulate(lambda p, rng: shape(p["size"] * TIMES, p["a"] + 0 * TIMES), PRIOR, np.array([[0.5], [2]]), 0)
    assert series.tolist() == [[[0, a], [3, a], [6, a]] for a in (0.5, 2)]


def test_simulate_refuses_runs_at_different_times():
    with pytest.raises(InputError, match="other times or channels in run 1"):
        simulate(lambda p, rng: {"time": TIMES * p["a"], "x": TIMES}, PRIOR, np.array([[1], [2]]))


def test_simulate_seeds_the_global_generators_and_puts_them_back():
    def run(seed):
        return simulate(lambda p, rng: [stats.norm.rvs(), random.random(), rng.random()], PRIOR, np.zeros((2, 1)), seed)

    before = random.getstate()
    first = run(0)
    assert random.getstate() == before
    stats.norm.rvs(), random.random()
    assert (run(0) == first).all()
    assert len({*first.ravel(), *run(1).ravel()}) == 12
    assert first[:, 2, 0].tolist() == [own.random() for own in np.random.default_rng(0).spawn(2)]
