# @package _global_
# Kernel ridge regression on frozen features. Its checkpoint holds training images' ids, features and concepts.
defaults:
  - override /encoder: resnet18
  - override /search: expected_f1

name: kernel
model:
  _target_: medcap.inference.KernelPredictor
  penalty: [0.03, 0.1, 0.5, 2.0, 8.0] # one number, or a list from which held-out training images choose
  landmarks: 4096 # exact for up to this many training images, and an approximation beyond
  use_captions: null # also learn from the training captions; null does so if the encoder is SigLIP and there are 100
  pooling: learnt # over a record's slices: a soft maximum for each label where that beats the mean, or mean
  risk: null # abstain, so that at most this share of records gets a wrong concept, or a wrong value in a column
