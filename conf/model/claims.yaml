# @package _global_
# Captions that state only the claims which the model is sure of. Its checkpoint holds no training captions or ids.
defaults:
  - override /task: captions
  - override /encoder: resnet18
  - override /codec: null
  - override /search: null

name: claims
model:
  _target_: medcap.inference.ClaimPredictor
  risk: 0.05 # the expected share of captions that contradict their reference, or name a finding that it lacks
  min_count: 5 # claims in fewer training captions are never made
