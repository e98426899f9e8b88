# @package _global_
# Captions that state only what the model is sure of, at model.risk. Needs the hf extra.
defaults:
  - override /model: claims
  - override /encoder: siglip_base

name: safe_captions
