defaults:
  - greedy
  - _self_

no_repeat_ngram: 3
