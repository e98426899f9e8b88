# Without the attention regulariser.
defaults:
  - standard
  - _self_

lambda1: 0.0
lambda2: 0.0
lambda3: 0.0
