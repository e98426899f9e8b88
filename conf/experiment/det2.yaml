# @package _global_
# DET1, trained on end to end.
defaults:
  - det1
  - override /schedule: end_to_end_2017

name: det2
required: init.model # the det1 run
trainer:
  max_epochs: 259
