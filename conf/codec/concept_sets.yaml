# Concepts in a new order in each epoch, so that a decoder cannot learn them as a fixed list.
defaults:
  - concepts
  - _self_

order: random
