# @package _global_
# PRED1 with three LSTM layers and dropout.
defaults:
  - pred1
  - override /decoder: lstm_3layer

name: pred2
trainer:
  max_epochs: 97
