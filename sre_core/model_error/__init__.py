"""What may lie between a model and its data besides the noise: a drift, and outliers."""
