# @package _global_
# best_concepts from the images alone, with no use of the training captions. Needs the hf extra.
defaults:
  - best_concepts
  - _self_

name: best_concepts_v1
model:
  use_captions: false
