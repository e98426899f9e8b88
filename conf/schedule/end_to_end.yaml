defaults:
  - two_phase
  - _self_

unfreeze_epoch: 0
