# @package _global_
defaults:
  - override /codec: words
  - override /search: beam

task: captions
select: rouge1 # the 2017 BLEU rewards lists of common words
