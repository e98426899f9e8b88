# The default of model=nic, which learns on a few thousand images.
defaults:
  - lstm
  - _self_

source: pooled
embedding_size: 256
hidden_size: 512
dropout: 0.5
standardise: true
