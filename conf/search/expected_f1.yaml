# The concepts with the highest expected F1, from a model's probabilities, neighbours or samples.
_target_: medcap.search.ExpectedF1Search
max_length: null # concepts in an answer, and steps in a sample; null makes room for any training image's
# The rest is for sequence models, which draw samples.
samples: 64
temperature: 1.0
seed: 0
no_repeat_ngram: 1 # a sample names no concept twice
