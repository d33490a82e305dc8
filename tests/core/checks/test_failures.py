import numpy as np

from sre_core.checks.failures import causes, is_clear, sides
from sre_core.checks.groups import failing
from sre_core.store.simulations import Record

R = "exited with code 1\nWarning: slow\nError in ode(y) :\n  {}\nCalls: main -> stop_on_error\nExecution halted"


def test_runs_are_grouped_by_cause_and_not_by_their_numbers():
    groups = {
        "ValueError: rate": [f"ValueError: rate {x} at [{x}, 2] (m.py, line 4)\nlog" for x in (1.5, -2e-07, 30, "nan")],
        "No such file": [f"OSError: No such file: '/tmp/{x}/in.csv' (m.py, line 9)" for x in ("ab", "cd", "x1")],
        "singular": [R.format("singular at t = 3"), R.format("singular at t = 4.5")],
        "line 7": ["ValueError: rate 3 at [1, 2] (m.py, line 7)"],
        "negative": [R.format("negative state")],
        "code 2": ["exited with code 2"],
        "code 3": ["exited with code 3"],
        "MemoryError: xx": [f"MemoryError: {'x' * 5000} (m.py, line 2)"],
    }
    messages = [message for own in groups.values() for message in own]
    records = [Record(i, 1, 0, "error", "fit", 0, message, (0,), None) for i, message in enumerate(messages)]
    found = causes([*records, Record(99, 1, 0, "ok", "fit", 0, "", (0,), None)])
    assert [[record.message for record in cause.records] for cause in found] == list(groups.values())
    assert all(words in cause.reason and len(cause.reason) <= 240 for words, cause in zip(groups, found, strict=True))
    assert found[-1].reason.endswith("(m.py, line 2)")


def test_failures_are_placed_only_if_a_parameter_explains_them():
    rng = np.random.default_rng(0)
    theta = rng.uniform(size=(200, 5))
    side = sides(theta, (theta[:, 3] > 0.8) & (rng.random(200) < 0.7))[0]
    assert (side.parameter, side.above, round(side.last, 1), is_clear(side, 5)) == (3, True, 0.8, True)
    assert sum(is_clear(sides(theta, rng.random(200) < 0.2)[0], 5) for _ in range(200)) <= 4


def test_a_group_is_named_if_all_its_runs_fail_and_that_is_no_chance():
    groups = np.arange(60) % 4
    assert "failed for the group 'b'" in failing(groups, groups != 1, "abcd")[0].message
    assert not failing(groups[:8], groups[:8] != 1, "abcd")
