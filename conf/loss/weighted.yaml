# The 2019 paper's model D, in which images with few concepts count for more.
defaults:
  - standard
  - _self_

weighted: true
