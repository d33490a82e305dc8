"""The one model of a simulator's output. Likelihoods, bands, forecasts, quantities and evidence all rest on it."""
