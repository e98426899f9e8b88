# @package _global_
# For about 60,000 images on GPUs: SigLIP, fine-tuned as a tagger. Untested at that size, and on a GPU.
defaults:
  - override /task: concepts
  - override /model: tagger
  - override /encoder: siglip_base
  - override /search: expected_f1
  - override /schedule: gradual
  - override /augment: light

name: best_concepts_large
data:
  batch_size: 128
trainer:
  max_epochs: 12
schedule:
  unfreeze_epoch: 2
  lr: 5.0e-5
  layer_decay: 0.5
  half_life: 3.0
