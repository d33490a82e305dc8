"""Mesa's own model of a virus on a network, as it ships. It needs `pip install 'mesa<4' networkx`."""

from mesa.examples.basic.virus_on_network.model import VirusOnNetwork


def simulate(params, rng):
    model = VirusOnNetwork(**params, seed=int(rng.integers(2**31)))
    for _ in range(40):
        model.step()
    return model.datacollector.get_model_vars_dataframe()[["Infected", "Resistant"]].reset_index(names="step")


def quantities(series, params):
    return {"peak": series["Infected"].max(), "resistant at the end": series["Resistant"].iloc[-1]}
