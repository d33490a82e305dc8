"""The step model of a simulator's whole output, which can be drawn from, and filtered through a measurement."""
