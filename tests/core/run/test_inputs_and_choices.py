"""A single series with a forcing, from a program that reads an input file; and a choice among forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sre_core import InputError, Result, Study, run_study
from support import sre

PROGRAM = """
BEGIN { FS = "[,=]" }
FILENAME == "model.in" { value[$1] = $2; next }
FNR == 1 { print "time,flow"; next }
{ print $1 "," value["gain"] * value["area"] * $2 }
"""
RAIN = np.array([3.0, 0, 1, 4, 2, 0, 5, 1, 2, 3])
FLOW = 2 * 0.7 * RAIN[2:8] + np.random.default_rng(0).normal(0, 0.5, 6)


@pytest.fixture
def river(tmp_path):
    (tmp_path / "model.awk").write_text(PROGRAM)
    (tmp_path / "model.in").write_text("gain={{ gain }}\narea={{ area }}\n")
    days = pd.date_range("2024-01-01", periods=10)
    pd.DataFrame({"date": days[2:8], "flow": FLOW}).to_csv(tmp_path / "flow.csv", index=False)
    pd.DataFrame({"date": days, "rain": RAIN, "area": 2}).to_csv(tmp_path / "rain.csv", index=False)
    pd.DataFrame({"date": days, "rain": RAIN + 3 * (days > days[7])}).to_csv(tmp_path / "wet.csv", index=False)
    (path := tmp_path / "study.toml").write_text(
        '[simulator]\ncommand = ["awk", "-f", "model.awk", "model.in", "{inputs}"]\ntemplates = ["model.in"]\n'
        '[prior]\ngain = { dist = "normal", mean = 0, sd = 1 }\n[observed]\nfile = "flow.csv"\n'
        '[inputs]\nfile = "rain.csv"\n[measurement.flow]\nnoise = "normal"\nsd = 0.5\n[forecast]\nsteps = 2\n'
        '[scenarios]\nruns = 16\nwetter = { inputs = "wet.csv" }\n[inference]\nbudget = 40\nmodel_error = "none"\n'
    )
    return path


def test_a_program_gets_its_template_and_its_forcing_and_a_scenario_another(river, abridged):
    result = run_study(river, river.parent / "out", 1)
    precision = 1 + (2 * RAIN[2:8]) @ (2 * RAIN[2:8]) / 0.25
    gain = 2 * RAIN[2:8] @ FLOW / 0.25 / precision
    assert result.draws.gain.mean() == pytest.approx(gain, abs=0.15 / np.sqrt(precision))
    medians = result.forecast.query("quantile == 0.5 and time == 7").set_index("scenario").value
    assert medians.to_dict() == pytest.approx({"baseline": 2 * gain * 3, "wetter": 2 * gain * 6}, abs=0.15)
    assert "unused_parameter" not in [one["code"] for one in result.warnings]
    rain = river.with_name("rain.csv")
    rain.write_text(rain.read_text().replace("3.0,2", "3.5,2", 1))
    with pytest.raises(InputError, match=r"inputs changed \(rain\)"):
        run_study(river, river.parent / "out", 1)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("model.in", "{{ gain }}", "{{ gian }}", "model.in uses 'gian', which is none of"),
        ("model.in", "{{ gain }}", "{{ gain }", "model.in, line 1"),
        ("study.toml", "{inputs}", "{rain}", "that input varies over time"),
    ],
)
def test_a_template_or_placeholder_that_cannot_be_filled_is_refused(river, file, old, new, message):
    (path := river.with_name(file)).write_text(path.read_text().replace(old, new))
    code, _, errors = sre("check", river)
    assert code == 2 and message in errors


FORMS = {"flat": 0.0, "=rising": 1.0, "NA": -1.0, "gentle": 0.85}


def trend(params, rng):
    return params["level"] + FORMS[params["form"]] * np.linspace(-1, 1, 12) + rng.normal(0, params["sds"][0], 12)


def test_a_choice_gets_a_probability_for_each_value_and_none_for_one_that_the_data_rule_out(tmp_path):
    y = trend({"level": 0.3, "form": "=rising", "sds": [0.5]}, np.random.default_rng(1))
    prior = {"form": {"dist": "choice", "values": list(FORMS)}, "level": stats.norm(), "sds": [0.5, 1]}
    study = Study(trend, prior, pd.DataFrame({"time": range(12), "x": y}), budget=150, rounds=1, model_error="none")
    chances = run_study(study, tmp_path, 1).summary["parameters"]["form"]["probabilities"]
    exact = stats.multivariate_normal(cov=0.25 * np.eye(12) + 1).pdf(
        [y - k * np.linspace(-1, 1, 12) for k in FORMS.values()]
    )
    assert list(chances.values()) == pytest.approx(exact / exact.sum(), abs=0.15)
    assert chances["flat"] + chances["NA"] < 0.01
    result = Result.load(tmp_path)
    assert result.draws.form.value_counts(normalize=True).to_dict() == chances
    assert set(result.runs.form) == set(FORMS)
    prior["form"]["values"].reverse()
    with pytest.raises(InputError, match="the values of form changed"):
        run_study(Study(trend, prior, study.objects["observed"], budget=150, rounds=1), tmp_path, 1)
