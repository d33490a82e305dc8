"""The files here imitate the layouts of real exports, with made-up places and numbers."""

import json

import pandas as pd
import pytest

from sre_core import InputError
from sre_core.series.reading import read_observation
from sre_core.series.settings import ObservedSection

LONG = "date,variable,value\n" + "".join(
    f"2023-03-{day},cases,{cases}\n2023-03-{day},deaths,{deaths}\n"
    for day, cases, deaths in [(14, 10, 0), (15, 20, 1), (16, 40, 2)]
)
BOTH = {"cases": [10, 20, 40], "deaths": [0, 1, 2]}
ILINET = """PERCENTAGE OF VISITS FOR INFLUENZA-LIKE-ILLNESS REPORTED BY SENTINEL PROVIDERS
REGION TYPE,REGION,YEAR,WEEK,% WEIGHTED ILI,AGE 0-4,AGE 25-64,ILITOTAL
HHS Regions,Region 1,2014,52,1.48,4,X,10
HHS Regions,Region 2,2014,52,2.1,5,X,11
HHS Regions,Region 1,2014,53,1.5,6,X,20
HHS Regions,Region 2,2014,53,2.2,7,X,21
HHS Regions,Region 1,2015,1,1.6,8,X,40
HHS Regions,Region 2,2015,1,2.3,9,X,41
"""
ECDC = "country,country_code,continent,population,indicator,weekly_count,year_week,rate_14_day,source,note\n" + "".join(
    f'{country},XX,Europe,900,{indicator},{count + shift},{week},,"Epidemic intelligence, national data",\n'
    for country, shift in [("Northland", 0), ("Southland", 5)]
    for indicator, counts in BOTH.items()
    for week, count in zip(["2020-52", "2020-53", "2021-01"], counts, strict=True)
)
SDMX = "DATAFLOW,LAST UPDATE,freq,geo,TIME_PERIOD,OBS_VALUE,OBS_FLAG,DECIMALS\n" + "".join(
    f"ESTAT:X(1.0),12/03/24 23:00:00,A,{geo},{year},{value},{'p' * (year == 2021)},0\n"
    for geo in ("AA", "BB")
    for year, value in zip(range(2019, 2022), BOTH["cases"], strict=True)
)
OECD = (
    '"LOCATION","INDICATOR","FREQUENCY","TIME","Time","Value","Flag Codes"\n"AAA","GDP","A","2020","2020",70,\n'
    + "".join(f'"AAA","GDP","Q","2020-Q{q}","Q{q}-2020",{value},\n' for q, value in enumerate(BOTH["cases"], 1))
)
EUROSTAT = """freq,unit,geo\\TIME_PERIOD\t2021M01 \t2020M12 \t2020M11 \t2020M10
M,NR,AA\t40 p\t20 \t10 be\t:
M,NR,BB\t1 \t: c\t3 \t4
"""
HOPKINS = """Province/State,Country/Region,Lat,Long,1/30/20,1/31/20,2/1/20
,Northland,41.5,12.5,10,20,40
,"Land, South",46.5,2.5,0,1,2
Isle,Westland,,,7,7,7
,Westland,50.1,3.3,10,20,40
"""
WORLD_BANK = """"Data Source","World Development Indicators",

"Last Updated Date","2024-01-01",

"Country Name","Country Code","Indicator Name","2018","2019","2020","2021",
"Northland","NOR","Population, total","","10","20","40",
"Southland","SOU","Population, total","","","","",
"""
ONS = """"Title","Output"
"CDID","ABCD"
"Unit","m"
"Release date","15-02-2024"
"Next release","28 March 2024"
"Important notes",""
"2019 Q4","10"
"2020 Q1","20"
"2020 Q2","40"
"""
BY_YEAR = "Year,Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec,Annual\n2020,40\n2019,,,,,,,,,,,10,20,30\n"
BY_PLACE = "place,year,Q1,Q2,Q3,Q4\ncases,2019,,,,10\ncases,2020,20,40,,\ndeaths,2019,,,,0\ndeaths,2020,1,2,,\n"
NORTH = {"Northland": BOTH["cases"]}


def channels_of(found):
    return dict(zip(found.channels, found.values[0].T.tolist(), strict=True))


@pytest.mark.parametrize(
    ("content", "keys", "step", "expected"),
    [
        (LONG, {}, 1, BOTH),
        (LONG.replace("15,cases", "15,Cases."), {}, 1, BOTH),
        (LONG.replace("15,cases", "15,CASES"), {"where": {"variable": "cases"}}, 1, {"value": [10, 20, 40]}),
        (LONG, {"variable": "variable", "value": "value"}, 1, BOTH),
        (LONG, {"channels": ["deaths"]}, 1, {"deaths": [0, 1, 2]}),
        (LONG, {"channels": {"x": "value"}, "where": {"variable": "Cases"}}, 1, {"x": [10, 20, 40]}),
        (LONG.replace("variable,value", "what,n"), {"variable": "what"}, 1, BOTH),
        (LONG + "2023-03-14,note,closed\n", {"channels": ["cases", "deaths"]}, 1, BOTH),
        (ILINET, {"where": {"REGION": "Region 1"}, "channels": {"x": "ILITOTAL"}}, 7, {"x": [10, 20, 40]}),
        (
            ILINET,
            {"where": {"region": "Region 1"}},
            7,
            {"% WEIGHTED ILI": [1.48, 1.5, 1.6], "AGE 0-4": [4, 6, 8], "ILITOTAL": [10, 20, 40]},
        ),
        (ECDC, {"where": {"country": "Northland"}, "variable": "indicator", "value": "weekly_count"}, 7, BOTH),
        (ECDC, {"where": {"country": "Northland"}, "value": "weekly_count", "channels": list(BOTH)}, 7, BOTH),
        (SDMX, {"where": {"geo": "AA"}}, 1, {"OBS_VALUE": [10, 20, 40]}),
        (SDMX, {"channels": {"x": "BB"}}, 1, {"x": [10, 20, 40]}),
        (OECD, {"where": {"FREQUENCY": "Q"}, "unit": "year", "value": "Value"}, 0.25, {"Value": [10, 20, 40]}),
        (OECD, {"where": {"FREQUENCY": "Q"}, "unit": "year"}, 0.25, {"Value": [10, 20, 40]}),
        (EUROSTAT, {"where": {"geo": "AA"}, "unit": "month"}, 1, {"AA": [10, 20, 40]}),
        (EUROSTAT, {"channels": {"x": "AA"}, "unit": "month"}, 1, {"x": [10, 20, 40]}),
        (HOPKINS, {"channels": ["Northland"]}, 1, NORTH),
        (HOPKINS, {"channels": {"cases": "Northland", "deaths": "Land, South"}}, 1, BOTH),
        (HOPKINS, {"where": {"Country/Region": "Northland"}}, 1, NORTH),
        (HOPKINS, {"where": {"Country/Region": "Northland"}, "value": "x", "time": "day"}, 1, {"x": [10, 20, 40]}),
        (HOPKINS, {"where": {"Province/State": ""}, "channels": {"x": "Westland"}}, 1, {"x": [10, 20, 40]}),
        (WORLD_BANK, {"channels": ["Northland"]}, 1, NORTH),
        (WORLD_BANK, {"where": {"Country Name": "Northland"}}, 1, NORTH),
        (ONS, {"unit": "year"}, 0.25, {"Output": [10, 20, 40]}),
        (ONS, {"unit": "year", "channels": ["ABCD"]}, 0.25, {"ABCD": [10, 20, 40]}),
        (BY_YEAR, {"unit": "month"}, 1, {"value": [10, 20, 40]}),
        (BY_YEAR, {"unit": "month", "channels": ["x"]}, 1, {"x": [10, 20, 40]}),
        (BY_PLACE, {"unit": "year", "channels": list(BOTH)}, 0.25, BOTH),
        (BY_PLACE, {"unit": "year", "where": {"place": "cases"}, "value": "x"}, 0.25, {"x": [10, 20, 40]}),
        ("year,Q1,Q2,Q3,Q4\n2019,10\n2020,20\n2021,40\n", {"channels": ["Q1"]}, 1, {"Q1": [10, 20, 40]}),
        ("year,M1,M2\n2019,10,0\n2020,20,1\n2021,40,2\n", {}, 1, {"M1": [10, 20, 40], "M2": [0, 1, 2]}),
        ("time,x\ns,m\n0,10\n2,20\n4,40\n", {}, 2, {"x": [10, 20, 40]}),
        ("Every,day\nS,I\n10,0\n20,1\n40,2\n", {}, 1, {"S": [10, 20, 40], "I": [0, 1, 2]}),
        ("name,0,1,2\ncases,10,20,40\ndeaths,0,1,2\n", {}, 1, BOTH),
        ("name,Week 1,Week 2,Week 3\ncases,10,20,40\ndeaths,0,1,2\n", {}, 1, BOTH),
        ("name,2019,2020,2021*,Total\ncases,10,20,40,70\n", {}, 1, {"cases": [10, 20, 40]}),
        ("place,3/1/23,3/2/23,3/3/23\nNorthland,10,20,40\n", {}, 1, NORTH),
        (
            "Series Name,2019 [YR2019],2020 [YR2020],2021 [YR2021]\ncases,10,20,40\ndeaths,0,1,2\n\nUpdated: May\n",
            {},
            1,
            BOTH,
        ),
        ("2020-01-01,2020-01-02,2020-01-03\n10,20,40\n", {"channels": ["x"]}, 1, {"x": [10, 20, 40]}),
        ("week,2019,2020\n1,10,0\n2,20,1\n3,40,2\n", {"channels": {"cases": "2019", "deaths": "2020"}}, 1, BOTH),
        (
            "source,country,date,indicator,age,value\nclinics,North,2023-01-02,rate,total,NA\n"
            + "".join(f"clinics,North,2023-01-{d},rate,total,{v}\n" for d, v in [("09", 10), (16, 20), (23, 40)]),
            {},
            7,
            {"value": [10, 20, 40]},
        ),
        ("rownames,time,x\n1,2001,\n2,2001.25,10\n3,2001.5,20\n4,2001.75,40\n", {}, 0.25, {"x": [10, 20, 40]}),
        ("X,t,y\n1,0,10\n2,1,20\n3,2,40\n", {}, 1, {"y": [10, 20, 40]}),
        ("Station,Lat\nA,51.5\nt,y\n0,10\n1,20\n2,40\nSource: the lab\n", {}, 1, {"y": [10, 20, 40]}),
        ("age,t,x\n5.0,0,10\n5,1,20\n05,2,40\n6,2,1\n", {"where": {"age": [5]}}, 1, {"x": [10, 20, 40]}),
    ],
)
def test_tables_as_published(read, content, keys, step, expected):
    found = read(content, **keys)
    assert channels_of(found) == expected
    assert (found.times - found.times[0]).tolist() == [0, step, 2 * step]
    # As `sre infer` reads a file: with the stored study's keys, and the channels that were found.
    stored = {"channels": list(found.channels)} | ObservedSection(file="", **keys).model_dump(
        mode="json", exclude_none=True
    )
    again = ObservedSection.model_validate_json(json.dumps(stored))
    assert read(content, **again.model_dump(exclude={"file"})).digest == found.digest


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (
            LONG,
            {"channels": {"cases": "value"}},
            "lines 2 and 3.*a column each.*`variable`.*places, subjects or replicates",
        ),
        (LONG, {"channels": {"cases": "value"}, "group": "variable"}, "Name it as `variable`.*as `value`"),
        (LONG, {"channels": ["cases", "death"]}, r"holds \['cases', 'deaths'\], but not 'death'"),
        (LONG, {"where": {"variable": "case"}}, r"no row has 'case'.*\['cases', 'deaths'\]"),
        (LONG, {"where": {"region": "North"}}, "no column 'region'"),
        (LONG.replace(",20", ",many"), {}, "line 4, column 'value': 'many'"),
        (ILINET, {"channels": ["ILITOTAL"]}, 'add "REGION" = "Region 1" to `where`'),
        (ECDC, {"variable": "indicator", "value": "weekly_count"}, 'add "country" = "Northland"'),
        (ECDC, {"where": {"country": "Northland"}, "variable": "indicator"}, "as `value`"),
        (ECDC, {"where": {"country": "Northland"}, "group": "indicator"}, "Name it as `variable`"),
        (OECD, {}, "`where`"),
        (HOPKINS, {}, "times across, and 4 rows"),
        (HOPKINS, {"channels": ["Westland"]}, 'lines 4 and 5.*"Province/State"'),
        (HOPKINS, {"channels": ["Eastland"]}, "'Eastland'"),
        (HOPKINS, {"where": {"Country/Region": "Northland"}, "channels": ["Westland"]}, "but not 'Westland'"),
        (HOPKINS.replace(",20,", ",x,", 1), {"channels": ["Northland"]}, "line 2, column '1/31/20': 'x'"),
        ("place,1/1/23,1/2/23,1/3/23\nNorthland,10,20,40\n", {}, "date_format"),
        ("place,2020-01-01,2020-01-01\nNorthland,10,20\n", {}, "same time"),
        ("name,2020-01-01,2020-01-02 am,2020-01-03\nx,1,2,3\n", {}, "'2020-01-02 am' is no time"),
        ("t,x\n0,987\n1,1.203\n", {}, "line 3.*decimal"),
        ("t,x\n0,5\n1,1.450\n2,2.103\n", {}, "line 3.*decimal"),
        ("t,x\nbefore,5\n0,1\n1,2\n", {}, "line 2, column 't'"),
        (BY_PLACE, {}, 'add "place" = "cases"'),
        (BY_YEAR.replace("20,30", "many,30"), {}, "line 3, column 'Dec': 'many'"),
        ("\n,,\n", {}, "is empty"),
        ("t,x,y\n0,12%,1\n1,14%,2\n", {}, "'12%'"),
        ("x\n1\n2\nmany\n4\n", {}, "line 4"),
    ],
)
def test_a_doubtful_shape_is_refused_by_name(read, content, keys, message):
    with pytest.raises(InputError, match=message):
        read(content, **keys)


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        ("987 1.203", {"decimal": ","}, [987, 1203]),
        ("987 1.203", {"decimal": "."}, [987, 1.203]),
        ("1 1.203 2.456", {}, [1, 1.203, 2.456]),
        ("12 1.203 0.5", {}, [12, 1.203, 0.5]),
        ("1500 1.203", {}, [1500, 1.203]),
    ],
)
def test_a_point_marks_decimals_unless_it_stands_among_counts(read, cells, keys, expected):
    assert read("x\n" + cells.replace(" ", "\n"), **keys).values.ravel().tolist() == expected


def test_panels_in_long_and_wide_tables(read):
    long = read(ECDC, group="country", variable="indicator", value="weekly_count")
    assert long.values[:, 0].tolist() == [[10, 0], [15, 5]]
    wide = read(HOPKINS, group="Country/Region", where={"Country/Region": ["Northland", "Land, South"]}, value="x")
    assert (wide.channels, wide.values[:, :, 0].tolist()) == (("x",), [[0, 1, 2], [10, 20, 40]])


def test_a_wide_frame():
    frame = pd.DataFrame(BOTH, pd.date_range("2020-01-01", periods=3)).T
    assert channels_of(read_observation(frame, ObservedSection(file="frame"))) == BOTH
