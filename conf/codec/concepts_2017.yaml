# The 2017 paper's concepts.
defaults:
  - concepts
  - _self_

order: file
