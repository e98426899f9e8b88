# @package _global_
# The recommended caption recipe. Needs the hf extra.
defaults:
  - override /model: phrases
  - override /encoder: siglip_base

name: best_captions
