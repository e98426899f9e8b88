# The 2017 paper's second phase alone.
defaults:
  - two_phase_2017
  - _self_

unfreeze_epoch: 0
