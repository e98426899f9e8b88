defaults:
  - standard
  - _self_

weighted: true
