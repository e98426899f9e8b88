# @package _global_
defaults:
  - override /codec: words
  - override /search: beam

task: captions
select: rouge1 # the score that chooses the checkpoint; not the 2017 BLEU, which rewards lists of common words
