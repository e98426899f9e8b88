defaults:
  - adam
  - _self_

lr: 1.0e-4
