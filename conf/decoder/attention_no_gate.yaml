defaults:
  - attention
  - _self_

gate: false
