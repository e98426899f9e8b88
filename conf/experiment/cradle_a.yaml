# @package _global_
# Maksoud, Wiliem and Lovell (ImageCLEF 2019), model A.
defaults:
  - override /task: concepts
  - override /model: attn_lstm
  - override /encoder: vgg16
  - override /decoder: attention
  - override /codec: concepts_2019
  - override /loss: standard
  - override /search: greedy_2019
  - override /optim: adam_2019

name: cradle_a
keep: last
data:
  batch_size: 125
trainer:
  max_epochs: 20
