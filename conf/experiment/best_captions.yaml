# @package _global_
# The caption recipe with the best ROUGE-1. It states only the findings that it is sure of. Needs the hf extra.
defaults:
  - override /model: phrases
  - override /encoder: siglip_base

name: best_captions
model:
  min_probability: 0.5
