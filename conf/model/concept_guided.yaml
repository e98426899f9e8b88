# @package _global_
# A caption run, steered by a concept run. Its checkpoint holds both.
defaults:
  - override /task: captions
  - override /codec: null
  - override /search: expected_rouge

name: concept_guided
model:
  _target_: medcap.inference.ConceptGuidedPredictor
  captions_run: ??? # a run or checkpoint with a decoder
  concepts_run: ??? # a run or checkpoint of any concept model
  trust: false # true lets those two build classes from outside medcap
  min_count: 3 # words in fewer training captions are worth nothing
  penalty: 5.0 # of the ridge regression from concepts to words
