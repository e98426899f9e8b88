# @package _global_
# Captions from the phrases of similar images. Its checkpoint holds the training images' ids, features and captions.
defaults:
  - override /task: captions
  - override /encoder: resnet18
  - override /codec: null
  - override /search: null

name: phrases
model:
  _target_: medcap.inference.PhrasePredictor
  min_count: 3 # words in fewer training captions are worth nothing
  penalty: 1.5 # of the ridge regression from images to words, or a list from which held-out images choose
  landmarks: 4096 # the most training images that the kernel and the phrases come from
  neighbours: 150 # how many similar images lend their phrases
  width: 24 # of the beam
  fluency: 0.0005 # the ROUGE-1 that one nat of a sentence's ease is worth, if it has a finding; higher prefers common phrases
  min_probability: null # of each modality, plane, region or side that a caption names; null checks none
  guess_findings: false # true also names findings that it is unsure of, for a slightly higher ROUGE-1
