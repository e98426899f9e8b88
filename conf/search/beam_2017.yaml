# The 2017 paper's search.
defaults:
  - beam
  - _self_

max_length: 50
length_penalty: 0.0
no_repeat_ngram: 0
