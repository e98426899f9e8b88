"""`-m`: Hydra's sweepers and launchers, with one run folder per job and a ranked table at the end."""
