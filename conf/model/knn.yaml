# @package _global_
# Retrieval, for either task. Its checkpoint holds the training images' ids, features and answers.
defaults:
  - override /encoder: resnet18
  - override /codec: null
  - override /search: null

name: knn
model:
  _target_: medcap.inference.KnnPredictor
  k: [5, 10, 25, 50, 100] # neighbours: one number, or a list from which validation chooses
  score: ${select}
  risk: null # abstain, so that at most this share of records gets a wrong concept, or a wrong value in a column
