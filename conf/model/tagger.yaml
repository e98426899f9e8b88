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
  exponent: 3.0 # where the generalised mean's learnt exponent starts; 1 is the mean
  dropout: 0.0 # on the pooled vector
  penalty: 100.0 # on the head's squared weights, against the loss summed over the images, so it fades with more data
  thresholds: shared # per_concept also tunes each concept that 10 validation images have, and needs a large split
  pooling: learnt # over a record's slices: a soft maximum for each label where that beats the mean, or mean
  risk: null # abstain, so that at most this share of records gets a wrong concept, or a wrong value in a column
