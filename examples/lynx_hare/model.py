"""Lotka–Volterra dynamics. The study file declares the noise."""

import numpy as np
from scipy.integrate import odeint

YEARS = np.arange(1900.0, 1921.0)


def simulate(params, rng):
    def change(logs, time):  # In logarithms, so that neither population can turn negative.
        hare, lynx = np.exp(logs)
        return params["alpha"] - params["beta"] * lynx, params["delta"] * hare - params["gamma"]

    logs = odeint(change, np.log([params["hare0"], params["lynx0"]]), YEARS, rtol=1e-6, atol=1e-6, mxstep=5000)
    hare, lynx = np.exp(logs).T
    return {"year": YEARS, "hare": hare, "lynx": lynx}
