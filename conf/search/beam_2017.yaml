defaults:
  - beam
  - _self_

length_penalty: 0.0
no_repeat_ngram: 0
