# @package _global_
# A multi-label classifier. With no search, thresholds tuned on validation choose the concepts.
defaults:
  - override /encoder: resnet18
  - override /loss: bce
  - override /search: null
  - override /schedule: frozen
  - override /optim: adam

name: tagger
model:
  _target_: medcap.inference.TaggerPredictor
  module: medcap.training.TaggerModule
  exponent: 3.0 # where the generalised mean's learnt exponent starts
  dropout: 0.0
  penalty: 100.0 # on the head's squared weights, against the loss summed over the training images
  thresholds: shared # or per_concept, for a large validation split
  risk: null # abstain, so that at most this share of records gets a wrong concept, or a wrong value in a column
