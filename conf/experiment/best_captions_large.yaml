# @package _global_
# For about 60,000 images on GPUs: GPT-2 on SigLIP, both fine-tuned. Untested at that size, and on a GPU.
defaults:
  - override /model: pretrained_lm
  - override /encoder: siglip_base
  - override /search: consensus
  - override /schedule: gradual
  - override /augment: light

name: best_captions_large
decoder:
  name: openai-community/gpt2
  prefix_length: 16
  trains: all
optim:
  lr: 1.0e-4
  halve_every: 3
schedule:
  unfreeze_epoch: 2
  lr: 2.0e-5
  layer_decay: 0.5
  half_life: 3.0
data:
  batch_size: 64
trainer:
  max_epochs: 10
