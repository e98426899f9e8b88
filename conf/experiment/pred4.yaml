# @package _global_
# PRED2 on DET2's encoder, frozen.
defaults:
  - pred2

name: pred4
required: init.encoder # the det2 run
trainer:
  max_epochs: 43
