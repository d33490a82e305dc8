"""Have a release write the fixtures that every later one must open: python write.py format-N.tar.xz

Run it with that release installed, and a Prefect server configured. It uses the public interface only.
"""

import json
import runpy
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from sre_core import Estimator, Prior, compare, fit, simulate
from sre_flows import benchmark, calibrate, monitor
from sre_flows.cli import app

METHODS = ("signature", "signature-paper", "k2", "gru-resnet", "bespoke-resnet")
THETA = [[0.3, 0.2], [0.5, -0.3], [0.7, 0.4], [0.55, 0.1], [0.1, -0.05]]

MODEL = """\
import time

import numpy as np


def simulate(params, rng, points=12):
    x = [0.0]
    for shock in rng.normal(0, 0.3, points - 1):
        x.append(params["pull"] * x[-1] + shock)
    wave = np.sin(np.arange(points) * 12 / points + 3 * params["pull"]) + rng.normal(0, 0.5, points)
    return {"time": np.arange(points), "x": params["level"] + np.array(x), "y": wave}


def fragile(params, rng):
    if params["level"] < 0.1:
        raise ValueError("too low")
    if params["pull"] < -0.8:
        time.sleep(60)
    table = simulate(params, rng)
    table["x"][3] *= np.nan if params["level"] > 0.9 else 1
    return table


def smooth(params, rng):
    t = np.arange(16)
    return {"time": t, "x": params["level"] + params["pull"] * t / 12, "y": np.sin(t + 3 * params["pull"])}


def dated(params, rng):
    days = np.arange(30)
    flow = params["level"] * np.exp(-0.05 * days) + params["pull"] * np.sin(days) / 5
    return {"date": np.datetime64("2021-03-01") + days, "x": flow}


def last(series, params):
    return {"last": series["x"].iloc[-1]}


def summary(series):
    return np.r_[series.mean(axis=0), series.std(axis=0)]
"""
PRIOR = """\
from scipy import stats

prior = {"level": stats.uniform(0, 1), "pull": lambda level: stats.uniform(-level, 2 * level)}
"""
SIMULATOR = '[simulator]\npython = "model.py:simulate"'
UNIFORM = 'level = { dist = "uniform", low = 0, high = 1 }\npull = { dist = "uniform", low = -0.9, high = 0.9 }'
SMOOTH, DATED = (SIMULATOR.replace(":simulate", name) for name in (":smooth", ":dated"))
QUESTIONS = '[forecast]\nsteps = 3\n[quantities]\npython = "model.py:last"\n[scenarios]\nruns = 10\nflat = { pull = 0 }'


def noise(channel, sd):
    return f'[measurement.{channel}]\nnoise = "normal"\nsd = {sd}\n'


def sre(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def table(model, level=0.5, pull=0.2, seed=0, **options):
    return pd.DataFrame(model["simulate"]({"level": level, "pull": pull}, np.random.default_rng(seed), **options))


def study(folder, observed, simulator=SIMULATOR, prior=UNIFORM, keys="", inference="budget = 30\nrounds = 1"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.py").write_text(MODEL)
    observed.to_csv(folder / "observed.csv", index=False)
    text = f'{simulator}\n[prior]\n{prior}\n[observed]\nfile = "observed.csv"\n{keys}\n[inference]\n{inference}\n'
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


def run(path, **options):
    calibrate(path, out=path.parent / "out", workers=2, **options)


def expect(folder, observed, saved, prior=None, summary=None):
    estimator = Estimator.load(saved, prior, summary)
    found = {"observed": observed.tolist(), "theta": THETA, "log_ratio": estimator.log_ratio(observed, THETA).tolist()}
    assert np.ptp(found["log_ratio"]) > 0, folder
    found["supports"] = estimator.supports(np.random.default_rng(0).normal(0, 1.5, (200, 2))).tolist()
    (folder / "expected.json").write_text(json.dumps(found))


def folders(top, model, dependent):
    one = table(model)
    panel = pd.concat([table(model, seed=seed).assign(site=seed) for seed in range(3)], ignore_index=True)
    panel.loc[panel.time == 4, "y"] = np.nan

    for method in METHODS:
        run(study(top / method, one, inference=f'budget = 30\nmethod = "{method}"\nsummary = "model.py:summary"'))
    fragile = '[simulator]\npython = "model.py:fragile"\ntimeout = 1'
    run(study(top / "rounds", one, fragile, inference="budget = 90\nrounds = 3\npredictive = 5"))
    run(study(top / "panel", panel, keys='group = "site"'))
    path = study(top / "python-prior", one, prior='python = "prior.py:prior"')
    (path.parent / "prior.py").write_text(PRIOR)
    run(path)

    run(study(top / "measured", one, SMOOTH, keys=noise("x", 0.3) + noise("y", 0.5) + QUESTIONS))
    run(study(top / "half-measured", one, keys=noise("x", 0.1)))
    compare([top / name / "out" for name in ("signature", "half-measured")])

    for observed in (table(model, 0.8, -0.5), one):
        path = study(top / "monitored", observed, inference="budget = 50\nrounds = 2")
        monitor(path, path.parent / "out", top_up=10)

    run(study(top / "narrowed", one, inference="budget = 60\nrounds = 1\nseed = 1"))
    narrower = UNIFORM.replace("high = 1 ", "high = 0.72 ")
    run(
        study(top / "narrowed", one, prior=narrower, inference="budget = 80\nrounds = 1\nseed = 1"), accept_changes=True
    )

    path, results = study(top / "imported", one, simulator=""), top / "results.csv"
    sre("design", path, "--out", results)
    planned = pd.read_csv(results)
    for design in (planned, planned[:10].assign(level=np.linspace(0, 1, 10))):
        runs = [table(model, r["level"], r["pull"], r["seed"]).assign(**r) for r in design.to_dict("records")]
        pd.concat(runs).to_csv(results, index=False)
        sre("import", path, results, "--out", path.parent / "out")
    results.unlink()
    run(path)

    for folder in top.iterdir():
        values = (panel if folder.name == "panel" else one)[["x", "y"]].to_numpy().reshape(-1, 12, 2)
        expect(folder, values, folder / "out", dependent if folder.name == "python-prior" else None, model["summary"])
        if folder.name not in ("rounds", "half-measured"):  # Pages are most of the bytes.
            for page in folder.rglob("report.html"):
                page.unlink()


def calendars(top, model):
    """A simulator that returns dates, in folders whose data kept their first row, lost it, or lost it half-way."""
    observed = table({"simulate": model["dated"]})
    for name, steps in {"kept": [(0, 30)], "moved": [(0, 30), (10, 30)], "mixed": [(0, 30), (10, 50)]}.items():
        for first, budget in steps:
            inference = f"budget = {budget}\nrounds = 1"
            run(study(top / name, observed[first:], DATED, keys=noise("x", 0.02), inference=inference))
    for page in top.rglob("report.html"):
        page.unlink()


def estimators(top, model, dependent):
    """On series long enough to be thinned."""

    def simulator(params, rng):
        return pd.DataFrame(model["simulate"](params, rng, 70))[["x", "y"]].to_numpy()

    theta = dependent.sample(60, 0)
    series, observed = simulate(simulator, dependent, theta, 0), table(model, points=70)[["x", "y"]].to_numpy()
    for method in METHODS:
        fit(dependent, theta, series, method, summary=model["summary"]).save(top / method)
        expect(top / method, observed, top / method, dependent, model["summary"])


def moving_average(params, rng):
    shocks = rng.normal(size=121)
    return shocks[1:] + (0.5 + params["level"] / 2) * shocks[:-1] + params["pull"]


def regimes(params, rng):
    state = np.cumsum(rng.random(120) < 0.02 + params["level"] / 5) % 2
    return state * (2 + params["pull"]) + rng.normal(size=120)


def bump(params, rng):
    """At a random place, where no head with a likelihood looks for it."""
    shape = np.exp(-((np.arange(12) - 6) ** 2) / (1 + 20 * params["level"] ** 2))
    return np.roll(shape, rng.integers(12)) + rng.normal(0, 0.02, 12)


def heads(top, dependent):
    """Series on which the rarer heads earn some weight."""
    theta = dependent.sample(101, 0)
    for simulator in (moving_average, regimes, bump):
        series = simulate(simulator, dependent, theta, 0)
        fit(dependent, theta[1:], series[1:]).save(top / simulator.__name__)
        expect(top / simulator.__name__, series[0], top / simulator.__name__, dependent)


def comparison(folder, model):
    path = study(folder, table(model))
    pd.DataFrame(THETA, columns=["level", "pull"]).to_csv(folder / "reference.csv", index=False)
    benchmark(folder / "out", methods=["k2"], budgets=[20], seeds=1, study=path, reference=folder / "reference.csv")


def anonymous(entry):
    """Without what tells of the machine, or is only a cache."""
    if entry.name.endswith((".lock", "__pycache__")):
        return None
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def main(archive):
    with tempfile.TemporaryDirectory(prefix="studies-") as name:
        top = Path(name)
        (top / "model.py").write_text(MODEL)
        (top / "prior.py").write_text(PRIOR)
        model, dependent = runpy.run_path(top / "model.py"), Prior(runpy.run_path(top / "prior.py")["prior"])
        folders(top / "folders", model, dependent)
        estimators(top / "estimators", model, dependent)
        heads(top / "estimators", dependent)
        calendars(top / "calendars", model)
        comparison(top / "benchmark", model)
        with tarfile.open(archive, "w:xz") as file:
            file.add(top, ".", filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
