# No callback beyond those that write the run folder.
