# @package _global_
# A vision-language model as it is, shown similar training images' captions. Nothing is trained. Needs the vlm extra.
defaults:
  - override /model: vlm
  - override /loss: null
  - override /schedule: null
  - override /optim: null

name: vlm_retrieval
model:
  module: null
  examples: 3
decoder:
  rank: 0
