"""One predictor for each family of models."""
