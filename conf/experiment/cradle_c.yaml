# @package _global_
# Model A with a 512-wide LSTM.
defaults:
  - cradle_a
  - override /decoder: attention_h512

name: cradle_c
