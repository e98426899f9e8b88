# No search: thresholds for model=tagger and model=kernel, and the plain rule for model=knn.
{}
