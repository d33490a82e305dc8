"""What the stored runs say beyond the parameters: forecasts, quantities and model probabilities."""
