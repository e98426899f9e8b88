# @package _global_
# A vision-language model as it is, asked decoder.prompt. Nothing is trained. Needs the vlm extra.
defaults:
  - override /model: vlm
  - override /loss: null
  - override /schedule: null
  - override /optim: null

name: vlm_zero_shot
false_alarms: null # a sample of features would take a pass over training images
model:
  module: null
decoder:
  rank: 0
