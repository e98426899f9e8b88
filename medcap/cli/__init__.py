"""The command line: options, overrides, printing, and the settings that a command gives its process."""
