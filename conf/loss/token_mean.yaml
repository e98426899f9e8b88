defaults:
  - no_alpha
  - _self_

per: token
