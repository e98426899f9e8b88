"""The command line, run folders, launching and loggers."""
