# @package _global_
defaults:
  - override /codec: concepts
  - override /search: greedy

task: concepts
select: f1
