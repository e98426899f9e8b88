"""What is in a data set and what a model did with it, as figures and as pages."""
