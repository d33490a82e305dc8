"""SIR dynamics (Grinsztajn et al., Statistics in Medicine, 2021). The study file declares the counts' noise."""

import numpy as np
from scipy.integrate import odeint

BOYS = 763
DAYS = np.arange(15.0)  # Day 0 is 21 January 1978, with one infected boy.


def simulate(params, rng):
    def change(state, time):
        susceptible, infected = state
        infections = params["beta"] * susceptible * infected / BOYS
        return -infections, infections - params["gamma"] * infected

    return {"time": DAYS, "infected": odeint(change, [BOYS - 1, 1], DAYS)[:, 1]}
