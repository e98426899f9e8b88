"""A source for each layout of files, and the pieces that the published layouts share."""
