import numpy as np
import pandas as pd
import pytest

from sre_core import InputError, Study
from sre_core.run.preflight.requirements import validate

PRIOR = {"rate": {"dist": "uniform", "low": 0, "high": 1}}
DATA = "site,date,flow\n1,2024-01-03,5\n1,2024-01-04,6\n2,2024-01-03,7\n2,2024-01-05,8\n"
RAIN = "site,date,rain,area\n" + "".join(
    f"{s},2024-01-0{d},{d * s / 2},{10 * s}\n" for s in (1, 2) for d in range(1, 7)
)


@pytest.fixture
def study(tmp_path):
    def study(inputs=RAIN, data=DATA, keys=None, group="site", **sections):
        (tmp_path / "data.csv").write_text(data)
        (tmp_path / "inputs.csv").write_text(inputs or "")
        section = {**({"file": tmp_path / "inputs.csv"} if inputs else {}), **(keys or {})}
        found = Study(None, PRIOR, {"file": tmp_path / "data.csv", "group": group}, inputs=section, **sections)
        _ = found.inputs
        return found

    return study


def test_a_series_is_on_the_simulators_clock_and_a_constant_is_a_number(study):
    params = study().params([0.5], "2")
    assert {name: params[name] for name in ("rate", "area", "group")} == {"rate": 0.5, "area": 20, "group": "2"}
    assert type(params["area"]) is int
    assert params["rain"].to_dict() == {-2: 1.0, -1: 2.0, 0: 3.0, 1: 4.0, 2: 5.0, 3: 6.0}


def test_files_that_say_the_same_give_the_same_inputs(study):
    table = pd.DataFrame([row.split(",") for row in RAIN.split()[1:]], columns=RAIN.split()[0].split(","))
    long = table.melt(["site", "date"]).to_csv(index=False)
    european = table.assign(date=table.date.str[-2:] + ".01.2024", rain=table.rain.str.replace(".", ","))
    expected = [one.digests() for one in study().inputs.groups.values()]
    for text, keys in [
        (long, {}),
        (european[::-1].to_csv(index=False, sep=";"), {"date_format": "%d.%m.%Y"}),
        (table.assign(site="0" + table.site).to_csv(index=False), {}),
    ]:
        assert [one.digests() for one in study(text, keys=keys).inputs.groups.values()] == expected


def test_columns_of_the_observations_file_are_no_channels_and_are_not_cut(study):
    data = "time,flow,rain,soil,wet\n0,,1,none,TRUE\n1,4,2,none,TRUE\n2,5,0,none,TRUE\n3,6,7,none,TRUE\n"
    found = study(None, data, {"columns": ["rain", "soil", "wet"]}, group=None, validation=2)
    assert (found.observation.channels, found.observation.times.tolist()) == (("flow",), [1, 2])
    params = found.params([0.5])
    assert params.pop("rain").tolist() == [1, 2, 0, 7]
    assert params == {"rate": 0.5, "soil": "none", "wet": True}


def test_a_table_with_a_row_for_each_group_and_one_for_all(study):
    assert study("Site,year,code\n2,1990,01001\n1,1975,01003\n", keys={"columns": ["year", "code"]}).given_to("1") == {
        "year": 1975,
        "code": "01003",
        "group": "1",
    }
    shared = study("date,rain\n" + "".join(f"2024-01-0{d},{d}\n" for d in range(2, 7)))
    assert shared.given_to("1")["rain"].equals(shared.given_to("2")["rain"])


@pytest.mark.parametrize(
    ("inputs", "sections", "message"),
    [
        (RAIN.replace("02,1.0,", "02,,"), {}, "line 3, column 'rain': rain is missing"),
        (RAIN.replace("1,2024-01-02,1.0,10\n", ""), {}, "no row for '1' between 2024-01-01"),
        (RAIN.replace("02,1.0,", "02,-999,"), {}, "code for a missing"),
        (RAIN.replace("02,1.0,", "02,lots,"), {}, "line 3, column 'rain'"),
        (RAIN.replace("\n2,", "\n3,"), {}, "no inputs for the group '2'"),
        (RAIN + "1,2024-01-02,9,10\n", {}, "another value at the same time"),
        (RAIN, {"forecast": 6}, r"inputs of '1' run from .* to 2024-01-06 .* but \[forecast\] runs"),
        (RAIN.replace("2024-01", "2024-02"), {}, "but the data run from 2024-01-03"),
        (RAIN.replace("area", "rate"), {}, r"'rate' is in \[prior\] too"),
    ],
)
def test_inputs_that_fall_short_are_refused(study, inputs, sections, message):
    with pytest.raises(InputError, match=message):
        study(inputs, **sections)


def test_a_scenario_replaces_some_inputs(study, tmp_path):
    (tmp_path / "dry.csv").write_text("site,rain\n1,0\n2,0\n")
    found = study(scenarios={"dry": {"inputs": tmp_path / "dry.csv"}, "large": {"area": 99, "rain": 1}})
    dry, large = (found.given_to("2", changes) for changes in found.scenarios.values())
    assert (dry["rain"].tolist(), dry["area"]) == ([0] * 6, 20)
    assert (large["rain"].tolist(), large["area"]) == ([1] * 6, 99)
    digest = found.questions_digest
    (tmp_path / "dry.csv").write_text("site,rain\n1,0\n2,1\n")
    assert Study.given(found).questions_digest != digest


def test_groups_keep_their_own_times_channels_and_repeats(read):
    found = read("g,t,x,y\n10,0,1,\n10,2,2,\n10,2,3,\n9,1,4,5\n9,3,<6,\nempty,1,,\n", group="g")
    assert list(found.members) == ["9", "10"] and "['empty']" in found.notes[-1]
    nine, ten = found.members.values()
    assert (nine.channels, nine.times.tolist(), ten.channels) == (("x", "y"), [1, 3], ("x",))
    np.testing.assert_array_equal(ten.measurements[:, :, 0], [[1, 2], [np.nan, 3]])
    assert nine.censoring.label(1, 0, nine.values[0, 1, 0]) == "<6"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,0,1,\na,1,2,\nb,0,3,\na,0,1,\n", "lines 2 and 5 have the same time"),
        ("a,0,1,old\na,0,2,young\na,1,2,old\n", 'differ in "kind"'),
        ("a,0,1,\n,1,2,\nb,0,3,\n", "line 3, column 'g': the group is missing"),
        ("North,0,1,\nnorth,1,2,\nb,0,3,\n", "may be the group 'North'"),
    ],
)
def test_rows_that_may_not_be_a_groups_measurements_are_refused(read, rows, message):
    with pytest.raises(InputError, match=message):
        read("g,t,x,kind\n" + rows, group="g")


def test_each_needs_a_group():
    prior = {"rate": {**PRIOR["rate"], "each": True}}
    with pytest.raises(InputError, match="rate has `each`, but"):
        validate(Study(None, prior, pd.DataFrame({"time": [0, 1], "x": [1, 2]})))


@pytest.mark.parametrize("total", ["Total,9,21\n", "all,0,3\nall,1,5\nall,2,9\nall,3,4\n"])
def test_a_group_that_sums_the_others_is_refused(study, total):
    data = "site,time,x\na,0,1\na,1,2\na,2,4\na,3,1\nb,0,2\nb,1,3\nb,2,5\nb,3,3\n"
    inputs = "site,area\na,1\nb,2\nTotal,3\nall,3\n"
    with pytest.raises(InputError, match=r"line 10.*holds the sum of the other groups"):
        study(inputs, data + total)
    assert len(study(inputs, data + total[:-2] + "7\n").members) == 3
