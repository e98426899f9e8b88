# @package _global_
# Model A with 300-wide concept embeddings.
defaults:
  - cradle_a
  - override /decoder: attention_d300

name: cradle_b
