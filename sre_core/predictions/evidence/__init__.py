"""Model probabilities, from the stored runs of two or more studies."""
