# @package _global_
# A small transformer decoder, trained from scratch. For either task.
defaults:
  - override /encoder: resnet18
  - override /decoder: transformer
  - override /loss: token_mean
  - override /schedule: frozen
  - override /optim: adam

name: transformer
model:
  _target_: medcap.inference.SequencePredictor
  module: medcap.training.SequenceModule
