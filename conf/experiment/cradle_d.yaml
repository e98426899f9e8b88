# @package _global_
# Model A with the weighted loss.
defaults:
  - cradle_a
  - override /loss: weighted

name: cradle_d
