defaults:
  - attention
  - _self_

embedding_size: 300
