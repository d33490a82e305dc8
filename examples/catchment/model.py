"""HYMOD (Moore, 1985; Boyle, 2001): a soil store, whose excess drains through three quick reservoirs and a slow one."""

from pathlib import Path

import pandas as pd

WEATHER = pd.read_csv(Path(__file__).with_name("weather.csv"), comment="#")
LITRES_A_SECOND = 1.783e6 / 86_400  # Of 1 mm a day, over the catchment's 1.783 km².


def simulate(params, rng):
    cmax, power, alpha = params["cmax"], params["bexp"] + 1, params["alpha"]
    full, soil, slow, quick, discharge = cmax / power, 0.0, 0.0, [0.0, 0.0, 0.0], []
    for rain, evaporation in zip(WEATHER["rain"].tolist(), WEATHER["evaporation"].tolist(), strict=True):
        # Capacities follow a Pareto law, and all those below `level` are full.
        level = cmax * (1 - max(1 - soil / full, 0) ** (1 / power))
        wetter = full * (1 - max(1 - (level + rain) / cmax, 0) ** power)
        excess = max(rain - (wetter - soil), 0)
        soil = max(wetter * (1 - evaporation / full), 0)

        flow = alpha * excess
        for i in range(3):
            quick[i] += flow
            flow = params["Kq"] * quick[i]
            quick[i] -= flow
        slow += (1 - alpha) * excess
        discharge.append(LITRES_A_SECOND * (flow + params["Ks"] * slow))
        slow *= 1 - params["Ks"]
    return {"date": WEATHER["date"], "discharge": discharge}
