"""SIR dynamics seen through negative binomial counts (Grinsztajn et al., Statistics in Medicine, 2021)."""

import numpy as np
from scipy.integrate import odeint

BOYS = 763
DAYS = np.arange(15.0)  # Day 0 is 21 January 1978, with one infected boy.


def simulate(params, rng):
    def change(state, time):
        susceptible, infected = state
        infections = params["beta"] * susceptible * infected / BOYS
        return -infections, infections - params["gamma"] * infected

    infected = odeint(change, [BOYS - 1, 1], DAYS)[:, 1].clip(min=0)
    # A Poisson count with a gamma-distributed mean has the variance I + dispersion·I².
    rate = rng.gamma(1 / params["dispersion"], params["dispersion"] * infected)
    return {"time": DAYS, "in_bed": rng.poisson(rate)}
