"""More from a finished folder: another observation, a replay, a comparison of models."""
