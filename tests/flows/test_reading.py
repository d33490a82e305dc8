import pandas as pd

from sre_core.series.reading import read_observation
from sre_core.series.settings import ObservedSection
from sre_flows.commands.reading import show_observation


def test_check_shows_both_ends_as_read_with_bounds_and_gaps(capsys):
    frame = pd.DataFrame(
        {"YEAR": [2022] * 4 + [2023] * 4, "WEEK": [49, 50, 51, 52, 1, 2, 5, 6], "x": ["<5", 7, 8, 9, 10, 11, 12, ">20"]}
    )
    show_observation(read_observation(frame, ObservedSection(file="frame", unit="week")))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    first = lines.index("2022-12-05 0 <5")
    assert lines[first + 2 : first + 7] == [
        "2022-12-19 2 8",
        "…",
        "2023-01-09 5 11",
        "2023-01-30 8 12",
        "2023-02-06 9 >20",
    ]
    assert "x 8 2 <5 >20 <5 ≈10 >20" in lines
    assert any("YEAR + WEEK, as ISO weeks" in line for line in lines)
    assert all(words in " ".join(lines) for words in ("2 times are absent", "2 values are bounds"))


def test_check_speaks_of_one_in_the_singular(capsys):
    frame = pd.DataFrame({"t": [0, 1, 2, 3], "x": ["<5", 7, "?", 9]})
    show_observation(read_observation(frame, ObservedSection(file="frame", missing="?")))
    output = capsys.readouterr().out
    assert all(words in output for words in ("1 time is absent", "1 value is a bound", "1 value was dropped"))
