# @package _global_
defaults:
  - override /encoder: resnet18
  - override /decoder: attention_small
  - override /loss: standard
  - override /schedule: frozen
  - override /optim: adam

name: attn_lstm
model:
  _target_: medcap.inference.SequencePredictor
  module: medcap.training.AttentionModule
