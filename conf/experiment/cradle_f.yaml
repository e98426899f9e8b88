# @package _global_
# Model A without the visual gate.
defaults:
  - cradle_a
  - override /decoder: attention_no_gate

name: cradle_f
