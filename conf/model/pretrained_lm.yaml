# @package _global_
# A pretrained language model, which reads the image as a few tokens. Needs the hf extra.
defaults:
  - override /task: captions
  - override /encoder: resnet18
  - override /decoder: pretrained_lm
  - override /codec: subwords
  - override /loss: token_mean
  - override /search: greedy_no_repeat
  - override /schedule: frozen
  - override /optim: adamw_finetune

name: pretrained_lm
model:
  _target_: medcap.inference.SequencePredictor
  module: medcap.training.SequenceModule
data:
  batch_size: 16
trainer:
  max_epochs: 2
