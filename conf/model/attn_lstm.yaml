# @package _global_
# The 2019 paper's attention LSTM, with settings that learn on a few thousand images. For either task.
defaults:
  - override /encoder: resnet18
  - override /decoder: attention_small
  - override /codec: attn_lstm/${task}
  - override /search: attn_lstm/${task}
  - override /loss: standard
  - override /schedule: frozen
  - override /optim: adam

name: attn_lstm
model:
  _target_: medcap.inference.SequencePredictor
  module: medcap.training.AttentionModule
  set_loss: null # the weight of a loss on all of an image's concepts at the first step; null is 1 if their order is random
