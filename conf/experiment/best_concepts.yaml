# @package _global_
# The recommended concept recipe. Needs the hf extra.
defaults:
  - override /task: concepts
  - override /model: kernel
  - override /encoder: siglip_base

name: best_concepts
