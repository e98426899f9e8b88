# The 2017 paper's captions.
defaults:
  - words
  - _self_

stems: true
min_count: 4
emit_unknown: true
max_words: null
