"""One compartment, which takes a drug in from the gut and clears it, each in proportion to what is there."""

import numpy as np

HOURS = np.arange(2501) / 100  # Fine enough to hold every subject's times.


def simulate(params, rng):
    ka, ke = params["ka"], np.exp(params["log_ke"])
    volume = params["cl"] / ke
    conc = params["Dose"] * ka / (volume * (ka - ke)) * (np.exp(-ke * HOURS) - np.exp(-ka * HOURS))
    return {"time": HOURS, "conc": conc}
