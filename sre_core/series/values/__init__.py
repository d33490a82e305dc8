"""What a series' values are like: their scale, noise and bounds."""
