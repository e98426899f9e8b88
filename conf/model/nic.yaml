# @package _global_
# The 2017 paper's NIC captioner, with settings that learn on a few thousand images. For either task.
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
