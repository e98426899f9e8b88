defaults:
  - greedy
  - _self_

no_repeat_ngram: null # only the repeats that the training captions make
