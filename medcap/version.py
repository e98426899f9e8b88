"""medcap's version, which checkpoints, runs and pages record."""

__version__ = "0.1.0"
