"""Runs: their config, their folder, training jobs, resuming, sweeps and loggers."""
