# @package _global_
# Lyndon, Kumar and Kim (ImageCLEF 2017), DET1. Epochs are the paper's steps over its 10,284 to an epoch.
defaults:
  - override /task: concepts
  - override /model: nic
  - override /encoder: inception_v3
  - override /decoder: lstm
  - override /codec: concepts_2017
  - override /search: beam_2017
  - override /optim: sgd_2017
  - override /augment: nic_2017

name: det1
keep: last
train_sample: 10000
data:
  batch_size: 16
trainer:
  max_epochs: 93
