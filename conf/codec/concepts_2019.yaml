# The 2019 paper's concepts.
defaults:
  - concepts
  - _self_

order: file
max_concepts: 19
