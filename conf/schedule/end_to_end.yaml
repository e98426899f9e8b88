# The encoder trains from the first step.
defaults:
  - two_phase
  - _self_

unfreeze_epoch: 0
