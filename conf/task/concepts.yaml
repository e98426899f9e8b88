# @package _global_
defaults:
  - override /codec: concepts
  - override /search: greedy

task: concepts
select: f1 # the score that chooses the checkpoint: one of `medcap score`'s, auroc, or package.module.function
