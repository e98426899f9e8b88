defaults:
  - attention
  - _self_

hidden_size: 512
