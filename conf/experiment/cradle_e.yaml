# @package _global_
# Model A without the attention regulariser.
defaults:
  - cradle_a
  - override /loss: no_alpha

name: cradle_e
