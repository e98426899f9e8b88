# @package _global_
# DET1's model, for captions.
defaults:
  - det1
  - override /task: captions
  - override /codec: stems_2017

name: pred1
select: bleu
trainer:
  max_epochs: 146
