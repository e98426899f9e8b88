# The concepts with the highest expected F1, by each one's probability of being written at any step.
_target_: medcap.search.MarginalSearch
max_length: null # concepts in an answer, and steps along a path; null makes room for any training image's
samples: 4 # random paths for each image
seed: 0
