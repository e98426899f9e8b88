"""Training runs and sweeps, from a request to a finished folder. Start reading at `job.train`."""
