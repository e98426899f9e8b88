# @package _global_
# The image-blind baseline: the one answer that does best on validation, by the score that `select` names.
defaults:
  - override /codec: null
  - override /search: null

name: prior
model:
  _target_: medcap.inference.PriorPredictor
  score: ${select}
