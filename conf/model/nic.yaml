# @package _global_
defaults:
  - override /encoder: resnet18
  - override /decoder: lstm_small
  - override /loss: token_mean
  - override /schedule: frozen
  - override /optim: adam

name: nic
model:
  _target_: medcap.inference.SequencePredictor
  module: medcap.training.NicModule
trainer:
  max_epochs: 20
