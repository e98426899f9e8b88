"""What a run leaves behind: its folder, its scores, what its loggers record, and its export's card."""
