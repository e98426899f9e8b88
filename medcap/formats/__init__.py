"""Tables, submissions and whole-file writes, all without torch."""
