defaults:
  - lstm
  - _self_

layers: 3
dropout: 0.3
